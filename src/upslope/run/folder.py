"""The run folder."""

from __future__ import annotations

import itertools
import json
import re
from pathlib import Path

from upslope.errors import UsageError
from upslope.interfaces import Metrics
from upslope.policy.policy import FILE_NAME

CONFIG, METRICS, POLICY, BEST = "config.toml", "metrics.jsonl", FILE_NAME, "best.safetensors"
_FILES = (CONFIG, METRICS, POLICY, BEST)


def unused_name(algorithm: str, env: str) -> Path:
    stem = re.sub(r"[^\w.-]+", "-", Path(env).name if ".py:" in env else env)[:60]
    paths = (Path("runs", f"{algorithm}-{stem}-{n}") for n in itertools.count(1))
    return next(path for path in paths if not path.exists())


def check_unused(path: Path) -> None:
    if taken := [name for name in _FILES if (path / name).exists()]:
        raise UsageError(f"{path} already holds a run ({taken[0]}); choose another folder")


class Folder:
    def __init__(self, path: Path, config: str) -> None:
        self.path = path
        check_unused(path)
        try:
            path.mkdir(parents=True, exist_ok=True)
            with (path / CONFIG).open("x", encoding="utf-8") as file:  # only one of two racing runs gets it
                file.write(config)
            self._metrics = (path / METRICS).open("wb")
        except OSError as error:
            raise UsageError(f"cannot start a run in {path}: {error.strerror}") from error
        self._last_steps, self._last_row_at = -1.0, 0

    def log(self, row: Metrics) -> None:
        """Append a row, or rewrite the last if this one is for the same step."""
        if row["steps"] == self._last_steps:
            self._metrics.seek(self._last_row_at)
            self._metrics.truncate()
        self._last_steps, self._last_row_at = row["steps"], self._metrics.tell()
        self._metrics.write(json.dumps(row).encode() + b"\n")
        self._metrics.flush()

    def close(self) -> None:
        self._metrics.close()
