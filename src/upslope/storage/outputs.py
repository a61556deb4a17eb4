"""Claiming the name of an output file, so that upslope replaces only what it wrote itself."""

from __future__ import annotations

import contextlib
import functools
import mmap
import re
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

from upslope.errors import UsageError
from upslope.storage.container import write_atomically

C_MARK = "A policy exported by upslope."
ONNX_PRODUCER = "upslope"
VIDEO_MARK = "A video recorded by upslope."
# An output that people may edit holds this once. `write` fills in its digits.
CHECKSUM = "upslope-crc-00000000"

_CHECKSUM = re.compile(rb"upslope-crc-[0-9a-f]{8}")
_RUN_RESULT = re.compile(r"(policy|best)(-\d+\+*|\.new)?\.safetensors", re.I)
_RUN_LOGS = ("metrics.jsonl", "search.jsonl", "best.toml")


def _holds(mark: bytes, within: int | None, path: Path) -> bool:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.find(mark, 0, within or len(content)) >= 0


def _is_container(kind: str, path: Path) -> bool:
    """The metadata is JSON inside JSON."""
    with path.open("rb") as file:
        size = int.from_bytes(file.read(8), "little")
    return _holds(b'"upslope":"{', 8 + size, path) and _holds(f'\\"kind\\": \\"{kind}\\"'.encode(), 8 + size, path)


def _checksum(blank: bytes) -> bytes:
    """Git may change a file's line endings, which is no edit."""
    return b"upslope-crc-%08x" % zlib.crc32(blank.replace(b"\r", b""))


def _is_unchanged(path: Path) -> bool | None:
    """None if it has no checksum."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        if (span := next((found.span() for found in _CHECKSUM.finditer(content)), None)) is None:
            return None
        start, end = span
        return content[start:end] == _checksum(content[:start] + CHECKSUM.encode() + content[end:])


def _is_recording(path: Path) -> bool:
    """Anyone's table may have the same columns, so only its checksum tells."""
    if path.suffix.lower() == ".html":
        return _holds(b"<header>upslope recording, ", None, path)
    return _is_unchanged(path) is not None


def _is_c(path: Path) -> bool:
    return _holds(C_MARK.encode(), 200, path) and _is_unchanged(path) is not None


# Each kind of output, and how to tell one.
_KINDS: dict[str, Callable[[Path], bool]] = {
    "policy": functools.partial(_is_container, "policy"),
    "saved ESAgent": functools.partial(_is_container, "saved ESAgent"),
    "block": functools.partial(_is_container, "block"),
    "sample of observations": functools.partial(_is_container, "sample of observations"),
    "record of an environment": functools.partial(_holds, b'"training": {\n  "name": ', 100),
    "C export": _is_c,
    "FMU export": lambda path: _holds(f"{C_MARK} upslope-crc-".encode(), None, path) and _holds(b"PK", 2, path),
    "ONNX export": functools.partial(_holds, b"\x12\x07" + ONNX_PRODUCER.encode(), 16),  # the field producer_name
    "recording": _is_recording,
    "report": functools.partial(_holds, b"<header>upslope report on ", None),
    "stress test": functools.partial(_holds, b"<header>upslope stress test, ", None),
    "video": functools.partial(_holds, VIDEO_MARK.encode(), None),
}


def is_ours(path: Path, kind: str) -> bool:
    return path.is_file() and path.stat().st_size > 0 and _KINDS[kind](path)


def claim(path: Path, kind: str) -> None:
    """Refuse `path`, unless it is free or holds an unchanged output of this kind. Call this before making one."""
    with writing(path):
        if not path.parent.is_dir():
            raise UsageError(f"there is no folder {path.parent} for the {kind}")
        if not path.exists() or (path.is_file() and not path.stat().st_size):
            return
        if not is_ours(path, kind):
            problem = f"is there already, and is no {kind} that upslope wrote and can tell to be unchanged"
        elif _is_unchanged(path) is False:
            problem = f"has been changed since upslope wrote that {kind}"
        elif _RUN_RESULT.fullmatch(path.name) and any(path.with_name(name).exists() for name in _RUN_LOGS):
            raise UsageError(f"{path} is the result of the run in that folder: choose another name")
        else:
            return
        raise UsageError(f"{path} {problem}: choose another name, or delete it")


def as_page(html: str) -> bytes:
    """With a place for its checksum."""
    return f"{html}<!-- {CHECKSUM} -->\n".encode(errors="replace")


def write(path: Path, kind: str, data: bytes) -> None:
    claim(path, kind)
    data = data.replace(CHECKSUM.encode(), _checksum(data), 1)
    with writing(path):
        write_atomically(path, data)


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from error
