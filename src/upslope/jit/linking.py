"""Optimising each function once.

Numba optimises each function and makes machine code of it, then does both again inside every caller. Here a helper
stops at LLVM's IR, and is optimised only inside its callers. A kernel is not copied into its callers: they call its
own machine code, by a name that is the same in every process.
"""

from __future__ import annotations

import copy
import functools
import gc
import hashlib
import importlib
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from llvmlite import binding as llvm
from numba.core import codegen, compiler

_exports: dict[str, Callable[[], None]] = {}  # for each name, what defines it in another process


class _KernelLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        """The passes over the whole module repeat these."""
        module.data_layout = self._codegen._data_layout


class _HelperLibrary(_KernelLibrary):
    codegen = SimpleNamespace(set_env=lambda name, env: None)  # with no machine code, there is no address to fill in

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0


class KernelPipeline(compiler.Compiler):  # type: ignore[misc]
    library: type = _KernelLibrary

    def compile_extra(self, function: Any) -> Any:
        self.state.library = self.library(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        collecting = gc.isenabled()
        gc.disable()  # which would take a tenth of the time, and find little
        try:
            return super().compile_extra(function)
        finally:
            if collecting:
                gc.enable()


class HelperPipeline(KernelPipeline):
    library = _HelperLibrary


def address_of(compiled: Any) -> int:
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


def export(module: str, name: str, args: tuple[Any, ...]) -> None:
    """Compile or load a kernel for these types, and have compiled code call it by its address."""
    dispatcher = getattr(importlib.import_module(module), name)
    dispatcher.compile(args)
    compiled, context = dispatcher.overloads[args], dispatcher.targetctx
    if not hasattr(compiled.library, "exported"):
        declared = compiled.library.exported = copy.copy(compiled.fndesc)
        declared.mangled_name = f"{module}.{name}.{hashlib.sha256(repr(args).encode()).hexdigest()[:16]}"
        llvm.add_symbol(declared.mangled_name, address_of(compiled))
        context.remove_user_function(compiled.entry_point)
        context.insert_user_function(compiled.entry_point, declared)
        _exports[declared.mangled_name] = functools.partial(export, module, name, args)


def imports(compiled: Any) -> list[Callable[[], None]]:
    """What must be called before its machine code is loaded."""
    return [_exports[each.name] for each in compiled.library._final_module.functions if each.name in _exports]
