"""Scaling down rare penalties that are so large that nothing else could be learned beside them."""

from __future__ import annotations

import math

import numpy as np

from upslope.algorithms.attribution import Attribution
from upslope.interfaces import FILLER, Array, Rollout, State
from upslope.jit.compiling import steady
from upslope.kernels import rewards

_LONGEST = 1000  # steps of horizon
_MOST_PER_ORDINARY = 9  # outliers, for each other reward that is not zero
_WINDOWS, _RAISE = 20, 2.0  # in a run, and what one can multiply the price by
_MANY, _COMMON, _RESTORE = 40, 0.01, 4.0  # in a window, or a share of its steps; and what that multiplies the price by
_DOMINANT = 5.0  # the most that their sum is raised to, over that of the other rewards' sizes
_KEPT = "histogram", "highest", "threshold", "factor", "windows", "raised", "restored", "go_on", "counts"


class Outliers:
    """Penalties are outliers if a wide gap parts them from all other rewards.

    For learning, each reward below `threshold` is multiplied by `factor`. One factor keeps their ratios, which clipping
    would not. It leaves them half of the rewards' variance, and each at least a whole horizon of ordinary rewards.

    At that price a policy may choose to risk them. So the price is `raised`, as a Lagrange multiplier is, for as long
    as they go on, until they outweigh all else together. Not so while they seem to strike at random, whatever the
    policy sees and does: a higher price would only add noise.

    If they stay so many that a small change in their rate can be learned, their true size is `restored`.
    """

    def __init__(self, total_steps: int) -> None:
        self._window = total_steps / _WINDOWS
        self.histogram, self.highest = np.zeros((rewards.BINS, 3, 3)), np.zeros(1)
        self.threshold, self.factor, self._first = -math.inf, 1.0, rewards.BINS
        self.windows, self.raised, self.restored, self.go_on = 0, 1.0, 1.0, False
        self.counts = np.zeros((2, rewards.BINS))  # in each bin: before the last whole window, and after it
        self.attribution = Attribution()
        self._add, self._find = steady(rewards.add_to_histogram), steady(rewards.first_outlier_bin)

    def see(self, rollout: Rollout) -> None:
        self._add(rollout.rewards, rollout.outcomes, self.histogram, self.highest)
        self._first = self._find(self.histogram, self.highest.item())
        if self._first < rewards.BINS:
            events = (rollout.rewards < -rewards.octave_start(self._first) / 2) & (rollout.outcomes != FILLER)
            self.attribution.see(rollout, events if events.any() else None)

    def fit(self, gamma: float, step: int) -> None:
        self.threshold, self.factor = -math.inf, 1.0
        first = self._first
        if step >= (self.windows + 1) * self._window:
            self._close_window(step)
        if first == rewards.BINS:
            return
        bins = self.histogram.sum(1)
        (ordinary, _, ordinary_squares), (count, total, squares) = bins[:first].sum(0), bins[first:].sum(0)
        if count > _MOST_PER_ORDINARY * (ordinary - bins[rewards.ZERO, 0]):
            return
        sizes = np.abs(bins[:first, 1]).sum()
        horizon = sizes / ordinary / max(1 - gamma, 1 / _LONGEST)
        least = max(math.sqrt(ordinary_squares / squares), horizon * count / -total)
        raised = self.raised if self.attribution.caused else 1.0
        factor = self.restored * float(max(least, min(raised * least, _DOMINANT * sizes / -total)))
        if factor < 1:
            self.threshold, self.factor = -rewards.octave_start(first) / 2, factor

    def _close_window(self, step: int) -> None:
        (older, old), now, first = self.counts, self.histogram[:, :, 0].sum(1), self._first
        count, steps = (now - old)[first:].sum(), (now - old).sum()
        self.windows = int(step / self._window)
        self.go_on = bool(count)
        persist = count * (old - older).sum() > 0.5 * steps * (old - older)[first:].sum()  # their rate has not halved
        if count < min(_MANY, max(_COMMON * steps, _MANY / 4)):
            self.restored = 1.0
        elif persist:
            self.restored = min(_RESTORE * self.restored, _RESTORE**_WINDOWS)
        if not count:  # so the window goes on
            return
        if persist:
            self.raised = min(_RAISE * self.raised, _RAISE**_WINDOWS)
        self.counts[:] = old, now

    def scaled(self, raw: Array) -> Array:
        return raw if self.factor == 1 else np.where(raw < self.threshold, self.factor * raw, raw)

    def sums(self) -> Array:
        """For each outcome, the count, sum and sum of squares of all rewards so far, as they are now scaled."""
        ordinary, outliers = self.histogram[: self._first].sum(0), self.histogram[self._first :].sum(0)
        return np.asarray(ordinary + outliers * self.factor ** np.arange(3))

    def state(self) -> State:
        return {name: getattr(self, name) for name in _KEPT} | {"attribution": self.attribution.state()}

    def restore(self, state: State) -> None:
        self.attribution.restore(state["attribution"])
        for name in _KEPT:
            setattr(self, name, np.array(state[name]) if isinstance(state[name], np.ndarray) else state[name])
        self._first = self._find(self.histogram, self.highest.item())
