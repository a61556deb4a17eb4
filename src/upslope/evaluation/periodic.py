"""When and where a run evaluates its policy."""

from __future__ import annotations

import contextlib
import functools
import logging
from collections.abc import Callable
from typing import Any

from upslope.engines import choice
from upslope.envs.fit import check_fit
from upslope.envs.task import Task
from upslope.errors import UsageError
from upslope.evaluation.compiled_check import CompiledEnvCheck
from upslope.evaluation.evaluate import Evaluation, play_by
from upslope.evaluation.parallel import ParallelEvaluator, Score
from upslope.interfaces import Job, Rollouts, State
from upslope.kernels import keys
from upslope.policy.core import PolicyCore
from upslope.settings.common import Settings
from upslope.settings.options import EnvOptions, Options

log = logging.getLogger("upslope")

_FEWEST = 3  # episodes in an evaluation that has only a share of the steps


def _compiled_if_it_can_be(make: Callable[[str], Task]) -> Task:
    try:
        return make("native")
    except UsageError as refusal:
        task = make("auto")
        log.warning("Evaluation runs as Python: %s", str(refusal).rpartition("\n")[0] or refusal)
        return task


class RunEvaluator:
    """Periodic evaluations replay one set of episodes, so that they compare. The final one plays others.

    Everything is scheduled by steps, never by time, because evaluations feed the plateau rule.
    """

    def __init__(
        self,
        env: Any,
        settings: Settings,
        options: Options,
        job: Job,
        task: Task,
        policy: PolicyCore,
        stack: contextlib.ExitStack,
    ) -> None:
        self.options, self.policy, self.task, self._stack = options, policy, task, stack
        if options.eval_env is not None or options.eval_env_kwargs is not None:
            held_out = options.eval_env is not None
            kwargs = ({} if held_out else options.env_kwargs or {}) | (options.eval_env_kwargs or {})
            scheduled = () if held_out else options.env_schedule or ()
            kept = [each for each in scheduled if each.partition("=")[0] not in (options.eval_env_kwargs or {})]
            made_by = EnvOptions(env_kwargs=kwargs, wrapper=options.wrapper, env_schedule=tuple(kept))
            make = functools.partial(Task, options.eval_env if held_out else env, made_by, settings.max_episode_steps)
            self.task = (
                _compiled_if_it_can_be(make)
                if task.comparison
                else make("auto" if options.env_backend in ("auto", "native") else "gymnasium")
            )
            stack.callback(self.task.close)
            check_fit(policy, self.task)

        # Rollouts stop in mid-episode, so an environment that they come from cannot be borrowed.
        separate = (
            task.copyable
            or task.backend == "native"
            or not isinstance(job, Rollouts)
            or not self.task.is_same_instance(task)
        )
        self.is_periodic = options.eval_episodes > 0 and separate
        wanted = {"target_return": options.target_return, "plateau_patience": settings.plateau_patience}
        for name, value in wanted.items():
            if value is not None and not self.is_periodic:
                fix = "eval_episodes above 0" if separate else "its own environment: pass a factory, or eval_env"
                raise UsageError(f"{name} depends on evaluation, which needs {fix}")

        # Steps trained for each step evaluated. A native step without learning costs a tenth of one with.
        native = self.task.backend == "native"
        self._ratio: float = 1 if native and isinstance(job, Rollouts) else 10
        # Half of a share goes to the periodic evaluations, and half to the final one.
        self._share: float | None = None if native else getattr(settings, "eval_share", None)
        if self._share:
            self._ratio = 2 / self._share
        self._periodic_episodes = min(options.eval_episodes, _FEWEST) if self._share else options.eval_episodes
        self.last_step, self.last_cost, self.spent = 0, 0, 0
        self.episode_length: float | None = None  # of a recent training episode, which prices an evaluation
        self.audit = CompiledEnvCheck([task, self.task], policy, options.seed, options.steps)

    def prepare(self, start_pool: Callable[[], Score] | None) -> None:
        """Make the environment now, so that a fault in making it costs no training. `start_pool` starts helpers."""
        self.audit.announce()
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
