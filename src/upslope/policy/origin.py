"""Where a policy came from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from upslope.settings.private import holds_text


@dataclass(frozen=True)
class Origin:
    """What trained a policy, on which environment, and for how many steps. What is not known is None."""

    algorithm: str | None = None  #: the algorithm that trained it
    steps: int = 0  #: the steps that it was trained for
    last_steps: int | None = None  #: where its run ended, if that fell and so gave this earlier policy
    env: str | None = None  #: the name of its environment
    env_kwargs: dict[str, Any] | None = None
    wrapper: Sequence[str] | None = None
    env_schedule: Sequence[str] | None = None
    vary: Sequence[str] | None = None
    sensor_noise: Sequence[float] | None = None
    delay: Sequence[int] | None = None
    eval_env: str | None = None
    eval_env_kwargs: dict[str, Any] | None = None
    preprocessing: Sequence[str] | None = None  #: its environment's observation and action wrappers
    observation_names: Sequence[str] | None = None
    action_names: Sequence[str] | None = None
    signal_types: dict[str, str] | None = None  #: "Integer" or "Boolean", by name, where the simulator declares one
    max_episode_steps: int | None = None
    certificate: Sequence[dict[str, Any]] = ()  #: each requirement's result, if this very policy was tested
    needed_again: Sequence[str] = ()  #: the options that were Python objects, or that a file left out

    def labels(self) -> dict[str, Any]:
        """What only the environment itself could tell."""
        names = "preprocessing", "observation_names", "action_names", "signal_types"
        return {name: getattr(self, name) for name in names}

    def shareable(self) -> dict[str, Any]:
        """For a file that may be passed on: without the arguments that hold text, which could be a password."""
        values = asdict(self) | {"certificate": list(self.certificate)}
        private = [name for name, value in values.items() if holds_text(name, value)]
        return values | dict.fromkeys(private) | {"needed_again": [*self.needed_again, *private]}
