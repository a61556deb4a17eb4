"""Training under requirements: the learner's reward, less a Lagrange multiplier times each requirement's cost.

A step's cost is of one of three kinds, with the sign that makes lower better:

    LINEAR      for a sum or a mean: the step's own value
    EXCESS      for a peak: how far the value passes a threshold
    PREDICTED   for the rest: the change in the episode's expected cost, given its figure so far (as in RUDDER,
                Arjona-Medina et al., 2019)
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from upslope.algorithms.multiplier import Multiplier
from upslope.algorithms.safety_margin import headline
from upslope.interfaces import Array, Metrics, Rollout, State
from upslope.jit.compiling import steady
from upslope.kernels import costs
from upslope.kernels.costs import COUNT, EXCESS, KNOTS, LINEAR, PREDICTED, XX, Costs
from upslope.settings.requirements import Requirement
from upslope.storage.container import fill

_EPISODES, _WINDOW = 128, 24  # of training, that set the thresholds; and the fewest that an error is measured on
_ABOVE = 0.2  # the share of training episodes that should pass a threshold. One in a hundred would give no gradient.
_FIRST = 10.0  # times the spread of the returns, for a cost that comes first
_FEWEST_FOR_A_LINE = 8  # episodes


def _kind(requirement: Requirement) -> int:
    if requirement.reduction in ("sum", "mean"):
        return LINEAR
    return EXCESS if requirement.reduction == ("max" if requirement.sign > 0 else "min") else PREDICTED


class Lagrangian:
    """For rollouts of `n_envs` environments, or with none for whole episodes, whose figures are their costs."""

    def __init__(self, requirements: Sequence[Requirement], n_envs: int) -> None:
        self.requirements, count = requirements, len(requirements)
        signs = np.array([each.sign for each in requirements], float)
        kinds = np.array([_kind(each) if n_envs else PREDICTED for each in requirements])
        self._limits = signs * [each.limit for each in requirements]
        self._hinged = (kinds == EXCESS) | ((kinds == PREDICTED) & [bool(each.share) for each in requirements])
        self._too_many = np.array([1 - each.share / 2 if each.share else 1 for each in requirements])  # of a population
        summed = (kinds == LINEAR) & [each.reduction == "sum" for each in requirements]
        self._costs = Costs(
            kinds=kinds,
            signs=signs,
            thresholds=np.where(summed, 0, self._limits),
            floors=np.where(self._hinged, 0, -np.inf),
            multipliers=np.zeros(count),
            lines=np.zeros((count, KNOTS, 2)),
            sums=np.zeros((count, KNOTS, 5)),
            ages=np.zeros(n_envs, np.int64),
            potentials=np.zeros((n_envs, count)),
            passed=np.zeros((n_envs, count, KNOTS)),
            traces=np.zeros((n_envs, count + 1)),
            moments=np.zeros((count + 1, 3)),
            figures=np.zeros((_EPISODES, count)),
            ended=np.zeros(1, np.int64),
        )
        self._controllers = [Multiplier(each) for each in requirements]
        self._variances = np.zeros(count + 1)  # of each cost, and of the rewards
        self._recent = np.zeros((0, count))  # the figures that the multipliers follow
        self._penalize = steady(costs.penalize)

    @property
    def episodes(self) -> int:
        """Of training, that have ended."""
        return int(self._costs.ended[0])

    def penalized_rewards(self, rollout: Rollout, rewards: Array) -> Array:
        self._penalize(self._costs, rollout, rewards, out := np.empty_like(rewards))
        return out

    def penalized_returns(self, returns: Array, figures: Array) -> Array:
        c = self._costs
        values = (c.signs * figures).reshape(returns.size, -1)
        each = np.maximum(values - c.thresholds, c.floors)
        c.figures[(self.episodes + np.arange(returns.size))[-_EPISODES:] % _EPISODES] = values[-_EPISODES:]
        c.ended[0] += returns.size
        c.moments[:, COUNT] += returns.size
        c.moments[:, XX] += returns.size * np.column_stack([each, returns.ravel()]).var(0)
        multipliers, spreads = c.multipliers.copy(), each.std(0)
        # Where most break a limit, its violation ranks them. A multiplier would come after the actions had saturated.
        broken = ((values > self._limits).mean(0) >= self._too_many) & (spreads > 0)
        multipliers[broken] += _FIRST * returns.std() / spreads[broken]
        return np.asarray(returns - (each * multipliers).sum(1).reshape(returns.shape))

    def training_figures(self, since: int) -> Array:
        """Of the episodes from that number on, as far as they are kept."""
        slots = np.arange(max(since, self.episodes - _EPISODES), self.episodes) % _EPISODES
        return np.asarray(self._costs.figures[slots] * self._costs.signs)

    def update(self, figures: Array, intervals: float, progress: float) -> Metrics:
        """From the figures of new episodes, a row for each. `intervals` and `progress` are as for a Multiplier."""
        c, units, metrics = self._costs, self._units(), {}
        self._recent = np.vstack([self._recent, figures])[-max(_WINDOW, len(figures)) :]
        for r, (requirement, controller) in enumerate(zip(self.requirements, self._controllers, strict=True)):
            controller.update(self._recent[:, r], len(figures), intervals, progress)
            c.multipliers[r] = controller.weight * units[r]
            if self._hinged[r] and self.episodes:
                # A population plays few episodes, and seldom meets a rare one. So the margin widens too.
                above = _ABOVE if len(c.ages) else _ABOVE + 0.7 * controller.saturation
                high = np.quantile(c.figures[: self.episodes, r], 1 - above, method="lower")
                self._move_threshold(r, min(self._limits[r], high))
            if c.kinds[r] == PREDICTED:
                self._fit_lines(r)
            metrics[f"figure/{requirement.text}"] = headline(requirement, self._recent[:, r])
            metrics[f"multiplier/{requirement.text}"] = float(c.multipliers[r])
        return metrics

    def _units(self) -> Array:
        """The spread of the rewards over that of each cost. A cost that has stopped keeps the spread that it had."""
        count, sums, squares = self._costs.moments.T
        new = np.maximum(squares - sums**2 / count.clip(1), 1e-12 * squares) / count.clip(1)
        self._costs.moments[:] = 0
        moved = np.where(self._variances > 0, 0.8 * self._variances + 0.2 * new, new)
        self._variances[:] = np.where(new > 0, moved, self._variances)
        of_costs, of_rewards = self._variances[:-1], self._variances[-1] or 1.0
        return np.sqrt(np.divide(of_rewards, of_costs, out=np.zeros(len(of_costs)), where=of_costs > 0))

    def _move_threshold(self, r: int, threshold: float) -> None:
        """The sums of a line are of the figure less the threshold."""
        shift, (count, x, xx, y, xy) = self._costs.thresholds[r] - threshold, self._costs.sums[r].T
        xx += 2 * shift * x + shift**2 * count
        xy += shift * y
        x += shift * count
        self._costs.thresholds[r] = threshold

    def _fit_lines(self, r: int) -> None:
        """At each age, by least squares. A count has a slope of 1 throughout, and a running mean one that grows."""
        count, x, xx, y, xy = (sums := self._costs.sums[r]).T
        for k in np.flatnonzero(count >= _FEWEST_FOR_A_LINE):
            variance = xx[k] - x[k] ** 2 / count[k]
            slope = np.clip((xy[k] - x[k] * y[k] / count[k]) / variance, 0, 1) if variance > 1e-9 * xx[k] else 0.0
            self._costs.lines[r, k:] = (y[k] - slope * x[k]) / count[k], slope
        sums *= min(1, 2 * _EPISODES / max(count.max(), 1))

    def _arrays(self) -> dict[str, Array]:
        changing = {name: x for name, x in self._costs._asdict().items() if name not in ("kinds", "signs", "floors")}
        controllers = {f"controller{r}": each.state for r, each in enumerate(self._controllers)}
        return changing | controllers | {"variances": self._variances}

    def state(self) -> State:
        return self._arrays() | {"recent": self._recent}

    def restore(self, state: State) -> None:
        fill(self._arrays(), state)
        self._recent = np.vstack([self._recent[:0], state["recent"]])
        if self._costs.ages.min(initial=0) < 0 or self.episodes < 0:
            raise ValueError("its requirements count fewer than no steps")
