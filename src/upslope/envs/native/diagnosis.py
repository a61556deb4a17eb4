"""Telling the author of a NativeEnv what is wrong with it, and where."""

from __future__ import annotations

import copy
import linecache
import re
import traceback
from collections.abc import Callable, Iterable
from typing import Any

from upslope.envs.adapters.python import PythonEnvs
from upslope.envs.native.env import NativeEnv
from upslope.envs.native.equivalence import random_play
from upslope.errors import UsageError

TRIAL_STEPS = 1000
_FAULTS = {
    IndexError: "went out of bounds",
    ZeroDivisionError: "divided by zero",
    ValueError: "wrote to `params`, which is constant (keep what changes in `state`),",
}


def _place(function: str, file: str, line: int) -> str:
    return f"{function} ({file}, line {line}):\n    {linecache.getline(file, line).strip()}\n"


def trial(env: NativeEnv) -> None:
    """Play random actions as plain Python, where an index out of bounds is caught with its line."""
    env = copy.deepcopy(env)
    env.action_space.seed(0)
    try:
        if env.mask_function:
            return random_play(PythonEnvs([env]), env.action_space)
        env.reset(seed=0)
        for _ in range(TRIAL_STEPS):
            if any(env.step(env.action_space.sample())[2:4]):
                env.reset()
    except (IndexError, ZeroDivisionError, ValueError) as error:
        if isinstance(error, ValueError) and "read-only" not in str(error):
            raise
        frame = traceback.extract_tb(error.__traceback__)[-1]
        place = _place(frame.name, frame.filename, frame.lineno or 0)
        fault = next(fault for kind, fault in _FAULTS.items() if isinstance(error, kind))
        raise UsageError(f"a trial run of the NativeEnv {fault} in {place}{error}") from error


def explain(error: Exception, functions: Iterable[Callable[..., Any]]) -> UsageError:
    """Cut Numba's report down to the reason, and the innermost of the user's `functions` that it names."""
    report = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
    owners = {
        (function.__code__.co_filename, line): function.__name__
        for function in functions
        for _, _, line in function.__code__.co_lines()
    }
    # Reports nest, and the innermost comes first. A place is "at FILE (LINE)" or 'File "FILE", line LINE'.
    for found in re.finditer(r'(?:at|Raised from) (.+) \((\d+)(?::\d+)?\)|File "(.+)", line (\d+)', report):
        file, line = found[1] or found[3], int(found[2] or found[4])
        for (path, number), function in owners.items():
            if number == line and path.endswith(file.lstrip("./")):
                reason = re.split(r"Failed in nopython mode pipeline.*\n", report[: found.start()])[-1]
                place = _place(function, path, line)
                return UsageError(f"cannot compile {place}{_gist(reason)}{_ADVICE}")
    reason = re.split(r"Failed in nopython mode pipeline.*\n", report)[-1]
    return UsageError(f"cannot compile the NativeEnv: {_gist(reason)}{_ADVICE}")


_ADVICE = "\nOnly the Python and NumPy that Numba supports can compile; env_backend gymnasium runs it uncompiled."


def _gist(reason: str) -> str:
    paragraph = re.split(r"\n\s*(?:During:|File \"|There are \d+ candidate)", reason.strip())[0]
    return " ".join(paragraph.split())[:400]
