"""`upslope stress`."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

from upslope.cli.outcome import Outcome, env_flags, require_flags
from upslope.console import log_to_stderr
from upslope.evaluation import as_trained
from upslope.evaluation.controllers import load_controller
from upslope.evaluation.stress.run import stress
from upslope.quoting import quote, quote_path
from upslope.registry import ALGORITHMS
from upslope.settings.disturbances import as_flags
from upslope.settings.options import Options


def run(policy: str, **flags: Any) -> Outcome:
    out = flags.pop("out", None) or str(Path(policy if Path(policy).is_dir() else "") / "stress.html")
    with log_to_stderr():
        test = stress(policy, out=out, **flags)
    command = test.train_with and _command(policy, flags, test.train_with)
    lines = [str(test), f"Drawn in {out}", *([f"To train against that:\n  {command}"] if command else [])]
    data = {"rows": test.rows, "verdicts": test.verdicts, "command": command or None, "out": out}
    return Outcome(data, "\n".join(lines))


def _command(policy: str, flags: dict[str, Any], train_with: dict[str, Any]) -> str:
    """It trains anew, since the policy will need more memory than this one may have."""
    who = load_controller(policy, flags.get("model"))
    known = as_trained.record_of(who) | flags
    options = Options(env_kwargs=known.get("env_kwargs"), wrapper=known.get("wrapper"))
    limit = getattr(who.controller, "rate_limit", None)
    algorithm, rules = known.get("algorithm"), flags.get("against", [])[:1] if as_trained.record_of(who) else [policy]
    return "".join(
        [
            f"upslope train {algorithm} " if algorithm in ALGORITHMS else "upslope solve ",
            quote(known["env"]),
            env_flags(options.env_kwargs, options.wrapper, known.get("max_episode_steps")),
            as_flags(replace(options, **train_with, rate_limit=limit)),
            require_flags(flags.get("require") or as_trained.conditions(who).require),
            *(f" --against {quote_path(rule)}" for rule in rules if rule != "random"),
        ]
    )
