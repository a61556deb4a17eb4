"""The run folder, and the one process's right to write it."""

from __future__ import annotations

import contextlib
import itertools
import json
import logging
import os
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Protocol

import filelock

from upslope.errors import RunError, UsageError
from upslope.interfaces import Metrics, State
from upslope.quoting import quote_path
from upslope.settings.config_file import RUN_CONFIG, read_toml
from upslope.storage import container, migrations, outputs
from upslope.storage.validation import check_row

log = logging.getLogger("upslope")

CONFIG, METRICS, POLICY, BEST = RUN_CONFIG, "metrics.jsonl", "policy.safetensors", "best.safetensors"
CHECKPOINT = "checkpoint.safetensors"
BLOCKS = "checkpoint-blocks"  # a folder of the checkpoint's parts that never change, such as a replay buffer's
ENVIRONMENT = "environment.json"
JOURNAL = "search.jsonl"
OBSERVATIONS = "eval-observations.safetensors"
NAMES = (CONFIG, METRICS, POLICY, BEST, CHECKPOINT)


def check_unused(path: Path) -> None:
    if os.path.lexists(path / JOURNAL):
        raise UsageError(f"{path} already holds a search. Choose another folder.")
    if taken := [name for name in NAMES if os.path.lexists(path / name)]:
        if taken[0] == CONFIG and len(taken) > 1:
            advice = "Choose another folder, or continue it with --resume."
        else:
            advice = f"It is not whole, so it cannot be resumed. {way_on(path)}"
        raise UsageError(f"{path} already holds a run ({taken[0]}). {advice}")
    if path.is_dir():
        outputs.claim(path / ENVIRONMENT, "record of an environment")


def way_on(path: Path) -> str:
    """What can still be done when a folder cannot be resumed."""
    policy = next((path / name for name in (POLICY, BEST) if (path / name).is_file()), None)
    if policy is None:
        return "To start again, train with another --out."
    return f"To go on from its policy, train with --init {quote_path(str(policy))} and another --out."


def block_path(path: Path, name: str) -> Path:
    if not name.replace("-", "").isalnum():
        raise ValueError(f"no block is named {name!r}")
    return path / BLOCKS / f"{name}.safetensors"


