"""What an algorithm is given, and what it must provide."""

from __future__ import annotations

import abc
from typing import ClassVar, Generic, NamedTuple, TypeVar

from upslope.interfaces import Iteration, Learner, Needs, State, Workers
from upslope.optim.flat import Optimizer
from upslope.policy.policy import Policy
from upslope.settings.common import Settings

S = TypeVar("S", bound=Settings)


class Kit(NamedTuple):
    policy: Policy
    workers: Workers
    learner: Learner | None  # if its needs ask for one
    seed: int
    steps: int  # the length of schedules that give none


class Sizes(NamedTuple):
    """For an estimate of memory."""

    features: int  # in an observation
    step_bytes: int  # of one environment's step in a rollout
    env_bytes: int


class Algorithm(abc.ABC, Generic[S]):
    optimizer: Optimizer  # the run saves this one and steers its rate by plateaus; any other goes in `state`
    sb3_tags: ClassVar[dict[str, str]] = {}  # for metrics that Stable-Baselines3 tags differently for this algorithm

    @abc.abstractmethod
    def __init__(self, settings: S, kit: Kit) -> None: ...

    @staticmethod
    @abc.abstractmethod
    def needs(settings: S) -> Needs: ...

    @staticmethod
    def memory(settings: S, sizes: Sizes) -> dict[str, float]:
        """Bytes beyond the network's, under the names of the settings that would lower them."""
        return {}

    @abc.abstractmethod
    def iterate(self, step: int) -> Iteration:
        """Gather experience and improve the policy once. Schedules are read at `step`."""

    def state(self) -> State:
        """What a checkpoint needs beyond the policy and `optimizer`."""
        return {}

    def restore(self, state: State) -> None:
        pass
