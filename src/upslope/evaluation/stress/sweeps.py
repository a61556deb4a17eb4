"""Which cases to play. Each moves one thing from the nominal case."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from upslope.envs.disturbances import takes_noise
from upslope.envs.env_schedule import Varied
from upslope.formatting import format_number
from upslope.interfaces import Array, Envs
from upslope.spaces.observations import Observations

DELAY, NOISE = "delay", "sensor_noise"
OF_SPREAD, OF_GIVEN = "of each feature's spread", "of the noise given"
SPREAD_SHARES, _GIVEN_SHARES = (0.03, 0.1), (0.25, 0.5, 1.0)
_POINTS, _WIDE = 7, 10  # in a range; and the ratio of its ends from which they are spaced by factors


class Sweep(NamedTuple):
    name: str
    cases: dict[float, dict[str, Any]]  # by value, the options that make it: none for the nominal one
    trained: tuple[float, float] | None = None
    unit: str = ""  # what a value is a share of

    @property
    def nominal(self) -> float | None:
        return next((value for value, options in self.cases.items() if not options), None)

    def label(self, *values: float) -> str:
        *first, last = (f"{value:.0%}" if self.unit else f"{value:,.6g}" for value in values)
        return f"{self.name} {', '.join(first)}{' and ' * bool(first)}{last}"


def _sweep(name: str, option: str, cases: dict[float, Any], nominal: float | None, **rest: Any) -> Sweep:
    made = {value: {option: setting} for value, setting in cases.items()}
    if nominal is not None:
        made[nominal] = {}
    return Sweep(name, dict(sorted(made.items())), **rest)


def _points(low: float, high: float, whole: bool) -> list[float]:
    """The ends, and round numbers between them."""
    between = (np.geomspace if 0 < _WIDE * low <= high else np.linspace)(low, high, _POINTS)[1:-1].tolist()
    if whole:
        return [int(low), *map(round, between), int(high)]
    rounded = [float(format_number(x).replace(",", "")) for x in between]
    return [low, *(rounded if len({low, *rounded, high}) == _POINTS else between * (low < high)), high]


def of_delays(asked: tuple[int, int] | None, trained: tuple[int, int] | None) -> Sweep:
    """By default, up to two steps beyond those that were trained on."""
    values = _points(*(asked or (0, (trained[1] if trained else 0) + 2)), True)
    return _sweep(DELAY, DELAY, {value: value for value in values}, 0, trained=trained)


def of_given_noise(sigmas: tuple[float, ...], trained: tuple[float, ...] | None) -> Sweep:
    if len(sigmas) > 1:
        cases = {share: [share * sigma for sigma in sigmas] for share in _GIVEN_SHARES}
        return _sweep(NOISE, NOISE, cases, 0.0, unit=OF_GIVEN)
    span = (0.0, trained[0]) if trained and len(trained) == 1 else None
    return _sweep(NOISE, NOISE, {share * sigmas[0]: share * sigmas[0] for share in _GIVEN_SHARES}, 0.0, trained=span)


def of_spread(spread: Array) -> Sweep:
    cases = {share: [float(f"{sigma:.3g}") for sigma in share * spread] for share in SPREAD_SHARES}
    return _sweep(NOISE, NOISE, cases, 0.0, unit=OF_SPREAD)


def of_parameter(varied: Varied, trained: tuple[float, float] | None, asked: bool) -> Sweep:
    """A range that was trained on is widened by half on each side, though never to zero or across it."""
    name, low, high, kind, nominal, _ = varied
    values = _points(low, high, kind is not float)
    if not asked and kind is not bool:
        half = (high - low) / 2
        below, above = max(low - half, low / 2) if low >= 0 else low - half, high + half
        above = min(above, high / 2) if high <= 0 else above
        values = [float(f"{x:.6g}") if kind is float else round(x) for x in (below, low + half, above)] + [low, high]
        values = [x for x in values if x or low <= 0 <= high]
    values += [end for end in trained or () if low <= end <= high]
    nominal = None if nominal is None else float(nominal)
    return _sweep(name, "vary", {float(x): {name: x} for x in values}, nominal, trained=trained)


class SpreadEnvs:
    """Environments that keep the mean and variance of each feature that the first one observes (Welford, 1962)."""

    def __init__(self, envs: Envs, observations: Observations) -> None:
        self._envs, self._count, self._noisy = envs, 0, np.zeros(observations.size, bool)
        for leaf, span in zip(observations.leaves, observations.spans, strict=True):
            self._noisy[span] = takes_noise(leaf)
        self._mean, self._squares = np.zeros((2, self._noisy.sum()))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._envs, name)

    def step(self, controls: Array, rewards: Array, outcomes: Array) -> bool:
        distance, self._count = self._envs.obs[0, self._noisy] - self._mean, self._count + 1
        self._mean += distance / self._count
        self._squares += distance * distance * (1 - 1 / self._count)
        return self._envs.step(controls, rewards, outcomes)

    def spread(self) -> Array:
        """Standard deviations, and 0 for what takes no noise."""
        spread = np.zeros(len(self._noisy))
        spread[self._noisy] = np.sqrt(self._squares / max(self._count, 1))
        return spread
