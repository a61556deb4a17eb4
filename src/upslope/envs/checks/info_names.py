"""Whether an environment has the figures that its requirements name, found before anything trains."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Generator
from typing import TYPE_CHECKING

from upslope.envs.checks import faults
from upslope.envs.checks.random_play import play, quietly
from upslope.errors import UsageError, did_you_mean
from upslope.interfaces import RUNNING, Metrics
from upslope.settings.requirements import BUILT_IN, Requirement, parse
from upslope.spaces.actions import Actions

if TYPE_CHECKING:
    from upslope.envs.task import Task

_MOST_STEPS, _MOST_LISTED = 100_000, 40  # of an episode, and names


def check_figures(task: Task) -> None:
    """It takes one step at random, or if a name is not there yet, a whole episode."""
    requirements = [parse(text) for text in task.source.require or ()]
    actions = Actions(task.action_space)
    for each in (each for each in requirements if each.built_in and each.name == "action_travel"):
        if actions.ranges() is None:
            raise UsageError(f"require: {each.text!r} needs continuous actions with finite bounds, not {actions.space}")
    if not (named := [each for each in requirements if not each.built_in]):
        return
    with contextlib.closing(_infos(task)) as infos:
        first, ended = last, _ = next(infos)
        if all(each.name in first for each in named):
            return
        seen = dict(first)
        for last, ended in infos:  # noqa: B007
            seen |= last
    for each in named:
        if each.name not in (first if each.every_step else last) and (each.every_step or ended):
            raise UsageError(f"require: {_lacks(each, list(seen), last)}")


def _infos(task: Task) -> Generator[tuple[Metrics, bool], None, None]:
    """The numbers in each info of one episode, and whether it is the last."""
    with quietly(), contextlib.closing(task.open_real(1, measured=False)) as envs:
        for moment in itertools.islice(play(envs, Actions(task.action_space), 0), 1, _MOST_STEPS):
            yield faults.numbers_in(envs.info(0)), (ended := bool(moment.outcomes[0] != RUNNING))
            if ended:
                return


def _lacks(requirement: Requirement, names: list[str], last: Metrics) -> str:
    text, name = requirement.text, requirement.name
    if name in BUILT_IN:
        return f"{name} is already a figure of a whole episode, so write it without {requirement.reduction}()."
    if name not in names:
        return f"info has no finite number named {name!r}.{did_you_mean(name, [*names, *BUILT_IN])} {_listed(names)}"
    if not requirement.every_step:
        return f"{text!r} reads {name!r} from an episode's last info, which lacks it."
    hint = f" For its value in the last info, write {name} without {requirement.reduction}()." if name in last else ""
    return f"{text!r} needs {name!r} in every step's info, and the first lacks it.{hint}"


def _listed(names: list[str]) -> str:
    shown = ", ".join(name if name.isprintable() else ascii(name) for name in names[:_MOST_LISTED])
    more = f" and {len(names) - _MOST_LISTED:,} more" if len(names) > _MOST_LISTED else ""
    has = f"The numbers in info are {shown}{more}." if names else "Its info has no numbers: have step return them."
    return f"{has} Built in are {', '.join(BUILT_IN)}."
