"""Policy and checkpoint files: safetensors with versioned JSON metadata. Reading one runs no code."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import sys
import time
import traceback
import uuid
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from upslope.errors import UsageError
from upslope.interfaces import Array, State
from upslope.spaces.description import measure
from upslope.spaces.entities import MOST_FEATURES
from upslope.storage.migrations import FORMAT, migrate_policy, migrate_state

PARTIAL = f".{'[0-9a-f]' * 32}.partial"  # matches what a crash in `write_atomically` leaves
_TENSOR, _SEAL = "$tensor", "metadata_crc32"
_REPLACE_WAITS = (0.01, 0.03, 0.1, 0.3, 1.0)  # seconds
SB3_LINES = """If you trust it, convert it in Python (with A2C for PPO if it is one):
  import stable_baselines3, upslope
  upslope.from_sb3(stable_baselines3.PPO.load({!r})).save("policy.safetensors")"""

_MALFORMED = (
    safetensors.SafetensorError,
    ArithmeticError,
    AssertionError,
    AttributeError,
    LookupError,
    RecursionError,
    TypeError,
    ValueError,
)
_OUR_CODE = ("upslope", "gymnasium.spaces", "numba", "numpy", "safetensors", *sys.stdlib_module_names)


def write_atomically(path: Path, data: bytes) -> None:
    """After a crash or a full disk, `path` holds either its old content or `data`."""
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        replace(partial, path)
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


def replace(new: Path, path: Path) -> None:
    """Windows refuses while another program has either file open, as a reader or a virus scanner briefly does."""
    for seconds in _REPLACE_WAITS:
        with contextlib.suppress(PermissionError):
            return os.replace(new, path)
        time.sleep(seconds)
    return os.replace(new, path)


def _checksum(tensors: dict[str, Array]) -> int:
    crc = 0
    for name in sorted(tensors):
        crc = zlib.crc32(tensors[name].tobytes(), crc)
    return crc


def _seal(tensors: dict[str, Array], header: dict[str, Any]) -> int:
    """A checksum of all that gives the tensors' bytes their meaning."""
    layout = {name: [tensor.dtype.name, tensor.shape] for name, tensor in tensors.items()}
    rest = {key: value for key, value in header.items() if key != _SEAL}
    return zlib.crc32(json.dumps([rest, layout], sort_keys=True).encode())


def write(path: Path, kind: str, tensors: dict[str, Array], metadata: dict[str, Any]) -> None:
    tensors = {name: np.array(array, order="C", copy=None) for name, array in tensors.items()}
    header = json.loads(json.dumps({"format": FORMAT, "kind": kind, "crc32": _checksum(tensors), **metadata}))
    header[_SEAL] = _seal(tensors, header)
    write_atomically(path, safetensors.numpy.save(tensors, {"upslope": json.dumps(header)}))


@contextlib.contextmanager
def blaming(what: str, advice: str = "") -> Iterator[None]:
    """Report a failure to make sense of stored values as `what`. One in a user's model or environment is theirs."""
    try:
        yield
    except UsageError:
        raise
    except _MALFORMED as error:
        modules = [f"{frame.f_globals.get('__name__')}." for frame, _ in traceback.walk_tb(error.__traceback__)]
        ours = tuple(f"{name}." for name in _OUR_CODE)
        if error.__cause__ or not all(module.startswith(ours) for module in modules):  # a worker's has a cause
            raise
        reason = f"it lacks {error}" if isinstance(error, KeyError) else " ".join(str(error).split())
        raise UsageError(f"{what}: {reason or type(error).__name__:.300}{advice}") from error


@contextlib.contextmanager
def reading(path: Path, kind: str, advice: str = "") -> Iterator[tuple[dict[str, Array], dict[str, Any]]]:
    """A file's tensors and metadata. Whatever the caller then finds malformed is reported as damage."""
    if not path.is_file():
        raise UsageError(f"there is no {kind} file at {path}")
    with blaming(f"{path} is damaged, or is not an upslope {kind}", advice):
        try:
            _refuse_foreign(path, kind)
            tensors, metadata = _read(path, kind)
        except OSError as error:
            raise UsageError(f"cannot read {path}: {error}") from error
        except MemoryError as error:
            raise UsageError(f"{path} does not fit in memory") from error
        if kind == "policy":
            migrate_policy(metadata["format"], tensors, metadata)
            check_policy(tensors, metadata)
        yield tensors, metadata


