"""Making a run's environments: the one that it trains on, and the one that it is evaluated on."""

from __future__ import annotations

import contextlib
import functools
import logging
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from upslope.envs.task import Task
from upslope.errors import UsageError
from upslope.settings.options import Options

log = logging.getLogger("upslope")


class Tasks(NamedTuple):
    """They are one and the same unless the run has `eval_env` or `eval_env_kwargs`."""

    training: Task
    evaluation: Task


def open_tasks(
    env: Any, options: Options, limit: int | None, stack: contextlib.ExitStack, steps: float | None
) -> Tasks:
    """`stack` closes them. `steps` is as for a `Task`."""
    backend = options.env_backend
    task = stack.enter_context(contextlib.closing(Task(env, options, limit, backend, steps=steps)))
    if not options.holds_out:
        return Tasks(task, task)
    make = functools.partial(Task, *options.for_evaluation(env), limit)
    if task.compiled:
        other = _compiled_if_it_can_be(make) if backend == "native" else make("auto", steps=math.inf)
    else:
        other = make("auto" if backend in ("auto", "native") else "gymnasium")
    return Tasks(task, stack.enter_context(contextlib.closing(other)))


def as_chosen(compiled: bool) -> float | None:
    """The `steps` with which `auto` keeps to an earlier choice, unless the class no longer allows it."""
    return math.inf if compiled else None


def _compiled_if_it_can_be(make: Callable[[str], Task]) -> Task:
    try:
        return make("native")
    except UsageError as refusal:
        task = make("auto")
        log.warning("Evaluation runs as Python: %s", str(refusal).rpartition("\n")[0] or refusal)
        return task
