"""What an algorithm is given, and what it must provide."""

from __future__ import annotations

import abc
import math
from collections.abc import Callable
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from upslope.algorithms.lagrangian import Lagrangian
from upslope.interfaces import Iteration, Needs, State, Workers
from upslope.optim.flat import Optimizer
from upslope.policy.core import PolicyCore
from upslope.settings.common import Settings
from upslope.settings.ranges import around

S = TypeVar("S", bound=Settings)

# Every row passes through these layers. Unlike ReLU, tanh stays in range on a larger plant than it trained on.
ENTITY_NETWORK: dict[str, Any] = {"hidden": (32, 32), "activation": "tanh"}


class RunContext(NamedTuple):
    policy: PolicyCore
    workers: Workers
    learner: Any  # for its head, if its needs ask for one
    seed: int
    steps: int  # the length of schedules that give none
    budget: int = 0  # the steps at which the run ends
    refining: bool = False  # whether it starts from a trained policy. On resume this is not known.
    frames: int = 1  # in the stack of each image that the network sees
    agents: int = 1  # rows of a rollout for each environment
    compute_reward: Callable[..., Any] | None = None  # the environment's, if it has goals
    lagrangian: Lagrangian | None = None  # where there are requirements


class Sizes(NamedTuple):
    """For an estimate of memory."""

    features: int  # in an observation
    step_bytes: int  # of one environment's step in a rollout
    env_bytes: int
    replay_bytes: int  # of a step in a replay buffer
    steps: int


class TaskSpec(NamedTuple):
    """All that an automatic preset may depend on. Time and the number of workers are not here."""

    steps: int  # the budget
    features: int  # in an observation
    continuous: int  # dimensions of the action
    n_envs: int | None  # where the user or the environment has fixed it
    refining: bool  # whether the run starts from a trained policy
    recurrent: bool = False
    agents: int = 1  # in each environment
    wide_bounds: bool = False  # whether the actions' bounds are so large that they may be a formality
    goals: bool = False  # whether rewards can be computed again for another goal
    imitated: bool = False  # whether that policy came from imitation: it explores little, and has no critic yet
    entities: bool = False  # whether the network takes a set of rows

    def between(self, at_30k: float, at_300k: float) -> float:
        """A value for this budget, on the log-log line through two that were tuned. It is level below 30k steps."""
        return float(at_30k * (at_300k / at_30k) ** math.log10(min(max(self.steps, 3e4), 1e7) / 3e4))

    def n_steps(self, rollout: float, with_gru: int) -> int:
        """For a rollout of about this many steps. A GRU's gradient ends there, so it gets at least `with_gru`."""
        return max(round(rollout / (self.n_envs or 8) / self.agents), with_gru if self.recurrent else 5)

    def rate(self, start: float) -> str:
        """It falls to a little above zero, so that a run that is extended still learns. A good policy needs less."""
        start /= 10 if self.refining else 1
        return f"linear:{start:.2g}:{start / 50:.1g}"

    def bonus(self, start: float, until: float = 1) -> str | float:
        """A coefficient of a sum over the parts of an action, that falls to zero by this share of the run.

        A trained policy has done its exploring.
        """
        end = f":0:{max(round(until * self.steps), 1)}" if until < 1 else ""
        return 0.0 if self.refining else f"linear:{start / max(self.continuous / 2, 1):.2g}{end}"


def power_of_two(x: float) -> int:
    return int(2 ** round(math.log2(x)))


class Algorithm(abc.ABC, Generic[S]):
    optimizer: Optimizer  # the run saves this one and steers its rate by plateaus; any other goes in `state`
    sb3_tags: ClassVar[dict[str, str]] = {}  # for metrics that Stable-Baselines3 tags differently for this algorithm
    handles_imitation: ClassVar[bool] = False  # whether its automatic preset has a form for the result of imitation

    @abc.abstractmethod
    def __init__(self, settings: S, context: RunContext) -> None: ...

    @staticmethod
    @abc.abstractmethod
    def needs(settings: S) -> Needs: ...

    @staticmethod
    def safeguards(task: TaskSpec) -> dict[str, Any]:
        """Settings for any network, on a task that has no tuned preset. Each cures one way of failing to learn."""
        return {"narrow_actions": True} if task.wide_bounds and not task.refining else {}

    @staticmethod
    def automatic(task: TaskSpec) -> dict[str, Any]:
        """The settings that an MLP gets beside those."""
        return {}

    @staticmethod
    def warm_start(preset: dict[str, Any], policy: PolicyCore) -> dict[str, Any]:
        """Changes to any preset, so that it does not reset what a trained `policy` has learned."""
        return {}

    @staticmethod
    def ranges(settings: S, task: TaskSpec) -> dict[str, str]:
        """What a search varies, starting from these settings, each written as for `--search`."""
        return {"learning_rate": around(settings.learning_rate, 4)}

    @staticmethod
    def ram_usage(settings: S, sizes: Sizes) -> dict[str, float]:
        """Bytes beyond the network's, under the names of the settings that would lower them."""
        return {}

    @abc.abstractmethod
    def iterate(self, step: int) -> Iteration:
        """Gather experience and improve the policy once. Schedules are read at `step`."""

    def conclude(self) -> None:
        """The run is stopping, and its checkpoint is safe: leave in the policy what should be handed over."""

    def remarks(self) -> list[str]:
        """What the user should be told at the end."""
        return []

    def state(self) -> State:
        """What a checkpoint needs beyond the policy and `optimizer`."""
        return {}

    def restore(self, state: State) -> None:
        pass
