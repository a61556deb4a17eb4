"""`upslope export`."""

from __future__ import annotations

from upslope.cli.outcome import Outcome
from upslope.console import log_to_stderr
from upslope.evaluation.controllers import open_policy


def run(policy: str, path: str, masks: bool | None = None, model: str | None = None) -> Outcome:
    with log_to_stderr():
        made = open_policy(policy, model)[0].export(path, masks=masks)
    if "header" not in made:
        ports = "".join(f"\n  {side:8} {', '.join(made[side])}" for side in made)
        return Outcome({"path": path, **made}, f"Wrote {path}, and checked it against onnxruntime.{ports}")
    checked = f", and checked them against predict with {made['compiler']}" if made["compiler"] else ""
    state = f", and {made['state']:,} for each state" if made["state"] else ""
    lines = [
        f"Wrote {path} and {made['header']}{checked}.",
        f"  call     {made['function']}",
        f"  flash    about {made['flash']:,} bytes",
        f"  RAM      about {made['stack']:,} bytes of stack{state}",
    ]
    return Outcome({"path": path, **made}, "\n".join(lines))
