"""What the benchmarks know of a problem."""

from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium


class Problem(NamedTuple):
    env: type[gymnasium.Env]
    expert: Callable[..., Any]  # of the observation, and of the mask where there is one
    terminates: bool  # False if its episodes are only ever truncated
    episodes: int  # enough for a score's noise to be about 0.02
    constants: bool = True  # False where the mask turns a constant action into the expert, so it is no baseline
