"""The run folder, and the one process's right to write it."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from upslope.errors import RunError, UsageError
from upslope.interfaces import Metrics, State
from upslope.policy import file
from upslope.policy.policy import FILE_NAME, Policy
from upslope.records.tensorboard import Events
from upslope.settings.config_file import RUN_CONFIG

CONFIG, METRICS, POLICY, BEST = RUN_CONFIG, "metrics.jsonl", FILE_NAME, "best.safetensors"
CHECKPOINT = "checkpoint.safetensors"


def unused_name(algorithm: str, env: str) -> Path:
    stem = re.sub(r"[^\w.-]+", "-", Path(env).name if ".py:" in env else env)[:60]
    paths = (Path("runs", f"{algorithm}-{stem}-{n}") for n in itertools.count(1))
    return next(path for path in paths if not path.exists())


def check_unused(path: Path) -> None:
    if taken := [name for name in (CONFIG, METRICS, POLICY, BEST, CHECKPOINT) if (path / name).exists()]:
        raise UsageError(
            f"{path} already holds a run ({taken[0]}): choose another folder, or continue it with --resume"
        )


def read_metrics(path: Path) -> list[Metrics]:
    """The rows so far. The last line of a run that is going, or was killed, may be unfinished."""
    lines = (path / METRICS).read_bytes().split(b"\n") if (path / METRICS).exists() else [b""]
    rows = []
    for number, line in enumerate(lines, 1):
        try:
            rows += [dict(json.loads(line))] if line.strip() else []
        except (ValueError, TypeError):
            if number < len(lines):
                raise UsageError(f"line {number} of {path / METRICS} is damaged") from None
    return rows


class Folder:
    def __init__(self, path: Path, stack: contextlib.ExitStack) -> None:
        self.path, self._stack = path, stack
        self._lock: Any = None
        self._events: Events | None = None
        self._last_steps, self._last_row_at = -1.0, 0

    def claim(self) -> None:
        """The system drops the lock when its holder dies, however it dies."""
        if self._lock:
            return
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            self._lock = self._stack.enter_context(filelock.FileLock(self.path / ".lock", blocking=False))
        except filelock.Timeout:
            raise UsageError(f"another process is training in {self.path}") from None
        except OSError as error:
            raise UsageError(f"cannot keep a run in {self.path}: {error.strerror}") from error

    def begin(self, config: str | None, rows: list[Metrics]) -> None:
        """Start writing, after `rows`. Later rows are from beyond the checkpoint, and will come again."""
        with self._writing():
            for leftover in self.path.glob(".*.partial"):
                leftover.unlink()
            if config is not None:
                file.write_atomically(self.path / CONFIG, config.encode())
            file.write_atomically(self.path / METRICS, b"".join(map(_line, rows)))
            self._metrics = self._stack.enter_context((self.path / METRICS).open("r+b", buffering=0))
            end = self._metrics.seek(0, os.SEEK_END)
        if rows:
            self._last_steps, self._last_row_at = rows[-1]["steps"], end - len(_line(rows[-1]))

    def add_events(self, tags: dict[str, str], rows: list[Metrics]) -> None:
        self._events = self._stack.enter_context(contextlib.closing(Events(self.path, tags)))
        for row in rows:
            self._events.log(row)

    def log(self, row: Metrics) -> None:
        """Append a row, or rewrite the last if this one is for the same step."""
        with self._writing():
            if row["steps"] == self._last_steps:
                self._metrics.truncate(self._metrics.seek(self._last_row_at))
            self._last_steps, self._last_row_at = row["steps"], self._metrics.tell()
            line = _line(row)
            while line:
                line = line[self._metrics.write(line) :]
        if self._events:
            self._events.log(row)

    def save(self, policy: Policy, name: str) -> None:
        with self._writing():
            policy.save(self.path / name)

    def checkpoint(self, state: State, format: int = 1) -> None:
        with self._writing():
            os.fsync(self._metrics.fileno())  # the checkpoint counts on these rows
            file.write_state(self.path / CHECKPOINT, "checkpoint", state, format)

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise RunError(f"cannot write in {self.path}: {error.strerror}. Its earlier files are whole.") from error


def _line(row: Metrics) -> bytes:
    return json.dumps(row).encode() + b"\n"
