"""Starting a run."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

from upslope.run import display, folder
from upslope.run.assembly import assemble
from upslope.run.config import Config, resolve
from upslope.run.loop import Loop
from upslope.run.result import Run
from upslope.settings import Settings

log = logging.getLogger("upslope")


def train(
    env: Any,
    algorithm: str | Settings = "ppo",
    *,
    progress: bool = True,
    on_iteration: Callable[[Run], object] | None = None,
    **options: Any,
) -> Run:
    """Train a policy for `env`: a Gymnasium id, "file.py:callable", a factory or an environment.

    `algorithm` is a name, which starts from that environment's preset, or settings to use exactly. Every
    flag of `upslope train` is a keyword: `steps`, `seed`, `out`, `config`, `learning_rate` and so on.
    Nothing is written unless `out` is given. `on_iteration(run)` may return True to stop.

    After Ctrl-C or divergence the run is returned all the same, and its `stop_reason` says so.
    """
    return unless_terminated(execute(resolve(env, algorithm, options), progress, on_iteration))


def unless_terminated(run: Run) -> Run:
    if run.stop_reason == "terminated":  # SIGTERM asks the process to end, not only the run
        raise SystemExit(143)
    return run


def execute(config: Config, progress: bool, on_iteration: Callable[[Run], object] | None = None) -> Run:
    if config.options.out is not None:
        folder.check_unused(Path(config.options.out))
    with display.notices() if progress else contextlib.nullcontext():
        with contextlib.ExitStack() as stack:
            run = Loop(assemble(config, stack), stack, progress).train(on_iteration)
        log.info(display.summary(run))
    return run
