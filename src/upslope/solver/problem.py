"""What is to be solved: the user's simulator, rule and options, checked and measured before anything trains."""

from __future__ import annotations

import contextlib
import copy
import json
import math
import statistics
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from upslope.envs import lookup
from upslope.envs.checks.findings import Findings
from upslope.envs.checks.monitor import FIRST_STEPS
from upslope.envs.checks.random_play import play
from upslope.envs.checks.same_spaces import check_same_spaces
from upslope.envs.episodes import MOST_STEPS
from upslope.envs.task import Task
from upslope.errors import EndlessEpisodeError, UsageError
from upslope.evaluation.against import call_seconds, check_rule, checksum
from upslope.evaluation.controllers import RANDOM, NamedController, load_controller
from upslope.interfaces import FILLER, RUNNING
from upslope.jit.clock import clock
from upslope.policy.core import PolicyCore
from upslope.registry import owners
from upslope.search.rule_plan import RulePlan
from upslope.settings import ES
from upslope.settings.fields import refuse_unknown
from upslope.settings.options import Options
from upslope.settings.private import with_digests
from upslope.settings.solve import RUN_OPTIONS, SolveOptions
from upslope.solver.budget import Allowance, Meter
from upslope.solver.results import CONSTANT
from upslope.spaces.actions import Actions
from upslope.training.config import Config
from upslope.training.identity import identify
from upslope.training.tasks import open_tasks

_EPISODES, _FEWEST_STEPS, _FEW_STEPS, _ENOUGH_STEPS = 5, 10, 2 * FIRST_STEPS, 3000  # of random play
_SLOW = 2e-3  # seconds for a step, beside which the checks of the first steps cost little
_LASTING = 25  # times as long as random play, where episodes can end early
_FOR_TIMING, _FOR_AN_EPISODE = 0.01, 0.1  # shares of the budget


class Probe(NamedTuple):
    """What a moment of random play shows."""

    step_seconds: float  # in Python
    length: float  # of an episode; a guess, if none ended
    steps: int
    longest: float  # a guess at the episodes of a good controller
    make_seconds: float  # for a copy of the simulator
    rule_seconds: float  # for an action


