"""Starting a run in its folder, or taking up the one that is there."""

from __future__ import annotations

import contextlib
import logging
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias

from upslope.console import log_to_stderr
from upslope.errors import RunError, UsageError, require
from upslope.interfaces import State
from upslope.jit import ahead, threads
from upslope.policy.core import PolicyCore
from upslope.storage import checkpoint, run_folder
from upslope.training import identity, resume, signals, worker_setup
from upslope.training.build import Components
from upslope.training.config import Config
from upslope.training.initial_policy import trained_policy
from upslope.training.loop import Loop
from upslope.training.progress import Progress
from upslope.training.recorder import Recorder
from upslope.training.request import Request
from upslope.training.resolve import resolve
from upslope.training.run import Run
from upslope.training.summary import summary
from upslope.training.tasks import Tasks, as_chosen, open_tasks

log = logging.getLogger("upslope")

_SMALLER = "lower n_envs, n_steps, population or hidden"

OnIteration: TypeAlias = Callable[[Run], object] | None


def execute(request: Request, progress: bool, on_iteration: OnIteration = None) -> Run:
    with signals.watched() as received, log_to_stderr() if progress else contextlib.nullcontext():
        with contextlib.ExitStack() as stack:
            try:
                recorder = _prepare(request, stack)
            except MemoryError as error:  # the estimate is of the least that a run needs
                raise UsageError(f"this does not fit in memory: {_SMALLER}") from error
            run, components = recorder.run, recorder.components
            if run.stop_reason:
                log.info("%s has finished, and is left as it is. A higher --steps extends it.", run.out)
            else:
                if components.config.options.tensorboard and recorder.folder:
                    recorder.add_tensorboard(stack)
                watchers = [on_iteration] if on_iteration else []
                if progress:
                    spare_cores = min(worker_setup.max_workers(components.config, components.task), threads.count())
                    watchers.append(
                        stack.enter_context(
                            Progress(
                                run, components.config.options, spare_cores, components.task.would_gain_by_compiling
                            )
                        )
                    )
                try:
                    _train(Loop(recorder, watchers, meddled=bool(on_iteration)))
                except Exception as error:
                    error.run = run  # type: ignore[attr-defined]  # with no folder, the only way to the policy
                    raise
                if len(received) > 1:
                    _wait_for_kernels()
        log.info(summary(run, components.config.needs))
    return run


def _train(loop: Loop) -> None:
    try:
        loop.train()
    except MemoryError as error:
        raise RunError(f"the run is out of memory: {_SMALLER}") from error


def _wait_for_kernels() -> None:
    """One that never returns would hang the interpreter's exit. Waiting here lets the second signal end it."""
    everyone = threading.Barrier(threads.count())
    threads.side_by_side(lambda part: everyone.wait(), threads.count())


def _prepare(request: Request, stack: contextlib.ExitStack) -> Recorder:
    """Everything up to the first step. A new folder is made last, so that bad input leaves nothing behind."""
    options = request.options
    if options.resume and options.out is None:
        raise UsageError("--resume needs --out, the folder to start or continue in")
    if options.tensorboard:
        require("tensorboard", "--tensorboard", "tensorboard")
        if options.out is None:
            raise UsageError("tensorboard needs out, the folder to write events in")
    folder = None if options.out is None else run_folder.RunFolder(Path(options.out), stack)
    if folder and options.resume and (folder.path / run_folder.CONFIG).exists():
        return _continue(request, folder, stack)

    if folder:
        run_folder.check_unused(folder.path)
    config, tasks, start = resolve_run(request, None, stack)
    components = Components(config, tasks, start, stack)
    identities = identity.identify(tasks, options, stack) if folder else {}
    components.start(None)
    if folder:
        folder.claim()
        run_folder.check_unused(folder.path)  # another run may have got there meanwhile
        folder.begin(components.config.to_toml(), [])
        identity.write(folder, identities)
    return Recorder(components, folder, None)


def resolve_run(
    request: Request, saved: State | None, stack: contextlib.ExitStack, runs: int = 1
) -> tuple[Config, Tasks, PolicyCore | None]:
    """Make what the settings depend on, which is the environments and any trained policy, and resolve them.

    So many `runs` of this length would share a compiled class.
    """
    if request.kind.name in ("a2c", "ppo", "sac", "dqn") and not (request.options.model or request.options.entities):
        ahead.plan("upslope.training.warm_up", request.kind.name)
    steps = as_chosen(saved["compiled"]) if saved else runs * request.options.steps
    tasks = open_tasks(request.env, request.options, request.max_episode_steps, stack, steps)
    start = trained_policy(request.options, saved)
    config = resolve(request, tasks.training.spec, start, resumed=bool(saved))
    for warning in config.warnings:
        log.warning(warning)
    return config, tasks, start


def _continue(request: Request, folder: run_folder.RunFolder, stack: contextlib.ExitStack) -> Recorder:
    folder.claim()
    before = resume.StoredConfig(folder.path)
    request, new_text = before.continued_by(request)
    saved = checkpoint.read(folder.path)
    checkpoint.check_current(folder.path, saved, before.request.options.steps)
    with checkpoint.restoring(folder.path, saved):
        config, tasks, start = resolve_run(request, saved, stack)
        before.check_same(config)
        identities = identity.identify(tasks, config.options, stack)
        edited = identity.check_unedited(folder.path, identities, config.options)
        components = Components(config, tasks, start, stack, resumed=bool(saved))
        recorder = Recorder(components, folder, saved)
        run = recorder.run
        if run.stop_reason and not (new_text and run.steps < config.options.steps):
            recorder.replace_missing()
            return recorder
        recorder.reopen()
        components.apply_env_schedule(run.steps)
        components.start(saved)
    log.info("  resumed  at step %s", f"{run.steps:,}")
    if new_text:
        resume.tell_of_schedules(config, run.steps)
    checkpoint.keep_later_policies(folder, saved)
    folder.begin(new_text, run.history)
    if edited:
        recorder.forget_scores()
    if edited or not identity.read(folder.path):
        identity.write(folder, identities)
    recorder.rewind_best()
    return recorder
