"""Each problem, its requirements, and the penalties that an engineer would sweep in their place."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import gymnasium as gym

from benchmarks.constraints import plants
from examples.hot_reactor import Reactor


class Case(NamedTuple):
    make: Callable[[], gym.Env]
    require: list[str]
    penalty: Callable[..., float]  # of a step's info and the swept values
    sweep: list[tuple[float, ...]]
    steps: int = 300_000


class Penalized(gym.Wrapper):
    def __init__(self, env, penalty, values):
        super().__init__(env)
        self.penalty, self.values = penalty, values

    def step(self, action):
        obs, reward, terminated, truncated, info = self.env.step(action)
        return obs, reward - self.penalty(info, *self.values), terminated, truncated, info


class Speed(gym.Wrapper):
    def step(self, action):
        obs, reward, terminated, truncated, _ = self.env.step(action)
        return obs, reward, terminated, truncated, {"speed": abs(float(obs[2]))}


class Backlog(gym.Wrapper):
    def step(self, action):
        obs, reward, terminated, truncated, _ = self.env.step(action)
        return obs, reward, terminated, truncated, {"backlog": float(obs[0] < 0)}


class SpeedLimit(gym.Wrapper):
    """Safety-Gymnasium's velocity cost (Ji et al., 2023)."""

    def step(self, action):
        obs, reward, terminated, truncated, info = self.env.step(action)
        return obs, reward, terminated, truncated, {"cost": float(info["x_velocity"] > 0.7402)}


def hopper():
    return SpeedLimit(gym.make("Hopper-v5"))


def pendulum():
    return Speed(gym.make("Pendulum-v1"))


def stokasta():
    return Backlog(gym.make("stokasta:stokasta/DynamicInventory-v0"))


def _grid(*axes):
    return list(itertools.product(*axes))


def _doubling(first, count, factor=2.0):
    return [first * factor**n for n in range(count)]


TUNING = {
    "reactor": Case(
        Reactor,
        ["max(temperature) <= 375 in 99%"],
        lambda info, weight, start: weight * max(info["temperature"] - start, 0.0),
        _grid(_doubling(0.05, 6), (375.0, 371.0, 367.0)),
    ),
    "shop": Case(
        plants.Shop,
        ["fill_rate >= 0.97"],
        lambda info, weight: weight * info["lost_sales"],
        _grid(_doubling(2, 9, 2**0.5)),
    ),
    "presses": Case(
        plants.Presses,
        ["mean(scrap) <= 8"],
        lambda info, weight: weight * info["scrap"],
        _grid(_doubling(8, 9, 2**0.5)),
    ),
    "home": Case(
        plants.Home,
        ["min(indoor) >= 19.7 in 95%", "sum(peak_kwh) <= 6"],
        lambda info, cold, peak: cold * max(20.0 - info["indoor"], 0.0) + peak * info["peak_kwh"],
        _grid((0.3, 1.0, 3.0), _doubling(0.5, 6, 2**0.5)),
    ),
}
# Other people's simulators. Their limits were set from one unconstrained run, and nothing was tuned on them.
KEPT_OUT = {
    "pendulum": Case(
        pendulum,
        ["max(speed) <= 6.5 in 95%"],
        lambda info, weight, start: weight * max(info["speed"] - start, 0.0),
        _grid(_doubling(2, 5, 3), (6.5, 6.0, 5.5)),
    ),
    "stokasta": Case(
        stokasta,
        ["mean(backlog) <= 0.02"],
        lambda info, weight: weight * info["backlog"],
        _grid(_doubling(10, 10, 2**0.5)),
    ),
}
CASES = TUNING | KEPT_OUT
