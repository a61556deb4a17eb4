"""`upslope export`."""

from __future__ import annotations

from typing import Any

from upslope.cli.outcome import Outcome
from upslope.console import log_to_stderr
from upslope.evaluation.controllers import open_policy

_MOST_LISTED = 30


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_LISTED:,} more" if len(names) > _MOST_LISTED else ""
    return ", ".join(names[:_MOST_LISTED]) + more


def _how_checked(made: dict[str, Any]) -> str:
    if "platform" not in made:
        return ", and checked it against onnxruntime"
    return f" with its sources and a binary for {made['platform']}, and checked that against predict" * bool(
        made["platform"]
    )


def run(policy: str, path: str, masks: bool | None = None, model: str | None = None) -> Outcome:
    with log_to_stderr():
        made = open_policy(policy, model)[0].export(path, masks=masks)
    if "header" not in made:
        ports = "".join(f"\n  {side:8} {_listed(made[side])}" for side in ("inputs", "outputs"))
        return Outcome({"path": path, **made}, f"Wrote {path}{_how_checked(made)}.{ports}")
    checked = f", and checked them against predict with {made['compiler']}" if made["compiler"] else ""
    state = f", and {made['state']:,} for each state" if made["state"] else ""
    lines = [
        f"Wrote {path} and {made['header']}{checked}.",
        f"  call     {made['function']}",
        f"  flash    about {made['flash']:,} bytes",
        f"  RAM      about {made['stack']:,} bytes of stack{state}",
    ]
    return Outcome({"path": path, **made}, "\n".join(lines))
