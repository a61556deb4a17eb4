"""The textbook methods that several experts share."""

import numpy as np


def lqr_gain(a, b, q, r, steps=2000):
    """K of the control u = -Kx that minimises the sum of x'Qx + u'Ru, by iterating Riccati's equation."""
    a, b, q, r = map(np.atleast_2d, (a, b, q, r))
    p = q
    for _ in range(steps):
        gain = np.linalg.solve(r + b.T @ p @ b, b.T @ p @ a)
        p = q + a.T @ p @ (a - b @ gain)
    return gain


def gaussian_moves(grid, means, std):
    """For each mean, the chance that a normal draw around it lands on each point of the grid."""
    weights = np.exp(-0.5 * ((grid - means[..., None]) / std) ** 2) + 1e-300
    return weights / weights.sum(-1, keepdims=True)


def nearest(grid, value):
    """The index of the point of an evenly spaced grid that is closest to `value`."""
    low, high, last = grid.item(0), grid.item(-1), len(grid) - 1
    return min(max(round((float(value) - low) / (high - low) * last), 0), last)
