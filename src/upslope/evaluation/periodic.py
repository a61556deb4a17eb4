"""When and where a run evaluates its policy."""

from __future__ import annotations

import contextlib
import functools
import logging
from collections.abc import Callable

from upslope.engines import choice
from upslope.envs.fit import check_fit
from upslope.envs.task import Task
from upslope.errors import UsageError
from upslope.evaluation.evaluate import Evaluation, play_by
from upslope.evaluation.parallel import ParallelEvaluator, Score
from upslope.interfaces import Job, Needs, Rollouts, State
from upslope.kernels import keys
from upslope.policy.core import PolicyCore
from upslope.settings.common import Settings
from upslope.settings.options import Options

log = logging.getLogger("upslope")

_FEWEST = 3  # episodes in an evaluation that has only a share of the steps


def can_evaluate_midway(job: Job, training: Task, evaluation: Task) -> bool:
    """Rollouts stop in mid-episode, so an environment that they come from cannot be borrowed."""
    copies = training.copyable or training.backend == "native"
    return copies or not isinstance(job, Rollouts) or not evaluation.is_same_instance(training)


def check_evaluates(settings: Settings, options: Options, midway: bool) -> None:
    """Refuse what depends on periodic evaluations, in a run that has none."""
    wanted = {"target_return": options.target_return, "plateau_patience": settings.plateau_patience}
    for name, value in wanted.items():
        if value is not None and not (options.eval_episodes and midway):
            fix = "eval_episodes above 0" if midway else "its own environment: pass a factory, or eval_env"
            raise UsageError(f"{name} depends on evaluation, which needs {fix}")


class RunEvaluator:
    """Periodic evaluations replay one set of episodes, so that they compare. The final one plays others.

    Everything is scheduled by steps, never by time, because evaluations feed the plateau rule.
    """

    def __init__(
        self, options: Options, needs: Needs, task: Task, policy: PolicyCore, midway: bool, stack: contextlib.ExitStack
    ) -> None:
        self.options, self.policy, self.task, self._stack = options, policy, task, stack
        self.is_periodic = options.eval_episodes > 0 and midway
        check_fit(policy, task)

        # Steps trained for each step evaluated. A native step without learning costs a tenth of one with.
        native = self.task.backend == "native"
        self._ratio: float = 1 if native and isinstance(needs.job, Rollouts) else 10
        # Half of a share goes to the periodic evaluations, and half to the final one.
        self._share: float | None = None if native else needs.eval_share
        if self._share:
            self._ratio = 2 / self._share
        self._periodic_episodes = min(options.eval_episodes, _FEWEST) if self._share else options.eval_episodes
        self.last_step, self.last_cost, self.spent = 0, 0, 0
        self.episode_length: float | None = None  # of a recent training episode, which prices an evaluation

    def prepare(self, start_pool: Callable[[], Score] | None) -> None:
        """Make the environment now, so that a fault in making it costs no training. `start_pool` starts processes."""
        if self.options.eval_episodes:
            envs = self._stack.enter_context(contextlib.closing(self.task.open_real(1)))
            self._really: Score = lambda members: choice.player(self.policy, envs, self.task.limit).score(members)
            self._really = ParallelEvaluator(self._really, start_pool).score if start_pool else self._really

    def due(self, steps: int) -> bool:
        options = self.options
        if not self.is_periodic:
            return False
        if options.eval_every:
            return steps // options.eval_every > self.last_step // options.eval_every
        cost = self.last_cost or self._periodic_episodes * (self.episode_length or steps)
        return steps - self.last_step >= max(self._ratio * cost, min(options.steps / 100, steps / 4))

    def periodic(self, steps: int) -> Evaluation:
        result = self._play(self._periodically, keys.PERIODIC, self._periodic_episodes)
        self.last_step, self.last_cost = steps, sum(result.lengths)
        return result

    def final(self) -> Evaluation:
        """Always in the real Gymnasium environment."""
        episodes, steps = self.options.eval_episodes, self.options.steps
        if self._share:
            length = max(self.episode_length or steps, self.last_cost / self._periodic_episodes)
            episodes = min(episodes, max(int(self._share / 2 * steps / length), _FEWEST))
        return self._play(self._really, keys.EVALUATION, episodes)

    def state(self) -> State:
        return {"last_step": self.last_step, "last_cost": self.last_cost, "steps": self.spent}

    def restore(self, state: State) -> None:
        self.last_step, self.last_cost, self.spent = state["last_step"], state["last_cost"], state["steps"]

    def _play(self, score: Score, purpose: int, episodes: int) -> Evaluation:
        result = play_by(score, keys.fold(self.options.seed, purpose), episodes)
        self.spent += sum(result.lengths)
        return result

    @functools.cached_property
    def _periodically(self) -> Score:
        if self.task.backend != "native":
            return self._really
        return choice.player(self.policy, self.task.open(1), self.task.limit).score
