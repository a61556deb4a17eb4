"""The settings of SAC."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from upslope.schedules import Scheduled
from upslope.settings.common import NOT_NEGATIVE, POSITIVE, scheduled
from upslope.settings.fields import inherited, integer, number, setting
from upslope.settings.off_policy import OffPolicySettings


def _temperature(value: Any) -> Any:
    word, separator, start = str(value).strip().lower().partition("_")
    if word == "auto":
        return f"auto_{POSITIVE(start):g}" if separator else word
    return scheduled(NOT_NEGATIVE)(value)


def _entropy(value: Any) -> Any:
    return "auto" if str(value).strip().lower() == "auto" else number()(value)


@dataclass(frozen=True, kw_only=True)
class SAC(OffPolicySettings):
    """Soft actor-critic: Box actions, learned in few steps from a replay buffer."""

    name = "sac"

    hidden: tuple[int, ...] = inherited(OffPolicySettings, "hidden", (256, 256))
    ent_coef: Scheduled = setting(
        "auto", _temperature, "entropy bonus: auto, auto_START, or a number or a schedule in the rewards' units"
    )
    target_entropy: float | str = setting("auto", _entropy, "what an auto bonus aims at; auto is -1 for each number")
    target_update_interval: int = setting(1, integer(1), "updates between moves of the target critics")

    @property
    def first_temperature(self) -> float | None:
        """The START of `auto_START`."""
        _, given, start = str(self.ent_coef).partition("auto_")
        return float(start) if given else None
