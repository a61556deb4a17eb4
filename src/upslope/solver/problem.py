"""What is to be solved: the user's simulator, rule and options, checked and measured before anything trains."""

from __future__ import annotations

import contextlib
import copy
import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from upslope.envs import lookup
from upslope.envs.checks.findings import Findings
from upslope.envs.checks.info_names import check_figures
from upslope.envs.checks.same_spaces import check_same_spaces
from upslope.envs.fit import check_noise
from upslope.errors import UsageError
from upslope.evaluation import certificate
from upslope.evaluation.against import check_rule, checksum
from upslope.evaluation.controllers import RANDOM, NamedController, load_controller
from upslope.evaluation.scoring import Evaluation
from upslope.registry import owners
from upslope.search.rule_plan import RulePlan
from upslope.settings import ES, disturbances
from upslope.settings.fields import refuse_unknown
from upslope.settings.options import Options
from upslope.settings.private import with_digests
from upslope.settings.search import SIMULATOR_OPTIONS
from upslope.settings.solve import RUN_OPTIONS, SolveOptions
from upslope.solver.budget import Allowance
from upslope.solver.probe import Probe, probe
from upslope.solver.results import CONSTANT
from upslope.spaces.actions import Actions
from upslope.training import entities
from upslope.training.config import Config
from upslope.training.identity import identify
from upslope.training.tasks import open_tasks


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
        if options.entities and task.spec[:2] != evaluation.spec[:2]:
            raise UsageError(
                "solve compares with a constant action, so it reports on as many rows as it trains on. For another"
                " number, use upslope eval afterwards."
            )
        check_same_spaces(task.spec[:2], evaluation.spec[:2], evaluation.name)
        for each in dict.fromkeys(self._tasks):
            check_figures(each)
        if options.rate_limit:
            Actions(task.action_space).limited_steps(options.rate_limit)
        if rows := entities.rows_of(options, task.observation_space, None):
            check_noise(options.sensor_noise, task.observation_space, rows)
        self.identities = identify(self._tasks, replace(options, workers=None, ray=None), stack)
        if self.asked.search:
            flags = {name: getattr(options, name) for name in (*SIMULATOR_OPTIONS, "seed")}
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
        optional = (*disturbances.NAMES, "rate_limit", "entities", "require")
        more |= {name: value for name in optional if (value := getattr(options, name))}
        if self.rule:
            more["against"] = f"{plan.spelt(plan.first) if plan else self.rule.name} (checksum {self._rule_checksum})"
        text = json.dumps(about | more, default=lambda thing: getattr(thing, "__name__", type(thing).__name__))
        return with_digests(json.loads(text))

    def judged(self, result: Evaluation, who: NamedController) -> Evaluation:
        return certificate.judged(result, copy.deepcopy(who), self._tasks.evaluation)

    def probe(self, allowance: Allowance) -> Probe:
        return probe(self._tasks.training, self.rule, allowance)
