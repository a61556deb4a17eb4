"""The rule that a run or a search is held against."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np

from upslope.envs.checks.random_play import quietly
from upslope.envs.fit import check_fit
from upslope.envs.task import Task
from upslope.evaluation import stats
from upslope.evaluation.as_trained import check_teacher
from upslope.evaluation.controllers import NamedController, load_controller
from upslope.evaluation.rules import RuleController
from upslope.evaluation.scoring import Comparison, Evaluation, play_any
from upslope.formatting import format_number
from upslope.policy.core import PolicyCore
from upslope.settings.options import EnvOptions


def rule_for(given: Any, task: Task, options: EnvOptions) -> NamedController:
    """A rule or a policy, checked now so that a wrong one costs no training. It sees what the learner does."""
    who = load_controller(given)
    check_teacher(who, task, options)
    if isinstance(who.controller, PolicyCore):
        check_fit(who.controller, task)
    elif not who.is_random:
        with quietly(), contextlib.closing(task.open_real(1)) as envs:
            rule = RuleController(who.controller, who.name, task.action_space, 1)
            envs.reset([0] * len(envs.obs))
            rule.reset(0, 0)
            rule.act(0, envs.given(0), envs.masks[0], np.zeros(rule.actions.size))
    return who


class Rival:
    """Plays the episodes of a run's evaluations in a copy of its own, so that the run is the same without it."""

    def __init__(self, who: NamedController, task: Task) -> None:
        self.who, self._task = who, task
        self._played: dict[tuple[int, int], Evaluation] = {}

    def beside(self, result: Evaluation, key: int) -> Comparison:
        """`result` is a policy's, on the first episodes of the series `key`."""
        if (played := (key, len(result.returns))) not in self._played:
            with quietly(), contextlib.closing(self._task.open_real(1)) as envs:
                self._played[played] = play_any(self.who, envs, self._task, *played)
        return Comparison(**vars(result), name="the policy", against={self.who.name: self._played[played]})


def verdict(result: Comparison) -> str:
    """The other's return, and who is ahead."""
    ((name, other),) = result.against.items()
    text = stats.of_pairs(result.name, name, result.minus(other))
    return f"{name} returns {format_number(other.mean_return)} on the same episodes. {text[0].upper()}{text[1:]}"
