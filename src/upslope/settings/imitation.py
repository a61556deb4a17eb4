"""The settings of imitation."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from upslope.errors import UsageError
from upslope.schedules import Scheduled
from upslope.settings.common import POSITIVE, Recurrent
from upslope.settings.fields import inherited, integer, setting

# The settings and the run's options that have a meaning here, and those whose default differs from training's.
SETTINGS = ("hidden", "activation", "frame_stack", "observe_action", "recurrent", "updates", "max_episode_steps")
OF_THE_TASK = ("env_kwargs", "wrapper", "vary", "sensor_noise", "delay", "rate_limit", "entities", "skip_check")
OPTIONS = (*OF_THE_TASK, "steps", "seed", "out", "eval_episodes")
DEFAULTS: dict[str, Any] = {"steps": 50_000, "eval_episodes": 100}
MOST_UPDATES = 10**9  # days of work, in a run that saves nothing until it ends


def _updates(value: Any) -> int:
    count: int = integer(1)(value)
    if count > MOST_UPDATES:
        raise UsageError(f"expected at most {MOST_UPDATES:,}, not {count:,}")
    return count


@dataclass(frozen=True, kw_only=True)
class Imitation(Recurrent):
    """Fit a policy to a teacher's actions."""

    name = "imitate"

    activation: str = inherited(Recurrent, "activation", "relu")
    learning_rate: Scheduled = setting(5e-3, POSITIVE, "where each fit starts")
    beta2: float = inherited(Recurrent, "beta2", 0.99)
    updates: int = setting(20_000, _updates, "gradient steps in all", metavar="N")
