"""Claiming the name of an output file, so that upslope replaces only what it wrote itself."""

from __future__ import annotations

import contextlib
import csv
import functools
import mmap
import re
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path

from upslope.errors import UsageError
from upslope.storage.container import write_atomically

C_MARK = "A policy exported by upslope."
ONNX_PRODUCER = "upslope"
VIDEO_MARK = "A video recorded by upslope."

_RECORDED = {"controller", "episode", "step", "reward", "terminated", "truncated"}
_RECORDED_TOO = re.compile(r"(observation|action|action_mask|info)(\..*)?", re.DOTALL)


def _holds(mark: bytes, within: int | None, path: Path) -> bool:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.find(mark, 0, within or len(content)) >= 0


def _is_container(kind: str, path: Path) -> bool:
    """The metadata is JSON inside JSON."""
    with path.open("rb") as file:
        size = int.from_bytes(file.read(8), "little")
    return _holds(b'"upslope":"{', 8 + size, path) and _holds(f'\\"kind\\": \\"{kind}\\"'.encode(), 8 + size, path)


def _is_recording(path: Path) -> bool:
    """A table with a column that upslope never writes has been added to, and is now the user's."""
    if path.suffix.lower() == ".html":
        return _holds(b"<header>upslope recording, ", None, path)
    try:
        if path.suffix.lower() == ".npz":
            with zipfile.ZipFile(path) as archive:
                names = [name.removesuffix(".npy") for name in archive.namelist()]
        else:
            with path.open(encoding="utf-8-sig", newline="") as file:
                names = next(csv.reader(file), [])
    except (zipfile.BadZipFile, ValueError, csv.Error):
        return False
    ours = names[:3] == ["controller", "episode", "step"] and {*names} >= _RECORDED
    return ours and all(name in _RECORDED or _RECORDED_TOO.fullmatch(name) for name in names)


# Each kind of output, and how to tell one that any release wrote.
_KINDS: dict[str, Callable[[Path], bool]] = {
    "policy": functools.partial(_is_container, "policy"),
    "saved ESAgent": functools.partial(_is_container, "saved ESAgent"),
    "block": functools.partial(_is_container, "block"),
    "record of an environment": functools.partial(_holds, b'"training": {\n  "name": ', 100),
    "C export": functools.partial(_holds, C_MARK.encode(), 200),
    "ONNX export": functools.partial(_holds, b"\x12\x07" + ONNX_PRODUCER.encode(), 16),  # the field producer_name
    "recording": _is_recording,
    "report": functools.partial(_holds, b"<header>upslope report on ", None),
    "video": functools.partial(_holds, VIDEO_MARK.encode(), None),
}


def is_ours(path: Path, kind: str) -> bool:
    return path.is_file() and path.stat().st_size > 0 and _KINDS[kind](path)


def claim(path: Path, kind: str) -> None:
    """Refuse `path`, unless it is free or holds an output of this kind. Call this before the work that makes one."""
    with writing(path):
        if not path.parent.is_dir():
            raise UsageError(f"there is no folder {path.parent} for the {kind}")
        if path.exists() and not (is_ours(path, kind) or (path.is_file() and not path.stat().st_size)):
            raise UsageError(f"{path} is there already, and is no {kind} that upslope wrote: choose another name")


def write(path: Path, kind: str, data: bytes) -> None:
    claim(path, kind)
    with writing(path):
        write_atomically(path, data)


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from error
