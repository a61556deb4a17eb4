"""`upslope stress`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from upslope.cli.outcome import Outcome, env_flags, require_flags
from upslope.console import log_to_stderr
from upslope.evaluation import as_trained
from upslope.evaluation.controllers import load_controller
from upslope.evaluation.stress.run import stress
from upslope.quoting import quote, quote_json, quote_path
from upslope.registry import ALGORITHMS, algorithm_class, settings_class
from upslope.settings.disturbances import as_flags
from upslope.settings.options import Options

_CARRIED = ("env_kwargs", "wrapper", "env_schedule", "model", "eval_env", "eval_env_kwargs", "skip_check")


def run(policy: str, **flags: Any) -> Outcome:
    out = flags.pop("out", None) or str(Path(policy if Path(policy).is_dir() else "") / "stress.html")
    with log_to_stderr():
        test = stress(policy, out=out, **flags)
    command = test.train_with and _command(policy, flags, test.train_with)
    lines = [str(test), f"Drawn in {out}", *([f"To train against that:\n  {command}"] if command else [])]
    data = {"rows": test.rows, "verdicts": test.verdicts, "command": command or None, "out": out}
    return Outcome(data, "\n".join(lines))


def _takes_requirements(algorithm: str) -> bool:
    return algorithm_class(algorithm).needs(settings_class(algorithm)()).constrained


def _command(policy: str, flags: dict[str, Any], train_with: dict[str, Any]) -> str:
    """It trains anew, since the policy will need more memory than this one may have."""
    named = [policy, *flags.get("against", [])]
    first, *others = (load_controller(each, flags.get("model") if each is policy else None) for each in named)
    known = next(filter(None, map(as_trained.record_of, [first, *others])), {}) | flags
    values: dict[str, Any] = {name: known.get(name) for name in _CARRIED}
    options, require = Options(**values), flags.get("require") or as_trained.conditions(first).require
    algorithm = known.get("algorithm") if as_trained.record_of(first) else None
    only_train = options.env_schedule or options.model  # which solve does not take
    if algorithm not in ALGORITHMS or (require and not _takes_requirements(algorithm)):
        algorithm = "ppo" if only_train or algorithm in ALGORITHMS else None
    varied = train_with.get("vary", {})
    words = {
        "env-schedule": [quote(each) for each in options.env_schedule or () if each.partition("=")[0] not in varied],
        "model": [quote_path(options.model)] if options.model else [],
        "eval-env": [quote(options.eval_env)] if options.eval_env else [],
        "eval-env-kwargs": [quote_json(options.eval_env_kwargs)] if options.eval_env_kwargs else [],
        "skip-check": options.skip_check or [],
        "steps": [str(known["steps"])] if algorithm and algorithm == known.get("algorithm") else [],
        "against": [quote_path(each) for each in named[bool(as_trained.record_of(first)) :][:1] if each != "random"],
    }
    return "".join(
        [
            f"upslope train {algorithm} " if algorithm else "upslope solve ",
            quote(known["env"]),
            env_flags(options.env_kwargs, options.wrapper, known.get("max_episode_steps")),
            as_flags(Options(**train_with, rate_limit=getattr(first.controller, "rate_limit", None))),
            require_flags(require),
            *(f" --{flag} {' '.join(given)}" for flag, given in words.items() if given),
        ]
    )
