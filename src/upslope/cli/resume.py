"""`upslope resume`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from upslope.cli.outcome import Outcome, conclude
from upslope.training import launch
from upslope.training.resume import resume_request


def run(out: str, **flags: Any) -> Outcome:
    return conclude(launch.execute(resume_request(Path(out), None, flags), progress=True))
