"""`upslope.train` and `upslope.resume`."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, overload

from upslope.settings.common import Settings
from upslope.studies.seeds import execute_seeds
from upslope.training import resuming
from upslope.training.config import resolve
from upslope.training.launch import OnIteration, execute
from upslope.training.run import Run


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
