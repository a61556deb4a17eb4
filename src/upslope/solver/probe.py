"""A moment of random play, under the checks of a run, which shows what steps and episodes cost."""

from __future__ import annotations

import contextlib
import copy
import math
import statistics
from typing import NamedTuple

import numpy as np

from upslope.envs.checks.monitor import FIRST_STEPS
from upslope.envs.checks.random_play import play, quietly
from upslope.envs.episodes import MOST_STEPS
from upslope.envs.task import Task
from upslope.errors import EndlessEpisodeError
from upslope.evaluation.against import call_seconds
from upslope.evaluation.controllers import NamedController
from upslope.interfaces import FILLER, RUNNING
from upslope.jit.clock import clock
from upslope.policy.core import PolicyCore
from upslope.solver.budget import Allowance, Meter
from upslope.solver.playing import SpentError, player
from upslope.spaces.actions import Actions

_EPISODES, _STEPS = 5, 3000  # either of which is enough
_FEW_STEPS = 2 * FIRST_STEPS  # the first are watched, and so say little of the time
_SLOW, _FEW_SLOW_STEPS = 2e-3, 10  # seconds for a step, beside which watching costs little
_LASTING = 25  # times as long as random play, where episodes can end early
_OUTLASTS, _ROOM = 3, 1.5  # likewise, a rule that may be better at lasting; and the margin on one that is not
_ACTING = 15e-6  # seconds that a controller in Python adds to a step
_USUAL_SHARE, _MOST_SHARE = 0.01, 0.1  # of the budget; the second to see an episode end


class Probe(NamedTuple):
    step_seconds: float  # in Python
    length: float  # of an episode; a guess, if none ended
    steps: int
    longest: float  # a guess at the episodes of a good controller
    make_seconds: float = 0.0  # for a copy of the simulator. A budget of steps has no use for this or the next.
    rule_seconds: float = 0.0  # for an action

    @property
    def played_seconds(self) -> float:
        """For a step in Python, with the controller's share."""
        return self.step_seconds + _ACTING


def probe(task: Task, rule: NamedController | None, budget: Allowance) -> Probe:
    found = _play(task, budget)
    if rule and found.longest > _OUTLASTS * found.length:
        found = _with_rule(found, task, copy.deepcopy(rule), budget)
    if math.isinf(budget.seconds):
        return found
    began = clock()
    if task.copyable:
        task.source.make().close()
    found = found._replace(make_seconds=clock() - began)
    if not rule or isinstance(rule.controller, PolicyCore):
        return found
    return found._replace(rule_seconds=call_seconds(copy.deepcopy(rule), task))


def _with_rule(found: Probe, task: Task, rule: NamedController, budget: Allowance) -> Probe:
    """Episodes may differ in length without skill making them longer. One of the rule's shows that."""
    allowed = budget * _USUAL_SHARE
    meter = Meter(allowed._replace(steps=min(allowed.steps, _OUTLASTS * found.length)))
    with quietly(), contextlib.closing(task.open_real(1)) as envs, contextlib.suppress(SpentError):
        player(rule, envs, task, meter)(0, 1, 0)
        found = found._replace(longest=max(found.length, meter.steps) * _ROOM)
    return found._replace(steps=found.steps + meter.steps)


def _play(task: Task, budget: Allowance) -> Probe:
    meter, usual, lengths, durations = Meter(budget * _MOST_SHARE), budget * _USUAL_SHARE, list[int](), list[float]()

    def is_timed() -> bool:
        if len(durations) >= _FEW_STEPS or math.isinf(budget.seconds):
            return len(durations) >= _FEW_STEPS
        return len(durations) >= _FEW_SLOW_STEPS and statistics.median(durations[-_FEW_SLOW_STEPS:]) > _SLOW

    with contextlib.closing(task.open_real(1, learning=True)) as envs:
        moments, ages = play(envs, Actions(task.action_space), 0), np.zeros(len(envs.obs), int)
        next(moments)
        for moment in moments:
            ended = ~np.isin(moment.outcomes, (RUNNING, FILLER))
            ages += moment.outcomes != FILLER
            lengths += ages[ended].tolist()
            ages[ended] = 0
            meter.steps += len(ages)
            durations.append(moment.seconds / len(ages))
            enough = (
                len(lengths) >= _EPISODES or meter.steps >= min(usual.steps, _STEPS) or meter.seconds >= usual.seconds
            )
            if (enough and (lengths or task.limit) and is_timed()) or not min(meter.left):
                break
            if ages.max() >= MOST_STEPS and not task.limit:
                raise EndlessEpisodeError.after(MOST_STEPS)
    length = statistics.fmean(lengths) if lengths else task.limit or 2.0 * int(ages.max())
    is_fixed = len(set(lengths)) < 2 < len(lengths)
    longest = length if is_fixed else min(task.limit or math.inf, _LASTING * length)
    later = durations[len(durations) // 2 :]  # workers that are starting may hold up a few
    return Probe(min(statistics.fmean(later), 2 * statistics.median(later)), length, meter.steps, longest)
