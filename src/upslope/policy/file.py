"""Policy and checkpoint files: safetensors with versioned JSON metadata. Reading one runs no code."""

from __future__ import annotations

import contextlib
import json
import os
import uuid
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from upslope.errors import UsageError
from upslope.interfaces import Array, State

FORMAT = 2  # the newest that is read; a file is written in the oldest that describes it
_TENSOR = "$tensor"


def write_atomically(path: Path, data: bytes) -> None:
    """After a crash or a full disk, `path` holds either its old content or `data`."""
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        error.filename = str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)
    if os.name == "posix":  # the rename is on disk only once its folder is
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _checksum(tensors: dict[str, Array]) -> int:
    crc = 0
    for name in sorted(tensors):
        crc = zlib.crc32(tensors[name].tobytes(), crc)
    return crc


def write(path: Path, kind: str, tensors: dict[str, Array], metadata: dict[str, Any], format: int = 1) -> None:
    tensors = {name: np.array(array, order="C", copy=None) for name, array in tensors.items()}
    header = {"format": format, "kind": kind, "crc32": _checksum(tensors), **metadata}
    write_atomically(path, safetensors.numpy.save(tensors, {"upslope": json.dumps(header)}))


@contextlib.contextmanager
def reading(path: Path, kind: str) -> Iterator[tuple[dict[str, Array], dict[str, Any]]]:
    """A file's tensors and metadata. Whatever the caller then finds malformed is reported as damage."""
    if not path.is_file():
        raise UsageError(f"there is no {kind} file at {path}")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            text = (file.metadata() or {}).get("upslope")
            if text is None:
                raise UsageError(f"{path} is a safetensors file, but upslope did not write it")
            metadata = json.loads(text)
            if metadata["format"] > FORMAT:
                raise UsageError(
                    f"{path} has format {metadata['format']}, and this upslope reads up to {FORMAT}: upgrade it"
                )
            if metadata["kind"] != kind:
                raise UsageError(f"{path} holds a {metadata['kind']}, not a {kind}")
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
        if _checksum(tensors) != metadata["crc32"]:
            raise ValueError("its checksum does not match")
        yield tensors, metadata
    except UsageError:
        raise
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error}") from error
    except (
        safetensors.SafetensorError,
        ValueError,
        TypeError,
        LookupError,
        AssertionError,
        MemoryError,
    ) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise UsageError(f"{path} is damaged, or is not an upslope {kind}: {reason}") from error


def fill(targets: dict[str, Array], tensors: dict[str, Array]) -> None:
    """Copy stored tensors into live arrays of the same names and shapes."""
    for name, target in targets.items():
        if tensors[name].shape != target.shape:
            raise ValueError(f"{name} has shape {tensors[name].shape}, not {target.shape}")
        target[...] = tensors[name]


def write_state(path: Path, kind: str, state: State, format: int = 1) -> None:
    """Write nested dicts and lists of arrays and JSON values."""
    tensors: dict[str, Array] = {}

    def set_aside(value: Any, name: str) -> Any:
        if isinstance(value, np.ndarray):
            tensors[name] = value
            return {_TENSOR: name}
        if isinstance(value, dict):
            return {key: set_aside(part, f"{name}/{key}") for key, part in value.items()}
        return [set_aside(part, f"{name}/{i}") for i, part in enumerate(value)] if isinstance(value, list) else value

    skeleton = set_aside(state, "")
    write(path, kind, tensors, {"state": skeleton}, format)


@contextlib.contextmanager
def reading_state(path: Path, kind: str) -> Iterator[State]:
    with reading(path, kind) as (tensors, metadata):

        def put_back(value: Any) -> Any:
            if isinstance(value, dict):
                return tensors[value[_TENSOR]] if _TENSOR in value else {k: put_back(v) for k, v in value.items()}
            return list(map(put_back, value)) if isinstance(value, list) else value

        yield put_back(metadata["state"])
