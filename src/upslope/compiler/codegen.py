"""From LLVM IR to code that can be called, by way of a cache on disk.

The cache is keyed by the IR, which follows from the source and the types of the fields, and holds none of the data.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import hashlib
import os
import re
import tempfile
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock

from upslope.compiler import heap
from upslope.jit.linking import address_of

_MOST_FILES = 200


class MachineCode:
    """The code lasts as long as this does."""

    def __init__(self, text: str) -> None:
        _link(text)
        with global_compiler_lock:  # LLVM is not safe between threads, and the run's clock stops meanwhile
            path = _path(text)
            self.cached = (binary := _load(path)) is not None
            if binary is None:
                with event.trigger_event("upslope:compile"):
                    _save(path, binary := _compile(text))
            self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target())
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(binary))
            self._engine.finalize_object()
            self.reset, self.step = (self._engine.get_function_address(name) for name in ("reset", "step"))


def _processor() -> tuple[str, str, str]:
    """The triple, the processor and its features, as Numba is set to compile for them."""
    return heap.grow.targetctx.codegen().magic_tuple()  # type: ignore[attr-defined,no-any-return]


def _target() -> Any:
    triple, name, features = _processor()
    return llvm.Target.from_triple(triple).create_target_machine(
        name, features, opt=2, codemodel="jitdefault", jit=True
    )


def _compile(text: str) -> bytes:
    target, module = _target(), llvm.parse_assembly(text)
    module.triple, module.data_layout = _processor()[0], str(target.target_data)
    module.verify()
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    # Arrays here are short. Vectors would gain little, and take several times as long to compile.
    tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_interleaving = tuning.loop_unrolling = False
    builder = llvm.create_pass_builder(target, tuning)
    builder.getModulePassManager().run(module, builder)
    return target.emit_object(module)  # type: ignore[no-any-return]


def _link(text: str) -> None:
    _link_runtime()
    for name in set(re.findall(r"declare \w+ @(random_\w+)", text)):
        llvm.add_symbol(name, ctypes.cast(getattr(_distributions(), name), ctypes.c_void_p).value)


@functools.cache
def _distributions() -> ctypes.CDLL:
    return ctypes.CDLL(np.random._generator.__file__)


@functools.cache
def _link_runtime() -> None:
    for name, count in {"grow": 2, "reclaim": 5, "pairwise": 4}.items():
        kernel, signature = getattr(heap, name), (numba.int64,) * count
        kernel.compile(signature)
        llvm.add_symbol(f"upslope_{name}", address_of(kernel.overloads[signature]))
    twister = np.random.MT19937(0).ctypes
    for name, function in {"64": twister.next_uint64, "32": twister.next_uint32, "double": twister.next_double}.items():
        llvm.add_symbol(f"upslope_twister_{name}", ctypes.cast(function, ctypes.c_void_p).value)


def _path(text: str) -> Path | None:
    """Beside Numba's own cache, if that found somewhere to write."""
    folder = heap.grow._cache.cache_path  # type: ignore[attr-defined]
    key = hashlib.sha256(repr((_processor(), llvm.llvm_version_info, Path(__file__).read_bytes(), text)).encode())
    return Path(folder, f"class-{key.hexdigest()[:32]}.bin") if folder else None


def _load(path: Path | None) -> bytes | None:
    """A file is a checksum, then the code. One that is damaged counts as absent."""
    with contextlib.suppress(OSError):
        data = path.read_bytes() if path else b""
        if path and data[:32] == hashlib.sha256(path.name.encode() + data[32:]).digest():
            return data[32:]
    return None


def _save(path: Path | None, binary: bytes) -> None:
    if path is None:
        return
    with contextlib.suppress(OSError):  # a full disk costs the cache, not the run
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, prefix="class-", suffix=".part", delete=False) as file:
            file.write(hashlib.sha256(path.name.encode() + binary).digest() + binary)
        os.replace(file.name, path)
        for old in sorted(path.parent.glob("class-*"), key=os.path.getmtime)[:-_MOST_FILES]:
            old.unlink()
