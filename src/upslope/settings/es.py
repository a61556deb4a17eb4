"""The settings of evolution strategies."""

from __future__ import annotations

from dataclasses import dataclass

from upslope.errors import UsageError
from upslope.schedules import Scheduled
from upslope.settings.common import NOT_NEGATIVE, Recurrent, Settings, SettingsContext, scheduled
from upslope.settings.fields import boolean, choice, inherited, integer, number, setting


@dataclass(frozen=True, kw_only=True)
class ES(Recurrent):
    """Evolution strategies: follow the episode scores of randomly perturbed policies."""

    name = "es"

    hidden: tuple[int, ...] = inherited(Settings, "hidden", (32,))
    learning_rate: Scheduled = inherited(Settings, "learning_rate", 0.03)
    population: int = setting(32, integer(2), "population size, in members (not pairs)", everyday=True)
    sigma: Scheduled = setting(
        0.1,
        scheduled(NOT_NEGATIVE),
        "standard deviation of the noise: a number or a schedule",
        halts_at_zero=True,
        everyday=True,
    )
    mirrored: bool = setting(True, boolean, "antithetic sampling: each noise with both signs, on the same episodes")
    episodes_per_member: int = setting(1, integer(1), "episodes that a member's fitness averages")
    fitness_transform: str = setting("centered-rank", choice("centered-rank", "z-score"), "centered-rank or z-score")
    top_k: int | None = setting(None, integer(1), "learn only from the best k pairs (members, unmirrored)")
    alive_bonus_offset: float = setting(0.0, number(), "added to each step's reward, for fitness only")
    max_staleness: int = setting(4, integer(0), "ESAgent only: how many versions old a key may be", stored=False)

    def _check(self) -> None:
        if self.sigma == 0:
            raise UsageError("sigma: must be above 0, or every member is the same")
        if self.mirrored and self.population % 2:
            raise UsageError(f"population: mirrored members come in pairs, so {self.population} must be even")
        low, high = (1, self.population // 2) if self.mirrored else (2, self.population)
        if self.top_k is not None and not low <= self.top_k <= high:
            raise UsageError(f"top_k: must be from {low} to {high} with this population, not {self.top_k}")

    def unused(self, context: SettingsContext) -> dict[str, str]:
        return super().unused(context) | {"max_staleness": "it is ESAgent's, and a run has no stale keys."}