class Problem:
    """Making one checks the options. `open` then makes the simulator."""

    rule: NamedController | None = None
    rule_plan: RulePlan | None = None  # if its parameters are searched

    def __init__(self, env: Any, flags: Mapping[str, Any]) -> None:
        own = SolveOptions.names()
        for name in (name for name in flags if name not in (*own, *RUN_OPTIONS)):
            if owners(name) or name in (*Options.names(), "config", "seeds", "no_preset"):
                raise UsageError(f"solve chooses how to train, and does not take {name}. upslope train does.")
        refuse_unknown(flags, [*own, *RUN_OPTIONS], "solve")
        self.env, self.asked = env, SolveOptions(**{name: flags[name] for name in own if name in flags})
        self.options = Options(**{name: flags[name] for name in RUN_OPTIONS if name in flags})
        self.limit = self.asked.max_episode_steps
        if self.options.eval_episodes == 0:
            raise UsageError("eval_episodes: the winner is reported on them, so it needs at least 1")
        if self.asked.search and self.options.against is None:
            raise UsageError("search tunes the parameters of your rule, so it needs one: name it with against")

    def open(self, stack: contextlib.ExitStack) -> None:
        """Only workers compile a class."""
        options, self.portable = self.options, lookup.portable(self.env)
        self.findings = stack.enter_context(Findings(interleaved=False))
        self._tasks = open_tasks(self.env, replace(options, env_backend="gymnasium"), self.limit, stack, None)
        task, evaluation = self._tasks
        self.name, self.spec = task.name, task.spec
        check_same_spaces(task.spec[:2], evaluation.spec[:2], evaluation.name)
        self.identities = identify(self._tasks, replace(options, workers=None, ray=None), stack)
        if self.asked.search:
            flags = {name: getattr(options, name) for name in ("env_kwargs", "wrapper", "skip_check", "seed")}
            flags |= {"search": self.asked.search, "max_episode_steps": self.limit}
            self.rule_plan = plan = RulePlan(self.env, options.against, flags)
            self.use_rule(plan.first)
            self._rule_checksum = checksum(plan.rule)
        elif options.against is not None:
            self.rule = rule = load_controller(options.against)
            if rule.is_random:
                raise UsageError("solve compares the winner with random play anyway: against is for your own rule")
            self._rule_checksum = checksum(rule.controller)
            check_rule(copy.deepcopy(rule), evaluation, options)  # calling it may change it
            if rule.name in (CONSTANT, RANDOM):
                self.rule = rule._replace(name=f"your {rule.name}")

    def use_rule(self, values: dict[str, Any]) -> None:
        """With these values of the parameters that are searched."""
        assert self.rule_plan
        self.rule = NamedController(self.rule_plan.spelt(values), self.rule_plan.tuned(values), {})

    def config(self) -> Config:
        """One that names the simulator, for a policy that no run trained."""
        options = replace(self.options, eval_episodes=None, against=None)
        return Config(self.env, ES.complete(max_episode_steps=self.limit), options)

    def about(self) -> dict[str, Any]:
        """All that must be the same for a race to go on."""
        options, plan = self.options, self.rule_plan
        about = {"algorithm": "solve", "name": self.name, "spaces": " to ".join(map(str, self.spec[:2]))}
        names = ("seed", "env_kwargs", "wrapper", "eval_env", "eval_env_kwargs", "env_backend")
        about |= {name: getattr(options, name) for name in names}
        more = {"budget": self.asked.unit, "max_episode_steps": self.limit, "search": plan and plan.about()["search"]}
        if self.rule:
            more["against"] = f"{plan.spelt(plan.first) if plan else self.rule.name} (checksum {self._rule_checksum})"
        text = json.dumps(about | more, default=lambda thing: getattr(thing, "__name__", type(thing).__name__))
        return with_digests(json.loads(text))

    def probe(self, allowance: Allowance) -> Probe:
        """Play at random, under the checks of a run: long enough to time a step, and to see how long episodes are."""
        task: Task = self._tasks.training
        meter, lengths, durations = Meter(allowance * _FOR_AN_EPISODE), list[int](), list[float]()
        with contextlib.closing(task.open_real(1, learning=True)) as envs:
            moments, ages = play(envs, Actions(task.action_space), 0), np.zeros(len(envs.obs), int)
            next(moments)
            for moment in moments:
                real, ended = moment.outcomes != FILLER, ~np.isin(moment.outcomes, (RUNNING, FILLER))
                ages += real
                lengths += ages[ended].tolist()
                ages[ended] = 0
                meter.steps += len(real)
                durations.append(moment.seconds / len(real))
                short = allowance * _FOR_TIMING
                timed = meter.steps >= min(short.steps, _ENOUGH_STEPS) or meter.seconds >= short.seconds
                slow = (
                    math.isinf(allowance.steps)
                    and len(durations) >= _FEWEST_STEPS
                    and statistics.median(durations[-_FEWEST_STEPS:]) > _SLOW
                )
                enough = (timed or len(lengths) >= _EPISODES) and (lengths or task.limit)
                if (enough and (len(durations) >= _FEW_STEPS or slow)) or not min(meter.left):
                    break
                if ages.max() >= MOST_STEPS and not task.limit:
                    raise EndlessEpisodeError.after(MOST_STEPS)
        length = statistics.fmean(lengths) if lengths else task.limit or 2.0 * math.ceil(ages.max())
        later = durations[len(durations) // 2 :]  # the first are watched, and workers that start may hold up a few
        step_seconds = min(statistics.fmean(later), 2 * statistics.median(later))
        longest = (
            length if len(set(lengths)) < 2 < len(lengths) else min(task.limit or _LASTING * length, _LASTING * length)
        )
        return Probe(step_seconds, length, meter.steps, longest, *self._other_times(task))

    def _other_times(self, task: Task) -> tuple[float, float]:
        """Of making a copy, and of the rule's action. A budget of steps has no use for them."""
        if self.asked.steps:
            return 0.0, 0.0
        began = clock()
        if task.copyable:
            task.source.make().close()
        making, is_rule = clock() - began, self.rule and not isinstance(self.rule.controller, PolicyCore)
        return making, call_seconds(copy.deepcopy(self.rule), task) if self.rule and is_rule else 0.0
