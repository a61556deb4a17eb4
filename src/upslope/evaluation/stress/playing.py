"""Playing every controller in every case, on shared episodes."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from upslope.envs.checks.random_play import quietly
from upslope.envs.task import Task
from upslope.evaluation import requirements
from upslope.evaluation.controllers import NamedController
from upslope.evaluation.field import Field, check_plays
from upslope.evaluation.scoring import Evaluation
from upslope.evaluation.stress import sweeps
from upslope.evaluation.stress.sweeps import Sweep
from upslope.policy.core import PolicyCore
from upslope.settings import disturbances
from upslope.settings.options import EnvOptions
from upslope.spaces.observations import Observations
from upslope.spaces.tree import Leaf

Play: TypeAlias = Callable[[NamedController, Any, Task], Evaluation]  # in these environments of the task
Results: TypeAlias = dict[str, Evaluation | str]  # by controller; a text says why it could not play


class Swept(NamedTuple):
    sweep: Sweep
    results: dict[float, Results]


def sets_of(field: Field) -> list[Leaf]:
    """The parts of the observation that a policy takes as entities."""
    policies = [who.controller for who in field.players if isinstance(who.controller, PolicyCore)]
    return [policy.entities.leaf for policy in policies if policy.entities]


class Bench:
    """Making one plays the nominal case, which has no variation, noise or delay."""

    def __init__(self, field: Field, play: Play) -> None:
        self._field, self._play, self.nominal = field, play, Results()
        for who in field.players:
            with self._opened(who, {}) as (task, envs):
                check_plays(who, field.lead, task, field.setups[field.lead.name].options)
                watched = sweeps.SpreadEnvs(envs, Observations(task.observation_space))
                self.nominal[who.name] = self._judged(who, watched if who is field.lead else envs, task)
                if who is field.lead:
                    self.name, self._spread = task.name, watched.spread() * (not task.multi_agent)
                    for rows in sets_of(field):  # noise would turn padding into rows
                        self._spread[Observations(task.observation_space).span_of(rows)] = 0
                    self.takes_delay = not (envs.masks.size or task.multi_agent)

    def usual_sweeps(self, trained: EnvOptions) -> list[Sweep]:
        """Delays, and noise in proportion to each feature's spread, as far as they apply."""
        delays = [sweeps.of_delays(None, trained.delay)] if self.takes_delay else []
        return delays + ([sweeps.of_spread(self._spread)] if self._spread.any() else [])

    def run(self, sweep: Sweep) -> Swept:
        results = {
            value: {who.name: self._try(who, changes) for who in self._field.players} if changes else self.nominal
            for value, changes in sweep.cases.items()
        }
        return Swept(sweep, results)

    def _try(self, who: NamedController, changes: dict[str, Any]) -> Evaluation | str:
        """Far from the nominal case a simulator may well blow up, which is a finding."""
        try:
            with quietly(), np.errstate(all="ignore"), self._opened(who, changes) as (task, envs):
                return self._judged(who, envs, task)
        except Exception as error:
            return f"{type(error).__name__}: {error}"

    def _judged(self, who: NamedController, envs: Any, task: Task) -> Evaluation:
        result = self._play(who, envs, task)
        return replace(result, requirements=requirements.judge(result.figures))

    @contextlib.contextmanager
    def _opened(self, who: NamedController, changes: dict[str, Any]) -> Iterator[tuple[Task, Any]]:
        env, options, limit = self._field.setups[who.name]
        nominal: dict[str, Any] = dict.fromkeys(disturbances.NAMES)
        with (
            contextlib.closing(Task(env, replace(options, **nominal | changes), limit)) as task,
            contextlib.closing(task.open_real(1)) as envs,
        ):
            yield task, envs
