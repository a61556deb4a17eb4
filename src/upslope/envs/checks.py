"""What every adapter checks and extracts in what an environment returns."""

from __future__ import annotations

import math
from typing import Any, NoReturn

import numpy as np

from upslope.errors import RunError, UsageError
from upslope.interfaces import Array, Metrics
from upslope.spaces.observations import Observations

_OLD_API = (
    "the environment follows the old Gym API. In Gymnasium, reset(*, seed=None, options=None) returns"
    " (obs, info), and step(action) returns (obs, reward, terminated, truncated, info). Change those two"
    " methods, or wrap it in shimmy.GymV21CompatibilityV0"
)
_OLD_API_SIGNS = ("(expected 5, got 4)", "unexpected keyword argument 'seed'", "keyword argument 'options'")


def reset_pair(result: Any) -> tuple[Any, dict[str, Any]]:
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
        raise UsageError(f"reset did not return (obs, info): {_OLD_API}")
    return result


def blame(error: Exception, where: str, step: int) -> NoReturn:
    """Raise `error` again, saying where in the run it came. After the first step it is no longer bad usage."""
    where = f"{where}step {step}"
    if isinstance(error, UsageError | RunError):
        raise (RunError if step else type(error))(f"{where}: {error}") from error.__cause__
    if any(sign in str(error) for sign in _OLD_API_SIGNS):
        raise UsageError(f"{error}: {_OLD_API}") from error
    error.add_note(f"Raised in {where}.")
    raise error


def first_nonfinite(observations: Observations, obs: Array, rewards: Array | None) -> tuple[int, RunError]:
    """The first environment with a NaN or an infinity, and an error that names the field."""
    for index, row in enumerate(obs):
        if not np.isfinite(row).all():
            return index, RunError(observations.first_nonfinite(row))
        if rewards is not None and not math.isfinite(rewards[index]):
            return index, RunError(f"the reward is {rewards[index]}")
    raise ValueError("every number is finite")


def numbers_in(info: dict[str, Any]) -> Metrics:
    """The finite numbers and flags at the top level of an info."""
    kinds = (int, float, np.bool_, np.integer, np.floating)
    return {str(key): float(x) for key, x in info.items() if isinstance(x, kinds) and math.isfinite(x)}
