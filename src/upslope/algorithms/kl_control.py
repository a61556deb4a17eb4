"""Holding PPO's actor back, so that it improves a good policy and does not wreck it."""

from __future__ import annotations

from typing import Any

from upslope import schedules
from upslope.algorithms.base import RunContext, TaskSpec, power_of_two
from upslope.interfaces import Metrics, State
from upslope.optim.flat import Optimizer
from upslope.settings import PPO

_FIRST_SHARE = 0.01
_CHANCY = 0.2  # the share of the returns' variance, left unexplained, from which the critic has its usual say


def automatic(task: TaskSpec) -> dict[str, Any]:
    """Settings for a policy that came from imitation. docs/from-a-rule.md says why each is here."""
    return {
        "critic_warmup": int(min(round(task.between(6_000, 15_000), -3), task.steps // 2)),
        "kl_step": "linear:0.0015:3e-05",
        "learning_rate": "linear:0.003:0.0003",
        "n_steps": task.n_steps(power_of_two(task.between(1024, 2048)), with_gru=64),
        "n_epochs": max(round(task.between(6, 3)), 3),
        "noise_persistence": 0.1,
    }


class KLControl:
    """The actor takes only a share of each of the optimizer's steps, and the critic takes all of it.

    The share is zero while the critic warms up, since its advantages are noise until then. After that it follows the
    KL divergence of each update. No rate suits every policy: the less it explores, the more the same step changes it.
    """

    def __init__(self, settings: PPO, context: RunContext, optimizer: Optimizer) -> None:
        network = context.policy.network
        self._actor = optimizer.weights[: max(network.actor_size, network.log_std_span.stop)]
        self._warmup, self._lambda = settings.critic_warmup or 0, settings.gae_lambda
        self._goal = None if settings.kl_step is None else schedules.over(settings.kl_step, context.steps)
        self.share, self._now = _FIRST_SHARE if self._goal else 1.0, 0.0
        # New statistics would move a trained actor too. A new one has none yet, and must gather them.
        self.frozen_statistics = context.refining

    def begin(self, step: int, explained: float) -> float:
        """Before an update. Gives its lambda, from the share of the plain returns' variance that the critic explains.

        A critic that has seen one narrow way of acting misjudges any other. So where the returns hold little
        chance, it is they that are trusted.
        """
        self._now = self.share if step >= self._warmup else 0.0
        self._before: Any = self._actor * 1  # a copy, of an array or a tensor
        return 1 - (1 - self._lambda) * min(max(1 - explained, 0) / _CHANCY, 1)

    def hold_back(self) -> None:
        """After each step of the optimizer."""
        self._before += self._now * (self._actor - self._before)
        self._actor[:] = self._before

    def adapt(self, kl: float, step: int) -> Metrics:
        """The divergence goes as the square of the step. It is noisy, so only half of the correction is made."""
        if self._goal and self._now:
            correction = (self._goal(step) / max(kl, 1e-12)) ** 0.5
            self.share = min(self.share * min(max(correction**0.5, 0.25), 2), 1)
        return {"actor_share": self._now}

    def state(self) -> State:
        return {"actor_share": self.share, "frozen_statistics": self.frozen_statistics}

    def restore(self, state: State) -> None:
        self.share, self.frozen_statistics = float(state["actor_share"]), state["frozen_statistics"]
