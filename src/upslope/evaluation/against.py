"""The rule that a run or a search is held against."""

from __future__ import annotations

import contextlib
import functools
import inspect
import itertools
import zlib
from typing import Any

import numpy as np

from upslope.envs.checks.random_play import quietly
from upslope.envs.fit import check_fit
from upslope.envs.task import Task
from upslope.evaluation import certificate, stats
from upslope.evaluation.as_trained import check_teacher
from upslope.evaluation.controllers import NamedController, load_controller
from upslope.evaluation.rules import RuleController
from upslope.evaluation.scoring import Comparison, Evaluation, play_any
from upslope.formatting import format_number
from upslope.jit.clock import clock
from upslope.policy.core import PolicyCore
from upslope.settings.options import EnvOptions


def rule_for(given: Any, task: Task, options: EnvOptions) -> NamedController:
    """A rule or a policy, checked now so that a wrong one costs no training. It sees what the learner does."""
    check_rule(who := load_controller(given), task, options)
    return who


def check_rule(who: NamedController, task: Task, options: EnvOptions) -> None:
    check_teacher(who, task, options)
    if isinstance(who.controller, PolicyCore):
        check_fit(who.controller, task)
    elif not who.is_random:
        call_seconds(who, task, calls=1)


def call_seconds(who: NamedController, task: Task, calls: int = 3) -> float:
    """The least that a rule took to act on an episode's first observation. The simulator takes no step."""
    with quietly(), contextlib.closing(task.open_real(1)) as envs:
        rule, durations = RuleController(who.controller, who.name, task.action_space, 1), []
        envs.reset([0] * len(envs.obs))
        for _ in range(calls):
            rule.reset(0, 0)
            began = clock()
            rule.act(0, envs.given(0), envs.masks[0], np.zeros(rule.actions.size))
            durations.append(clock() - began)
    return min(durations)


def checksum(rule: Any) -> str:
    """Of a policy's weights, or of a rule's source and the plain values that it was given. Not of what it calls."""
    if isinstance(rule, PolicyCore):
        return f"{zlib.crc32(rule.weights.tobytes()):08x}"
    values: list[Any] = []
    while isinstance(rule, functools.partial):
        rule, values = rule.func, [*values, *rule.args, *itertools.chain(*rule.keywords.items())]
    if inspect.isfunction(rule):
        values += [*(rule.__defaults__ or ()), *inspect.getclosurevars(rule).nonlocals.values()]
    elif not inspect.isclass(rule):
        rule = getattr(rule, "__self__", rule)
        rule, values = type(rule), [*values, *getattr(rule, "__dict__", {}).values()]
    with contextlib.suppress(OSError, TypeError):  # as for one that was typed at a prompt
        values.append(inspect.getsource(rule))
    plain = [np.asarray(value).tolist() for value in values if isinstance(value, float | int | str | np.ndarray)]
    return f"{zlib.crc32(repr(plain).encode()):08x}"


class Rival:
    """Plays the episodes of a run's evaluations in a copy of its own, so that the run is the same without it."""

    def __init__(self, who: NamedController, task: Task) -> None:
        self.who, self._task = who, task
        self._played: dict[tuple[int, int], Evaluation] = {}

    def beside(self, result: Evaluation, key: int) -> Comparison:
        """`result` is a policy's, on the first episodes of the series `key`."""
        if (played := (key, len(result.returns))) not in self._played:
            with quietly(), contextlib.closing(self._task.open_real(1)) as envs:
                other = play_any(self.who, envs, self._task, *played)
            self._played[played] = certificate.judged(other, self.who, self._task) if result.requirements else other
        return Comparison(**vars(result), name="the policy", against={self.who.name: self._played[played]})


def verdict(result: Comparison) -> str:
    """The other's return, and who is ahead."""
    ((name, other),) = result.against.items()
    text = stats.of_pairs(result.name, name, result.minus(other))
    broken = " and ".join(other.broken)
    broken = broken and f" But {name} breaks {broken}."
    return (
        f"{name} returns {format_number(other.mean_return)} on the same episodes. {text[0].upper()}{text[1:]}{broken}"
    )
