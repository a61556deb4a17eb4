"""The options of a search, beside those of the runs in it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from upslope.errors import UsageError
from upslope.settings import disturbances
from upslope.settings.common import Settings
from upslope.settings.fields import Validated, integer, number, setting

BEST_CONFIG = "best.toml"  # in a search's folder
TRIALS, MOST_TRIALS = 24, 10_000
# Options of a run that a search refuses, and why.
UNFIT = {
    "max_seconds": "steps is the length of a trial, and tune_seconds that of the search",
    "target_return": "trials are compared after the same number of steps",
    "resume": "a search goes on by itself where its folder holds one",
    "checkpoint_seconds": "a search saves each trial as it ends",
    "tensorboard": "upslope report draws a search",
}
# The options of a run that the search of a rule takes.
_OF_WORKERS = ("workers", "ray", "worker_timeout", "max_restarts")
SIMULATOR_OPTIONS = ("env_kwargs", "wrapper", *disturbances.NAMES, "require", "skip_check")
RULE_OPTIONS = (*SIMULATOR_OPTIONS, "seed", "out", "eval_episodes", *_OF_WORKERS)


def is_rule(algorithm: Any) -> bool:
    """Whether what `tune` was given in place of an algorithm is the user's own controller."""
    if isinstance(algorithm, str):
        return ":" in algorithm or algorithm.endswith(".py")
    return not isinstance(algorithm, Settings) and not (isinstance(algorithm, type) and issubclass(algorithm, Settings))


def _ranges(value: Any) -> dict[str, Any]:
    """The ranges themselves are read once the algorithm is known."""
    if not isinstance(value, Mapping):
        texts = value if isinstance(value, list | tuple) else [value]
        if wrong := [text for text in texts if not (isinstance(text, str) and "=" in text)]:
            raise UsageError(f"expected NAME=RANGE, such as learning_rate=1e-4:1e-2, not {wrong[0]!r}")
    pairs = list(value.items()) if isinstance(value, Mapping) else [text.split("=", 1) for text in texts]
    ranges = {str(name).strip().replace("-", "_"): given for name, given in pairs}
    if len(ranges) < len(pairs):
        raise UsageError("a setting is given two ranges")
    return ranges


@dataclass(frozen=True, kw_only=True)
class SearchOptions(Validated):
    trials: int | None = setting(
        None,
        integer(2),
        f"settings to try, the preset first (default: {TRIALS}, without a time limit)",
        metavar="N",
        everyday=True,
    )
    tune_seconds: float | None = setting(
        None,
        number(0, above=True),
        "fit the whole search, with its race and verdict, into this time",
        metavar="S",
        everyday=True,
    )
    search: dict[str, Any] | None = setting(
        None,
        _ranges,
        "add or change a range, as in gamma=0.9:0.999 or hidden=32,64-64",
        metavar="NAME=RANGE",
        nargs="+",
        action="extend",
        everyday=True,
    )

    def _check(self) -> None:
        if (self.trials or 0) > MOST_TRIALS:
            raise UsageError(f"trials: must be at most {MOST_TRIALS:,}, not {self.trials:,}")

    @property
    def most_trials(self) -> int:
        return self.trials or (MOST_TRIALS if self.tune_seconds else TRIALS)