def read_config(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The keys of a config file, whether a user or any release of upslope wrote it."""
    table = read_toml(path)
    migrations.migrate_config(table, os.fspath(path))
    return table


def network_type(path: str | os.PathLike[str]) -> str:
    """That of a policy file, or of a folder's policy."""
    with container.reading(Path(path, POLICY) if Path(path).is_dir() else Path(path), "policy") as (_, description):
        return str(description["network"]["type"])


def read_metrics(path: Path) -> list[Metrics]:
    """The rows so far. The last line of a run that is going, or was killed, may be unfinished."""
    try:
        lines = (path / METRICS).read_bytes().split(b"\n") if (path / METRICS).exists() else [b""]
    except OSError as error:
        raise UsageError(f"cannot read {path / METRICS}: {error.strerror}") from error
    rows = []
    for number, line in enumerate(lines, 1):
        try:
            rows += [_row(line)] if line.strip() else []
        except (ValueError, TypeError, LookupError, RecursionError):
            if number < len(lines):
                raise UsageError(f"line {number} of {path / METRICS} is damaged: mend it or delete it") from None
    return rows


def _row(line: bytes) -> Metrics:
    row: Metrics = {**json.loads(line)}
    check_row(row)
    return row


class Saveable(Protocol):
    def save(self, path: Path, cut_short: bool) -> None: ...


class RunFolder:
    def __init__(self, path: Path, stack: contextlib.ExitStack) -> None:
        self.path, self._stack = path, stack
        self._lock: Any = None
        self._metrics: Any = None
        self._last_steps, self._last_row_at = -1.0, 0
        self.blocks: dict[str, str] = {}  # each block of the checkpoint that is in place, and its stamp
        self._held: set[str] = set()  # the files that another program kept from being replaced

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
        self.resumed = (self.path / CONFIG).exists()
        with self.writing():
            for leftover in self.path.glob(container.PARTIAL):
                leftover.unlink()
            if config is not None:
                container.write_atomically(self.path / CONFIG, config.encode())
            if self._metrics:  # as when a run goes back to Python. Windows will not replace a file that is open.
                self._metrics.close()
            container.write_atomically(self.path / METRICS, b"".join(map(_line, rows)))
            self._metrics = self._stack.enter_context((self.path / METRICS).open("r+b", buffering=0))
            end = self._metrics.seek(0, os.SEEK_END)
        if rows:
            self._last_steps, self._last_row_at = rows[-1]["steps"], end - len(_line(rows[-1]))

    def log(self, row: Metrics) -> None:
        """Append a row, or rewrite the last if this one is for the same step."""
        with self.writing():
            if row["steps"] == self._last_steps:
                self._metrics.truncate(self._metrics.seek(self._last_row_at))
            self._last_steps, self._last_row_at = row["steps"], self._metrics.tell()
            line = _line(row)
            while line:
                line = line[self._metrics.write(line) :]

    def save(self, policy: Saveable, name: str, cut_short: bool = False) -> None:
        self._replace(name, lambda path: policy.save(path, cut_short))

    def write(self, name: str, data: bytes) -> None:
        with self.writing():
            container.write_atomically(self.path / name, data)

    def keep(self, name: str, steps: int) -> Path:
        """Copy a file to a name that nothing will overwrite."""
        source = self.path / name
        with self.writing():
            data, stems = source.read_bytes(), (f"{source.stem}-{steps}{'+' * n}" for n in itertools.count())
            kept = next(new for new in map(source.with_stem, stems) if not new.exists() or new.read_bytes() == data)
            container.write_atomically(kept, data)
        return kept

    def checkpoint(self, state: State) -> bool:
        """Says whether it is in place. The algorithm's `blocks` are functions, called only for those that are new."""
        with self.writing():
            os.fsync(self._metrics.fileno())  # the checkpoint counts on these rows
            if (blocks := state["algorithm"].get("blocks")) is not None:
                self.blocks = {name: self.blocks.get(name) or self._add(name, blocks[name]()) for name in blocks}
                state = state | {"algorithm": state["algorithm"] | {"blocks": self.blocks}}
        placed = self._replace(CHECKPOINT, lambda path: container.write_state(path, "checkpoint", state))
        if placed and blocks is not None:
            self._drop_spent_blocks()
        return placed

    def _drop_spent_blocks(self) -> None:
        folder, needed = self.path / BLOCKS, {block_path(self.path, name) for name in self.blocks}
        with contextlib.suppress(OSError):  # the next checkpoint tries again
            blocks = {path for path in folder.glob("*-*.safetensors") if path.stem.rpartition("-")[2].isdecimal()}
            for spent in [
                *folder.glob(container.PARTIAL),
                *(x for x in blocks - needed if outputs.is_ours(x, "block")),
            ]:
                spent.unlink()

    def _add(self, name: str, block: State) -> str:
        """Write a block, and give the stamp that tells it from another run's."""
        (self.path / BLOCKS).mkdir(exist_ok=True)
        stamp = uuid.uuid4().hex
        container.write_state(block_path(self.path, name), "block", {"stamp": stamp, "block": block})
        return stamp

    def _replace(self, name: str, write: Callable[[Path], None]) -> bool:
        """Windows will not replace a file that another program keeps open. That must not end the run."""
        path = self.path / name
        spare = path.with_stem(f"{path.stem}.new")
        with self.writing():
            try:
                write(path)
            except PermissionError:
                write(spare)
                if name not in self._held:
                    log.warning("Another program has %s open. Until it lets go, the latest is in %s.", path, spare)
                self._held.add(name)
                return False
        if name in self._held:
            self._held.remove(name)
            with contextlib.suppress(OSError):
                spare.unlink()
        return True

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            where = error.filename or f"in {self.path}"
            raise RunError(f"cannot write {where}: {error.strerror}. The run's earlier files are whole.") from error


def _line(row: Metrics) -> bytes:
    return json.dumps(row).encode() + b"\n"
