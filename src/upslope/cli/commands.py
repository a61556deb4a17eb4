"""What each command does."""

from __future__ import annotations

import dataclasses
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from upslope.run import api, config, display, evaluation, folder, resuming
from upslope.run.result import Run

_EXIT_CODES = {"diverged": 1, "interrupted": 130, "terminated": 143}


class Outcome(NamedTuple):
    data: dict[str, Any]  # printed with --json
    text: str = ""  # printed without
    code: int = 0


def train(algorithm: str, env: str, **flags: Any) -> Outcome:
    chosen = config.resolve(env, algorithm, flags)
    if chosen.options.out is None and not chosen.options.resume:
        chosen = chosen.with_options(out=str(folder.unused_name(algorithm, env)))
    return _conclude(api.execute(chosen, progress=True))


def resume(out: str, **flags: Any) -> Outcome:
    return _conclude(api.execute(resuming.stored_config(Path(out), None, flags), progress=True))


def _conclude(run: Run) -> Outcome:
    out = shlex.quote(str(run.out))
    commands = [f"eval {out}", f"report {out}", f"export {out} policy.onnx"]
    if run.stop_reason in ("interrupted", "terminated", "max_seconds"):
        commands.append(f"resume {out}")
    print("Next:", *(f"  upslope {command}" for command in commands), sep="\n", file=sys.stderr)
    return Outcome(run.summary(), code=_EXIT_CODES.get(run.stop_reason or "", 0))


def evaluate(policy: str, **flags: Any) -> Outcome:
    with display.notices():
        result = evaluation.evaluate(policy, **flags)
    figure, returns = display.figure, result.returns
    text = (
        f"Mean return {figure(result.mean_return)} over {len(returns)} episodes"
        f" (std {figure(result.std_return)}, from {figure(min(returns))} to {figure(max(returns))})"
    )
    means = {"mean_return": result.mean_return, "std_return": result.std_return}
    return Outcome(means | dataclasses.asdict(result), text)


COMMANDS: dict[str, Callable[..., Outcome]] = {"train": train, "resume": resume, "eval": evaluate}