def _refuse_foreign(path: Path, kind: str) -> None:
    """Name another program's format. Only the list of an archive's members is read."""
    with path.open("rb") as file:
        start = file.read(9)
    names: list[str] = []
    if start.endswith(b"{"):  # safetensors, whatever the length before it looks like
        return
    if start.startswith(b"PK"):
        with contextlib.suppress(zipfile.BadZipFile, NotImplementedError), zipfile.ZipFile(path) as archive:
            names = [name.rpartition("/")[2] for name in archive.namelist()]
    if "_stable_baselines3_version" in names or {"data", "policy.pth"} <= set(names):
        raise UsageError(
            f"{path} is a Stable-Baselines3 model, which only Stable-Baselines3 can open, since it holds pickles. "
            + SB3_LINES.format(str(path))
        )
    if "data.pkl" in names or start.startswith((b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")):
        raise UsageError(f"{path} is a PyTorch file or a pickle, not an upslope {kind}; opening it could run code")
    if names:
        raise UsageError(f"{path} is a zip archive, not an upslope {kind}: if it holds one, unpack it first")
    if start.startswith(b"version h"):
        raise UsageError(f"{path} is a Git LFS pointer: fetch the {kind} with git lfs pull")
    if path.suffix.lower() == ".onnx":
        raise UsageError(f"{path} is an ONNX graph, which onnxruntime runs: name the {kind} that it was exported from")


def _read(path: Path, kind: str) -> tuple[dict[str, Array], dict[str, Any]]:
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
    if _SEAL in metadata and metadata[_SEAL] != _seal(tensors, metadata):  # format 1 may have none
        raise ValueError("its metadata does not match its checksum, so it was changed after it was saved")
    return tensors, metadata


def check_policy(tensors: dict[str, Array], description: dict[str, Any]) -> None:
    """Hold a description to the tensors that came with it, before anything of the sizes that it names is built."""
    _, features = measure(description["observation_space"])
    parts, outputs = measure(description["action_space"])
    network = description["network"]
    frames, recurrent = network["frame_stack"], network["recurrent"]
    looks_at_action = network["observe_action"]
    if not (all(type(n) is int and n > 0 for n in (frames, recurrent or 1)) and type(looks_at_action) is bool):
        raise ValueError("its memory is malformed")
    features = frames * (features + outputs * looks_at_action)
    if "entities" in network:  # whose tensors do not grow with the rows
        if features > MOST_FEATURES or outputs > features + sum(tensor.size for tensor in tensors.values()):
            raise ValueError("its spaces do not match its tensors")
        features, outputs = tensors["obs_norm"].shape[1], 1
    if tensors["obs_norm"].shape[1] != features or tensors["action_mapping"].shape[1] != parts:
        raise ValueError("its spaces do not match its tensors")
    kind, stored = network["type"], sum(tensor.size for tensor in tensors.values())
    widths = [features, *network["hidden"], outputs] if kind == "mlp" else [1, outputs] if kind == "cnn" else []
    for tower in (widths, [features, *network["critic_hidden"], 1] if "critic_hidden" in network else []):
        if not all(type(width) is int and width > 0 for width in tower):
            raise ValueError(f"no network has the widths {tower}")
        if sum(n_in * n_out for n_in, n_out in itertools.pairwise(tower)) + 3 * (recurrent or 0) ** 2 > stored:
            raise ValueError("its network is larger than its tensors")
    if kind == "mlp" and network["critic"] != ("critic.0.weight" in tensors):
        raise ValueError("its critic does not match its tensors")
    if kind != "custom" and bool(recurrent) != any(".gru." in name for name in tensors):
        raise ValueError("its GRU does not match its tensors")
    if kind == "mlp" and f"actor.{len(widths) - 1}.weight" in tensors:
        raise ValueError("its network has fewer layers than its tensors")
    origin = description["origin"]
    none = type(None)
    kinds = {"needed_again": (list,), "preprocessing": (list, none), "steps": (int,), "last_steps": (int, none)}
    if any(type(origin[name]) not in allowed for name, allowed in kinds.items()):
        raise ValueError("its origin is malformed")
    if not all(isinstance(name, str) for name in (*origin["needed_again"], *(origin["preprocessing"] or ()))):
        raise ValueError("its origin is malformed")


def fill(targets: dict[str, Array], tensors: dict[str, Array]) -> None:
    """Copy stored tensors into live arrays of the same names and shapes."""
    for name, target in targets.items():
        if tensors[name].shape != target.shape:
            raise ValueError(f"{name} has shape {tensors[name].shape}, not {target.shape}")
        target[...] = tensors[name]


def write_state(path: Path, kind: str, state: State) -> None:
    """Write nested dicts and lists of arrays and JSON values."""
    tensors: dict[str, Array] = {}
    skeleton = _set_aside(state, "", tensors)
    write(path, kind, tensors, {"state": skeleton})


# These two are no closures: one that calls itself is a cycle, which would keep the tensors until a full collection.
def _set_aside(value: Any, name: str, tensors: dict[str, Array]) -> Any:
    if isinstance(value, np.ndarray):
        tensors[name] = value
        return {_TENSOR: name}
    if isinstance(value, dict):
        return {key: _set_aside(part, f"{name}/{key}", tensors) for key, part in value.items()}
    if isinstance(value, list):
        return [_set_aside(part, f"{name}/{i}", tensors) for i, part in enumerate(value)]
    return value


def _put_back(value: Any, name: str, tensors: dict[str, Array]) -> Any:
    if value == {_TENSOR: name}:
        return tensors[name]
    if isinstance(value, dict):
        return {key: _put_back(part, f"{name}/{key}", tensors) for key, part in value.items()}
    if isinstance(value, list):
        return [_put_back(part, f"{name}/{i}", tensors) for i, part in enumerate(value)]
    return value


@contextlib.contextmanager
def reading_state(path: Path, kind: str, advice: str = "") -> Iterator[State]:
    with reading(path, kind, advice) as (tensors, metadata):
        state = _put_back({**metadata["state"]}, "", tensors)
        migrate_state(metadata["format"], kind, state)
        yield state
