"""A batch's rows as sequences: stretches of one episode, through which a recurrent state is carried.

`previous` gives for each row the one before it in its episode, or -1 where the batch has none.
"""

from __future__ import annotations

import numpy as np

from upslope.interfaces import RUNNING, Array
from upslope.kernels import keys


def link(outcomes: Array, rows: Array, previous: Array) -> Array:
    """Fill `previous` for a rollout's T * N rows, and give `rows` sequence by sequence."""
    envs = outcomes.shape[1]
    previous[:envs] = -1
    previous[envs:] = np.where(outcomes[:-1].ravel() == RUNNING, np.arange(outcomes.size - envs), -1)
    return rows[np.argsort(rows % envs, kind="stable")]


def shuffle(rows: Array, key: int, previous: Array) -> None:
    """Reorder whole sequences, in place."""
    starts = previous[rows] < 0
    ranks = np.arange(np.count_nonzero(starts))
    keys.shuffle(ranks, key)
    rows[:] = rows[np.argsort(ranks[starts.cumsum() - 1], kind="stable")]


def pack(rows: Array, previous: Array) -> tuple[Array, Array]:
    """The first row of every sequence, longest first, then the second of those that have one, and so on.

    Also gives how many there are of each. Sequences then advance together, with no padding.
    """
    edges = np.flatnonzero(np.concatenate([[True], previous[rows[1:]] != rows[:-1], [True]]))
    lengths = edges[1:] - edges[:-1]
    order = np.argsort(-lengths, kind="stable")
    ages = np.arange(lengths[order[0]])[:, None]
    alive = ages < lengths[order]
    return rows[(edges[order] + ages)[alive]], alive.sum(axis=1)
