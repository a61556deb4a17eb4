"""`upslope.train` and `upslope.resume`."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, overload

from upslope.settings.common import Settings
from upslope.studies.seeds import execute_seeds
from upslope.training import resuming, signals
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
    with _exiting_if_terminated():
        if seeds is None:
            return execute(config, progress, on_iteration)
        runs = execute_seeds(config, seeds, progress, on_iteration)
        if any(run.stop_reason == "terminated" for run in runs):  # the signal may have reached only a seed's process
            raise SystemExit(143)
        return runs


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
    with _exiting_if_terminated():
        return execute(resuming.stored_config(Path(out), env, options), progress, on_iteration)


@contextlib.contextmanager
def _exiting_if_terminated() -> Iterator[None]:
    """SIGTERM asks the process to end, even if it came too late to stop the run."""
    with signals.watched() as received:
        yield
    if "terminated" in received:
        raise SystemExit(143)
