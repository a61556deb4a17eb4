"""Starting a run."""

from __future__ import annotations

import contextlib
import functools
import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias, overload

from upslope.errors import UsageError, require
from upslope.jit import threads
from upslope.run import display, resuming, staffing
from upslope.run import folder as files
from upslope.run import seeds as many
from upslope.run.assembly import Parts
from upslope.run.config import Config, resolve
from upslope.run.loop import Loop
from upslope.run.recorder import Recorder
from upslope.run.result import Run
from upslope.settings.common import Settings
from upslope.settings.fields import integer, read_as

log = logging.getLogger("upslope")


OnIteration: TypeAlias = Callable[[Run], object] | None


@overload
def train(env: Any, algorithm: str | Settings = ..., *, seeds: int, **options: Any) -> list[Run]: ...
@overload
def train(env: Any, algorithm: str | Settings = ..., *, seeds: None = ..., **options: Any) -> Run: ...
def train(
    env: Any,
    algorithm: str | Settings = "ppo",
    *,
    seeds: int | None = None,
    progress: bool = True,
    on_iteration: OnIteration = None,
    **options: Any,
) -> Run | list[Run]:
    """Train a policy for `env`: a Gymnasium id, "file.py:callable", a factory or an environment.

    `algorithm` is a name, which starts from that environment's preset, or settings to use exactly. Every
    flag of `upslope train` is a keyword: `steps`, `seed`, `out`, `config`, `learning_rate` and so on.
    Nothing is written unless `out` is given. `on_iteration(run)` may return True to stop. With `seeds`,
    that many runs train side by side, and come back as a list.

    After Ctrl-C or divergence the run is returned all the same, and its `stop_reason` says so.
    """
    config = resolve(env, algorithm, options)
    if seeds is None:
        return _unless_terminated(execute(config, progress, on_iteration))
    return [_unless_terminated(run) for run in execute_seeds(config, seeds, progress, on_iteration)]


def resume(
    out: str | os.PathLike[str],
    *,
    env: Any = None,
    progress: bool = True,
    on_iteration: OnIteration = None,
    **options: Any,
) -> Run:
    """Continue the run in the folder `out`. A finished one is left alone, unless `steps` gives a new total.

    `workers` and `ray` need not be what they were. What the config could not hold, such as a factory for
    `env` or a `model`, is passed again.
    """
    return _unless_terminated(execute(resuming.stored_config(Path(out), env, options), progress, on_iteration))


def _unless_terminated(run: Run) -> Run:
    if run.stop_reason == "terminated":  # SIGTERM asks the process to end, not only the run
        raise SystemExit(143)
    return run


def execute(config: Config, progress: bool, on_iteration: OnIteration = None) -> Run:
    with display.notices() if progress else contextlib.nullcontext():
        with contextlib.ExitStack() as stack:
            recorder = _prepare(config, stack)
            run, parts = recorder.run, recorder.parts
            if run.stop_reason:
                log.info("%s has finished, and is left as it is. A higher --steps extends it.", run.out)
            else:
                if parts.config.options.tensorboard and recorder.folder:
                    recorder.folder.add_events(run.settings.name, run.history)
                watchers = [on_iteration] if on_iteration else []
                if progress:
                    spare_cores = min(staffing.most_workers(parts.config, parts.task), threads.count())
                    watchers.append(stack.enter_context(display.Progress(run, parts.config.options, spare_cores)))
                run._start_clock()
                try:
                    Loop(recorder, watchers).train()
                except Exception as error:
                    error.run = run  # type: ignore[attr-defined]  # with no folder, the only way to the policy
                    raise
        log.info(display.summary(run))
    return run


def execute_seeds(config: Config, count: Any, progress: bool, on_iteration: OnIteration = None) -> list[Run]:
    train_one = functools.partial(execute, progress=False, on_iteration=on_iteration)
    with display.notices() if progress else contextlib.nullcontext():
        runs = many.train_seeds(config, read_as("seeds", integer(1), count), train_one)
        log.info(many.summary(runs))
    return runs


def _prepare(config: Config, stack: contextlib.ExitStack) -> Recorder:
    """Everything up to the first step. A new folder is made last, so that bad input leaves nothing behind."""
    options = config.options
    if options.resume and options.out is None:
        raise UsageError("--resume needs --out, the folder to start or continue in")
    if options.tensorboard:
        require("tensorboard", "--tensorboard", "tensorboard")
        if options.out is None:
            raise UsageError("tensorboard needs out, the folder to write events in")
    folder = None if options.out is None else files.Folder(Path(options.out), stack)
    if folder and options.resume and (folder.path / files.CONFIG).exists():
        return _continue(config, folder, stack)
    if folder:
        files.check_unused(folder.path)
    parts = Parts(config, None, stack)
    parts.start(None)
    if folder:
        folder.claim()
        files.check_unused(folder.path)  # another run may have got there meanwhile
        folder.begin(parts.config.to_toml(), [])
    return Recorder(parts, folder, None)


def _continue(config: Config, folder: files.Folder, stack: contextlib.ExitStack) -> Recorder:
    folder.claim()
    before = resuming.Stored(folder.path)
    config, new_text = before.keep_schedules(config)
    saved = resuming.read_checkpoint(folder.path)
    before.check_same(config, settled=False)
    parts = Parts(config, saved, stack)
    before.check_same(parts.config, settled=True)
    recorder = Recorder(parts, folder, saved)
    run = recorder.run
    if run.stop_reason and not (new_text and run.steps < config.options.steps):
        return recorder

    run.stop_reason = run.evaluation = None
    parts.start(saved)
    log.info("  resumed  at step %s", f"{run.steps:,}")
    if new_text:
        resuming.tell_of_schedules(parts.config, run.steps)
    folder.begin(new_text, run.history)
    return recorder
