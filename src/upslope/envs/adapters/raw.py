"""What environments offer beyond `Envs` when they are stepped through Gymnasium's own API."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

from upslope.interfaces import Envs


class RawStep(NamedTuple):
    """Objects as an environment returned them. It may reuse them at its next step."""

    obs: Any
    info: Any
    mask: Any  # None where it offers none


class RealEnvs(Envs, Protocol):
    def given(self, index: int) -> RawStep:
        """What an environment returned at the last `reset` or `step`."""

    def info(self, index: int) -> Mapping[str, Any]:
        """Only its info."""
