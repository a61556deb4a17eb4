"""Gathering what the checks find, so that a run says each thing once."""

from __future__ import annotations

import contextvars
import logging
from collections.abc import Callable
from typing import NamedTuple, Self

from upslope.envs.checks.sharing import Sharing


class Finding(NamedTuple):
    kind: str
    message: str
    about: str = ""  # tells apart findings of one kind, such as by the field


def _warn(finding: Finding) -> None:
    logging.getLogger("upslope").warning("Warning: %s", finding.message)


_CAUSES = {"normalization", "randomness", "sharing"}  # any of which explains a seed that does not repeat


class Findings:
    """Inside `with`, every environment that is made or opened reports here. `announce` hears of each new finding.

    Unless episodes are `interleaved`, each is played to its end alone, and copies may share what they like.
    """

    def __init__(self, announce: Callable[[Finding], object] = _warn, interleaved: bool = True) -> None:
        self.found: list[Finding] = []
        self.sharing = Sharing(self.tell)  # one for the run: the copy that evaluates can disturb those that train
        self._announce, self._interleaved = announce, interleaved

    def tell(self, kind: str, message: str, about: str = "") -> None:
        moot = (kind == "seed" and self.has(*_CAUSES)) or (kind == "sharing" and not self._interleaved)
        if not moot and not any((kind, about) == (known.kind, known.about) for known in self.found):
            self.found.append(Finding(kind, message, about))
            self._announce(self.found[-1])

    def has(self, *kinds: str) -> bool:
        return any(finding.kind in kinds for finding in self.found)

    def __enter__(self) -> Self:
        self._token = _current.set(self)
        return self

    def __exit__(self, *error: object) -> None:
        _current.reset(self._token)


_current: contextvars.ContextVar[Findings] = contextvars.ContextVar("findings")


def current() -> Findings:
    """Those of the run in progress, or else new ones."""
    return _current.get(None) or Findings()
