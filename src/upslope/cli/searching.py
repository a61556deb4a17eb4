"""The folder that `upslope tune` works in, and what it suggests afterwards."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

from upslope.cli.new_folder import RUNS, new_folder
from upslope.cli.quoting import quote
from upslope.search.plan import Plan
from upslope.search.results import JOURNAL
from upslope.search.study import Study, execute, is_unfinished
from upslope.settings.search import BEST_CONFIG


def search(algorithm: str, env: str, flags: dict[str, Any]) -> Study:
    """With no --out, the same command must still find the search that it left unfinished."""
    plan = Plan(env, algorithm, flags)
    if plan.preset.options.out is not None:
        return execute(plan, Path(plan.preset.options.out), progress=True)
    for journal in sorted(RUNS.glob(f"tune-{algorithm}-*/{JOURNAL}")):
        if is_unfinished(plan, journal.parent):
            return execute(plan, journal.parent, progress=True)
    with new_folder(f"tune-{algorithm}", env) as out:
        return execute(plan, out, progress=True)


def next_commands(study: Study, env: str, word: Callable[[str], str]) -> list[str]:
    assert study.out
    out, config = word(str(study.out)), word(str(study.out / BEST_CONFIG))
    if study.stop_reason != "finished":
        return [f"report {out}"]
    return [f"eval {out}", f"report {out}", f"train {study.settings.name} {quote(env)} --config {config}"]
