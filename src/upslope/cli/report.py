"""`upslope report`."""

from __future__ import annotations

from pathlib import Path

from upslope.cli.outcome import Outcome
from upslope.errors import require


def run(folders: list[str], out: str | None = None) -> Outcome:
    for module in ("matplotlib", "jinja2"):
        require(module, "a report", "report")
    from upslope.reports import page

    path = Path(out or Path(folders[0] if len(folders) == 1 else "", "report.html"))
    count = page.write(folders, path)
    return Outcome({"path": str(path), "runs": count}, f"Wrote {path} ({count} run{'s' * (count != 1)}).")
