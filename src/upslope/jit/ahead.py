"""Compiling on a second core. When a kernel is not in the cache, another process starts on those that come later."""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
import threading

from upslope.jit import threads

# It ends with this process, however that ends, since its stdin then closes.
_PROGRAM = """
import os, runpy, sys, threading
threading.Thread(target=lambda: (os.read(0, 1), os._exit(0)), daemon=True).start()
sys.path.append(sys.argv.pop(1))
runpy.run_module(sys.argv.pop(1), run_name="__main__")
"""
_plans: dict[tuple[str, ...], bool] = {}  # whether each has begun
_missed = False


def plan(module: str, *arguments: str) -> None:
    """Running `module` compiles kernels that this process will need."""
    _plans.setdefault((module, *arguments), False)
    if _missed:
        missed()


def missed() -> None:
    """A kernel has to be compiled, so the others will too."""
    global _missed
    _missed = True
    for command in [command for command, begun in _plans.items() if not begun]:
        _plans[command] = True
        if threads.count() > 1 and not getattr(sys, "frozen", False):
            _start(command)


def _start(command: tuple[str, ...]) -> None:
    """The user's folder is left off its path, where a file could stand in for a module."""
    package_root = os.path.dirname(sys.modules["upslope"].__path__[0])
    with contextlib.suppress(OSError, RuntimeError):  # no thread starts once the main one has returned
        process = subprocess.Popen(
            [sys.executable, "-P", "-c", _PROGRAM, package_root, *command],
            env=os.environ | {"NUMBA_NUM_THREADS": "1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        threading.Thread(target=_reap, args=[process], name="upslope-ahead", daemon=True).start()


def _reap(process: subprocess.Popen[bytes]) -> None:
    with process:
        process.wait()
