"""The presets that were tuned for one environment."""

from __future__ import annotations

import functools
import tomllib
from importlib import resources
from typing import Any

from upslope.registry import settings_class
from upslope.settings.common import Settings


@functools.cache
def _presets() -> dict[str, dict[str, dict[str, Any]]]:
    return tomllib.loads((resources.files("upslope.training") / "presets.toml").read_text(encoding="utf-8"))


def tuned_preset(env: Any, kind: type[Settings]) -> dict[str, Any]:
    name = env.removeprefix("ale_py:") if isinstance(env, str) else ""
    return _presets().get("ALE/*" if name.startswith("ALE/") else name, {}).get(kind.name, {})


def preset(env: Any, algorithm: str) -> Settings:
    """The tuned settings for a Gymnasium id, or the algorithm's defaults where there are none: fully specified.

    The automatic preset depends on a run's budget, so `train` works it out: see `run.settings`.
    """
    kind = settings_class(algorithm)
    return kind.complete(**{name: value for name, value in tuned_preset(env, kind).items() if name != "steps"})
