"""The PI controller that sets one Lagrange multiplier (Stooke et al., 2020), on an error that has no units."""

from __future__ import annotations

import math

import numpy as np

from upslope.algorithms.safety_margin import aimed_rate, shortfall
from upslope.interfaces import Array
from upslope.settings.requirements import Requirement

# The controller works on a level, and the weight is _SMALLEST * (exp(level) - 1). So it spans decades, and reaches 0.
_SMALLEST, _FIRST_LEVEL, _MOST_LEVEL = 0.01, 2.5, (4.0, 7.0)  # the last at a run's start, and from its middle on
_PROPORTIONAL, _FIRST_GAIN, _GAINS = 0.2, 0.15, (0.04, 0.17)
_FASTER, _SLOWER = 0.1, 0.4  # the integral gain grows while the error keeps its sign, and is cut when that turns
_DOUBT = 0.7  # standard errors of safety


class Multiplier:
    """Its `weight` is the spread of the penalty, as a multiple of that of the rewards."""

    def __init__(self, requirement: Requirement) -> None:
        self._requirement = requirement
        self.state = np.array([0, 0, 0, _FIRST_GAIN])  # the integral, the smoothed error, its usual size, and the gain

    @property
    def weight(self) -> float:
        integral, error, _, _ = self.state.tolist()
        return _SMALLEST * math.expm1(max(integral + _PROPORTIONAL * error, 0))

    @property
    def saturation(self) -> float:
        """From 0 to 1, over the last stretch before the largest weight."""
        return max(1 - (_MOST_LEVEL[1] - float(self.state[0])) / 1.5, 0)

    def update(self, figures: Array, new: int, intervals: float, progress: float) -> None:
        """`figures` are those of recent episodes, the last `new` of them from these usual `intervals` of the run."""
        integral, smoothed, size, gain = self.state.tolist()
        gap, early = shortfall(self._requirement, figures, _DOUBT), max(1 - 2 * progress, 0)
        size = 0.8 * size + 0.2 * abs(gap) if size else abs(gap)
        if gap:
            error = min(max(gap / max(size, float(figures.std())), -1), 1)
        else:  # a flag that stays down shows no room, so ease off as fast as violations at the aimed rate would push
            error = -min(2 * new * aimed_rate(self._requirement.share or 0.99) + early / 2, 1)
        before, smoothed = smoothed, (smoothed + error) / 2
        gain = min(max(gain * (_SLOWER if before * smoothed < 0 else 1 + _FASTER * intervals), _GAINS[0]), _GAINS[1])
        integral = (integral or _FIRST_LEVEL * (error > 0)) + intervals * gain * (1 - 0.3 * progress) * error
        # An untrained policy breaks its limits for want of skill, and a large penalty would drown what teaches that.
        most = _MOST_LEVEL[1] - early * (_MOST_LEVEL[1] - _MOST_LEVEL[0])
        self.state[:] = min(max(integral, 0), most), smoothed, size, gain
