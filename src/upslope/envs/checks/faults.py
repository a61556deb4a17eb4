"""What every adapter checks and extracts in what an environment returns."""

from __future__ import annotations

import math
import sys
import traceback
from collections.abc import Mapping
from typing import Any, NoReturn

import gymnasium
import numpy as np

from upslope.errors import RunError, UsageError
from upslope.interfaces import Array, Metrics
from upslope.spaces.observation_check import CheckError
from upslope.spaces.observations import Observations

_FIVE = "(obs, reward, terminated, truncated, info)"
_OLD_API = (
    "the environment follows the old Gym API. In Gymnasium, reset(*, seed=None, options=None) returns"
    f" (obs, info), and step(action) returns {_FIVE}. Change those two"
    " methods, or wrap it in shimmy.GymV21CompatibilityV0"
)
_OLD_API_SIGNS = ("(expected 5, got 4)", "unexpected keyword argument 'seed'", "keyword argument 'options'")

WHY_COPIES = (
    "An earlier copy of this environment is open in the same process: upslope trains in n_envs copies, and"
    " evaluates in one more. If a process can hold only one, give each its own, as with --n-envs 4 --workers 4."
)


def as_info(info: Any) -> Mapping[str, Any]:
    return info if isinstance(info, Mapping) else {}


def reset_pair(result: Any) -> tuple[Any, Mapping[str, Any]]:
    if result is None:
        raise UsageError("reset returned None, not (obs, info)")
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], Mapping | list | None)):
        raise UsageError(f"reset did not return (obs, info) with a dict for info: perhaps {_OLD_API}")
    return result[0], as_info(result[1])


def odd_field(result: Any, count: int = 1) -> UsageError | None:
    """An error that names what cannot be read in `step`'s answer for `count` environments, if anything."""
    if not isinstance(result, tuple | list) or len(result) not in (4, 5):
        return UsageError(f"step must return {_FIVE}, not {result!r:.200}")
    for name, value in zip(("the reward", "terminated", "truncated"), result[1:4] if result[4:] else (), strict=False):
        try:
            numbers = np.asarray(value)
            readable = numbers.dtype.kind in "biuf" and numbers.shape in ((count,), () if count == 1 else None)
        except (TypeError, ValueError, RuntimeError):
            readable = False
        if not readable:
            wanted = "one number" if name == "the reward" else "True or False"
            return UsageError(f"{name} must be {wanted}{' for each environment' * (count > 1)}, not {value!r:.200}")
    return None


def _is_old_api(error: Exception) -> bool:
    """The same words from inside an environment are about its own code."""
    if not (error.__traceback__ and any(sign in str(error) for sign in _OLD_API_SIGNS)):
        return False
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    calling = str(frame.f_globals.get("__name__")).startswith(("gymnasium.", "upslope."))
    return calling or isinstance(frame.f_locals.get("self"), gymnasium.Wrapper)


def blame(error: Exception, where: str, step: int) -> NoReturn:
    """Raise `error` again, saying where in the run it came. After the first step only a check's is bad usage."""
    where = f"{where}step {step}"
    if isinstance(error, UsageError | RunError):
        raise (RunError if step and not isinstance(error, CheckError) else type(error))(
            f"{where}: {error}"
        ) from error.__cause__
    if _is_old_api(error):
        raise UsageError(f"{error}: {_OLD_API}") from error
    error.add_note(f"Raised in {where}.")
    if any(frame.f_code.co_name == "_add_info" for frame, _ in traceback.walk_tb(error.__traceback__)):
        error.add_note("In a vector environment, each info must be a dict, and each key must keep its type and shape.")
    raise error


def first_nonfinite(observations: Observations, obs: Array, rewards: Array | None) -> tuple[int, RunError]:
    """The first environment with a NaN or an infinity, and an error that names the field."""
    for index, row in enumerate(obs):
        if not np.isfinite(row).all():
            return index, RunError(observations.first_nonfinite(row))
        if rewards is not None and not math.isfinite(rewards[index]):
            return index, RunError(f"the reward is {rewards[index]}")
    raise ValueError("every number is finite")


def _unwrapped(value: Any) -> Any:
    """The number in an array, a tensor, a list or a tuple of one element."""
    if isinstance(value, list | tuple) and len(value) == 1:
        return _unwrapped(value[0])
    shape = getattr(value, "shape", None)
    return value.item() if isinstance(shape, tuple) and math.prod(shape) == 1 and hasattr(value, "item") else value


def numbers_in(info: Any) -> Metrics:
    """The finite numbers and flags at the top level of an info."""
    kinds, largest = (int, float, np.bool_, np.integer, np.floating), sys.float_info.max
    values = ((key, x if isinstance(x, kinds) else _unwrapped(x)) for key, x in as_info(info).items())
    numbers = ((key, x) for key, x in values if isinstance(x, kinds))
    return {str(key): float(x) for key, x in numbers if abs(x if isinstance(x, int) else float(x)) <= largest}
