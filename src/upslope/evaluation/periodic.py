"""When a run evaluates its policy, where, and on how many episodes."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence

import numpy as np

from upslope.engines import choice
from upslope.envs.episodes import MOST_STEPS
from upslope.envs.fit import check_fit, fitted
from upslope.envs.task import Task
from upslope.errors import EndlessEpisodeError, UsageError
from upslope.evaluation import certificate
from upslope.evaluation.behaviour import WatchedEnvs
from upslope.evaluation.controllers import NamedController
from upslope.evaluation.parallel import ParallelEvaluator, Score
from upslope.evaluation.scoring import Evaluation, play_by
from upslope.evaluation.visited import VisitedEnvs
from upslope.interfaces import Envs, Job, Needs, Rollouts, State
from upslope.kernels import keys
from upslope.policy.core import PolicyCore
from upslope.settings.common import Settings
from upslope.settings.options import Options

FEWEST, _MOST_PERIODIC, _MOST = 10, 100, 1000  # episodes in an evaluation, unless the user counts them
_FEWEST_OF_A_SHARE = 3  # where it has only `eval_share` of the steps
_EVALUATIONS = 20  # in a run, that more episodes in each should still leave room for
_FINAL_SHARE = 0.05  # of the steps trained
_FEW_STEPS, _MOST_PYTHON_STEPS = 2000, 20_000  # the second after compiled training, beside which Python is slow
_FRESH, _GREEDY = -10, -11  # what the seed is folded with, beside the purposes in kernels.keys and those of a search
_LEAST_PATIENCE, _FINAL_PATIENCE = 10_000, 100_000  # steps that a periodic episode is given to end, and a final one


def can_evaluate_midway(job: Job, training: Task, evaluation: Task) -> bool:
    """Rollouts stop in mid-episode, so an environment that they come from cannot be borrowed."""
    copies = training.copyable or training.backend == "native"
    return copies or not isinstance(job, Rollouts) or not evaluation.is_same_instance(training)


def check_evaluates(settings: Settings, options: Options, midway: bool) -> None:
    """Refuse what depends on periodic evaluations, in a run that has none."""
    if options.against is not None and options.eval_episodes == 0:
        raise UsageError("against depends on evaluation, which needs eval_episodes above 0")
    wanted = {"target_return": options.target_return, "plateau_patience": settings.plateau_patience}
    for name, value in wanted.items():
        if value is not None and not (options.eval_episodes != 0 and midway):
            fix = "eval_episodes above 0" if midway else "its own environment: pass a factory, or eval_env"
            raise UsageError(f"{name} depends on evaluation, which needs {fix}")


class RunEvaluator:
    """Choosing and reporting are kept apart, by three kinds of episodes:

    periodic   one set, replayed all through the run so that its scores compare
    fresh      new ones each time, to confirm a choice
    final      those of the reported return, which take part in no choice

    Everything is counted in steps, never in time, because these choices must repeat with the seed.
    """

    envs: Envs  # in Gymnasium's own form, once prepared

    def __init__(
        self,
        options: Options,
        needs: Needs,
        tasks: tuple[Task, Task],
        policy: PolicyCore,
        midway: bool,
        stack: contextlib.ExitStack,
    ) -> None:
        self._training, task = tasks
        self.options, self.policy, self.task, self._stack = options, policy, task, stack
        self.enabled = options.eval_episodes != 0
        self.is_periodic, self._native = self.enabled and midway, task.backend == "native"
        check_fit(policy, task)

        # Evaluations choose the policy and may stop the run, so a class that `auto` compiled gets those of Python.
        self._generous = self._native and not (task.compiled and options.env_backend == "auto")
        # Steps trained for each step evaluated. A native step without learning costs a tenth of one with.
        self._ratio: float = 1 if self._generous and isinstance(needs.job, Rollouts) else 10
        # Half of a share goes to the periodic evaluations, and half to those at the end.
        self.share = None if self._generous else needs.eval_share
        if self.share:
            self._ratio = 2 / self.share
        self.last_step = self.last_cost = self.spent = self._periodic_episodes = 0
        self.lengths: Sequence[float] = ()  # of recent training episodes, which price an evaluation
        self._pool: ParallelEvaluator | None = None
        self._opened: dict[Task, Envs] = {}
        self.can_play_midway = can_evaluate_midway(needs.job, self._training, self._training)  # where it trains
        self._alike = False  # whether the last periodic episodes all returned the same

    def prepare(self, start_pool: Callable[[], Score] | None) -> None:
        """Make the environment now, so that a fault in making it costs no training. `start_pool` starts processes."""
        if self.enabled:
            self.envs = self._stack.enter_context(contextlib.closing(self.task.open_real(1)))
            self._pool = ParallelEvaluator(start_pool) if start_pool else None
            self._opened |= {} if self._native else {self.task: self.envs}

    def due(self, steps: int) -> bool:
        options = self.options
        if not self.is_periodic:
            return False
        if options.eval_every:
            return steps // options.eval_every > self.last_step // options.eval_every
        if steps - self.last_step < min(options.steps / 100, steps / 4):
            return False
        cost = self.last_cost or self._periodic_count() * (self.lengths[-1] if self.lengths else steps)
        if self.share and self.spent + 3 * cost > self.share * options.steps:
            return False  # the end must be left one to compare with this, and one to report
        return steps - self.last_step >= self._ratio * cost

    def periodic(self, policy: PolicyCore, steps: int) -> Evaluation | None:
        """None if an episode goes on far longer than any in training, as an untrained greedy policy's may."""
        self._periodic_episodes, self.last_step = self._periodic_count(), steps
        result = self._try(policy, keys.fold(self.options.seed, keys.PERIODIC), self._periodic_episodes)
        self.last_cost = sum(result.lengths) if result else self._patience()
        self._alike = result is not None and result.interval is None
        return result

    def replays_one_series(self, policy: PolicyCore) -> bool:
        """Whether the held-out data is one episode, whatever the seed. Then none is left that made no choice."""
        if not (self.options.holds_out and self._alike):
            return False
        watched = WatchedEnvs(self.envs)
        score = choice.player(fitted(policy, self.task), watched, self.task.limit).score
        with contextlib.suppress(EndlessEpisodeError):
            self.spent += sum(play_by(score, self.task, keys.fold(self.options.seed, keys.PERIODIC), 2).lengths)
        return len(watched.endings) > 1 and len(set(watched.endings)) == 1

    def where_trained(self, policy: PolicyCore, steps: int, episodes: int, first: int = 0) -> Evaluation | None:
        """Like `fresh`, in a new copy of the training environment. None if there can be none."""
        task, key = self._training, keys.fold(keys.fold(self.options.seed, _FRESH), steps)
        if task.copyable:
            with contextlib.suppress(EndlessEpisodeError), contextlib.closing(task.open(1)) as envs:
                result = play_by(
                    choice.player(fitted(policy, task), envs, task.limit).score, task, key, episodes, first
                )
                self.spent += sum(result.lengths)
                return result
        return None

    def greedy(self, policy: PolicyCore, episodes: int, first: int) -> Evaluation | None:
        """Of the series that sets the Lagrange multipliers, in the training environment."""
        return self._try(policy, keys.fold(self.options.seed, _GREEDY), episodes, first, self._training)

    def fresh(self, policy: PolicyCore, steps: int, episodes: int, first: int = 0) -> Evaluation | None:
        """Policies that are given the same `steps` play the same episodes."""
        return self._try(policy, keys.fold(keys.fold(self.options.seed, _FRESH), steps), episodes, first)

    def final(self, policy: PolicyCore, steps: int) -> tuple[Evaluation, WatchedEnvs]:
        """Always in the real Gymnasium environment. Also gives what the policy was seen to do there.

        Under requirements this is their test.
        """
        watched = WatchedEnvs(VisitedEnvs(self.envs), fitted(policy, self.task).entities)
        count, pilot = self.affordable(steps, in_python=True), None
        score = self._scorer(policy, watched, self.task, self.final_patience, True)
        play = functools.partial(play_by, score, self.task, self.final_key(steps))
        if self.task.figures:
            key, cheap = keys.fold(self.options.seed, certificate.PILOT), steps / self.episode_length(steps)
            pilot = certificate.run_pilot(functools.partial(self._try, policy, key), int(cheap) * self._native)
            result = certificate.run_test(
                play, max(count, certificate.episodes_after(pilot.figures if pilot else {})), self.task
            )
        else:
            result = play(count)
        self.spent += sum(result.lengths)
        return certificate.judged(result, NamedController("", policy, {}), self.task, pilot), watched

    def final_key(self, steps: int) -> int:
        """A run that is extended is tested on new episodes, and so is its policy by `upslope eval`."""
        seed = self.options.seed
        return (
            keys.fold(keys.fold(seed, certificate.TEST), steps)
            if self.task.figures
            else keys.fold(seed, keys.EVALUATION)
        )

    @property
    def final_patience(self) -> int:
        """The steps after which an episode with no time limit counts as endless."""
        return self._patience(_FINAL_PATIENCE) if self.lengths else MOST_STEPS

    def budget(self, steps: int, in_python: bool = True) -> float:
        """The steps that an evaluation may take, at the end of a run of `steps` steps."""
        if self.share:
            return max(self.share * steps - self.spent, 0) / 2
        cheap = max(_FINAL_SHARE * steps, min(_FEW_STEPS, steps / 2))
        return min(cheap, _MOST_PYTHON_STEPS) if self._generous or (self._native and in_python) else cheap

    def affordable(self, steps: int, policies: int = 1, in_python: bool = False) -> int:
        """The episodes that fit in that budget. Of a share, `policies` that are compared split one."""
        asked, length = self.options.eval_episodes, self.episode_length(steps)
        if self.share:
            return min(asked or _MOST, max(int(self.budget(steps) / policies / length), _FEWEST_OF_A_SHARE))
        return asked or int(np.clip(self.budget(steps, in_python) / length, FEWEST, _MOST))

    def state(self) -> State:
        counts = {"last_step": self.last_step, "last_cost": self.last_cost, "steps": self.spent}
        return counts | {"periodic_episodes": self._periodic_episodes}

    def restore(self, state: State) -> None:
        self.last_step, self.last_cost, self.spent = state["last_step"], state["last_cost"], state["steps"]
        self._periodic_episodes = min(state["periodic_episodes"], self.options.eval_episodes or _MOST_PERIODIC)

    def episode_length(self, steps: int) -> float:
        """Of an evaluation's episode, as far as is known."""
        seen = [self.last_cost / self._periodic_episodes] if self.last_cost and self._periodic_episodes else []
        seen += [sum(self.lengths) / len(self.lengths)] if self.lengths else []
        return max(*seen, 1) if seen else self.task.limit or max(steps, 1)

    def _periodic_count(self) -> int:
        """It is settled at the first evaluation. Episodes may lengthen as the policy learns, up to their limit."""
        options = self.options
        if self._periodic_episodes:
            return self._periodic_episodes
        if self.share:
            return min(options.eval_episodes or FEWEST, _FEWEST_OF_A_SHARE)
        between = options.eval_every or (options.schedule_steps or options.steps) / _EVALUATIONS
        length = self.task.limit or self.episode_length(options.steps)
        return options.eval_episodes or int(np.clip(between / self._ratio / length, FEWEST, _MOST_PERIODIC))

    def _patience(self, least: int = _LEAST_PATIENCE) -> int:
        """Training says nothing of how long another environment's episodes are."""
        longest = MOST_STEPS if self.options.holds_out else 10 * max(self.lengths, default=0)
        return int(np.clip(longest, least, MOST_STEPS))

    def _try(
        self, policy: PolicyCore, key: int, episodes: int, first: int = 0, task: Task | None = None
    ) -> Evaluation | None:
        task, patience = task or self.task, self._patience()
        try:
            envs, shared = self._quickest(task), task is self.task and not self._native
            result = play_by(self._scorer(policy, envs, task, patience, shared), task, key, episodes, first)
            if not task.limit and max(result.lengths) > patience:  # other processes wait longer
                raise EndlessEpisodeError
        except EndlessEpisodeError:
            self.spent += patience
            return None
        self.spent += sum(result.lengths)
        return result

    def _scorer(self, policy: PolicyCore, envs: Envs, task: Task, most_steps: int, shared: bool) -> Score:
        """If `shared`, other processes may play some of the episodes."""
        here = choice.player(fitted(policy, task), envs, task.limit, most_steps=most_steps).score
        if not (self._pool and shared and policy is self.policy):
            return here
        return functools.partial(self._pool.score, here, int(isinstance(envs, WatchedEnvs)))

    def _quickest(self, task: Task) -> Envs:
        if task not in self._opened:
            envs = task.open(1) if task.backend == "native" else task.open_real(1)
            self._opened[task] = self._stack.enter_context(contextlib.closing(envs))
        return self._opened[task]
