"""The options of `solve`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from upslope.errors import UsageError
from upslope.settings.common import Settings
from upslope.settings.fields import Validated, inherited, integer, number, setting
from upslope.settings.search import RULE_OPTIONS, SearchOptions

SECONDS = 60.0
FEWEST_STEPS = 1000
# The options of a run that it takes. It chooses or refuses the rest.
RUN_OPTIONS = (*RULE_OPTIONS, "against", "rate_limit", "entities", "env_backend", "eval_env", "eval_env_kwargs")


@dataclass(frozen=True, kw_only=True)
class SolveOptions(Validated):
    seconds: float | None = setting(
        None, number(0, above=True), f"the time for everything (default: {SECONDS:g})", metavar="S", everyday=True
    )
    steps: int | None = setting(
        None,
        integer(FEWEST_STEPS),
        "or the simulator's steps in all; then a seed gives the same winner on any number of cores",
        metavar="N",
        everyday=True,
    )
    search: dict[str, Any] | None = inherited(SearchOptions, "search", None)
    max_episode_steps: int | None = inherited(Settings, "max_episode_steps", None)

    def _check(self) -> None:
        if self.seconds and self.steps:
            raise UsageError("the budget is either seconds or steps, not both")

    @property
    def budget(self) -> float:
        return self.steps or self.seconds or SECONDS

    @property
    def unit(self) -> str:
        return "steps" if self.steps else "seconds"
