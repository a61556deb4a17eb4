"""A task, and a policy's score on it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import gymnasium
import numpy as np

from benchmarks.problems.scoring import FIRST_SEED, mask_of


def episodes(count):
    return range(FIRST_SEED, FIRST_SEED + count)


def total(env, rewards):
    return sum(rewards)


class Task(NamedTuple):
    factory: Callable[[], gymnasium.Env]
    steps: int
    floor: float  # the better of random play and the best constant action
    yardstick: float
    source: str  # of the yardstick
    seeds: Sequence[int]  # of the scored episodes
    measure_yardstick: Callable[["Task"], float] | None = None  # None where it is published
    measure_floor: Callable[["Task"], float] | None = None  # None for the search in floors.py
    learner: str = "ppo"  # SAC where a step takes about a millisecond
    outcome: Callable[[gymnasium.Env, list[float]], float] = total  # of an episode, in the task's own units
    terminates: bool = True  # False if its episodes are only ever truncated

    def play(self, begin, seeds=None, env=None):
        """The mean outcome. After each reset, `begin(env)` gives a function from (obs, mask) to an action."""
        if env is None:
            with self.factory() as env:
                return self.play(begin, seeds, env)
        outcomes = []
        for seed in seeds or self.seeds:
            np.random.seed(seed)  # some packages draw from NumPy's global generator
            (obs, info), rewards, ended = env.reset(seed=seed), [], [False]
            act = begin(env)
            while not any(ended):
                obs, reward, *ended, info = env.step(act(obs, mask_of(env, info)))
                rewards.append(float(reward))
            outcomes.append(self.outcome(env, rewards))
        return float(np.mean(outcomes))

    def mean_return(self, policy):
        """Of an upslope policy acting greedily, or of a function of (obs, mask)."""
        return self.play(lambda env: policy.session().predict if hasattr(policy, "session") else policy)

    def scaled(self, mean_return):
        return (mean_return - self.floor) / (self.yardstick - self.floor)

    def score(self, policy):
        return self.scaled(self.mean_return(policy))
