"""The settings of SAC."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from upslope.schedules import Scheduled
from upslope.settings.common import NOT_NEGATIVE, POSITIVE, SettingsContext, scheduled
from upslope.settings.fields import boolean, inherited, integer, number, setting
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
        "auto", _temperature, "entropy temperature: auto, auto_START, or a number or a schedule in the rewards' units"
    )
    target_entropy: float | str = setting(
        "auto", _entropy, "target of an auto temperature; auto is -1 for each action dimension"
    )
    one_step_warmup: bool = setting(False, boolean, "give the random steps before learning_starts one-step returns")
    target_update_interval: int = setting(1, integer(1), "gradient steps between target network updates")

    @property
    def learns_temperature(self) -> bool:
        return str(self.ent_coef).startswith("auto")

    @property
    def first_temperature(self) -> float | None:
        """The START of `auto_START`."""
        _, given, start = str(self.ent_coef).partition("auto_")
        return float(start) if given else None

    def unused(self, context: SettingsContext) -> dict[str, str]:
        unused = super().unused(context)
        if "alpha" in unused:
            unused["alpha"] = "it is RMSprop's smoothing constant. Did you mean ent_coef, SAC's temperature?"
        if not self.learns_temperature:
            unused["target_entropy"] = "ent_coef is fixed. Set that to auto."
        if self.n_steps == 1 or context.warm_start:
            unused["one_step_warmup"] = "there are no random steps with n_steps above 1."
        return unused
