"""Compiling helpers only as far as their callers need.

Numba optimises each function and makes machine code of it, then does both again inside every caller. Nothing calls a
helper's own machine code, so here it stops at LLVM's IR.
"""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

from numba.core import codegen, compiler


class _Library(codegen.JITCodeLibrary):  # type: ignore[misc]
    codegen = SimpleNamespace(set_env=lambda name, env: None)  # with no machine code, there is no address to fill in

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0


class LinkedOnly(compiler.Compiler):  # type: ignore[misc]
    """The pipeline for a function that only compiled code calls."""

    def compile_extra(self, function: Any) -> Any:
        self.state.library = _Library(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


def address_of(compiled: Any) -> int:
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))
