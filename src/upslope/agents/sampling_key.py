"""The few numbers that name one perturbed model."""

from __future__ import annotations

import dataclasses
import json
from dataclasses import dataclass
from typing import Self

from upslope.errors import UsageError
from upslope.settings.fields import integer, number, read_as

FORMAT = 1
NOISE_MASK = 2**53 - 1  # an id survives logs and languages that hold every number as a double


@dataclass(frozen=True, order=True)
class SamplingKey:
    """The member `weights + sign * sigma * eps(noise)`, of the weights after `version` updates."""

    version: int
    noise: int
    sign: int
    sigma: float
    format: int = FORMAT

    def __post_init__(self) -> None:
        readers = {"format": integer(1), "version": integer(0), "noise": integer(0), "sign": integer(-1)}
        for name, read in (readers | {"sigma": number(0)}).items():
            object.__setattr__(self, name, read_as(f"a sampling key's {name}", read, getattr(self, name)))
        if self.sign not in (1, -1):
            raise UsageError(f"a sampling key's sign is 1 or -1, not {self.sign}")
        _check_format(self.format)

    def to_json(self) -> str:
        """One line of text, for a log."""
        return json.dumps(dataclasses.asdict(self), separators=(",", ":"))

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Read what `to_json` gave."""
        try:
            values = json.loads(text)
            _check_format(values["format"])
            return cls(**values)
        except (json.JSONDecodeError, TypeError, KeyError):
            raise UsageError(f"this is not a sampling key: {text!r:.200}") from None


def _check_format(found: int) -> None:
    if found > FORMAT:
        raise UsageError(f"this sampling key has format {found}, and this upslope reads up to {FORMAT}: upgrade it")
