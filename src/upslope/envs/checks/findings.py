"""What the checks find: whatever would spoil a result is refused, and the rest is said once."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import logging
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, Self

from upslope.envs.checks.sharing import Sharing
from upslope.spaces.observation_check import CheckError, Tell


class Finding(NamedTuple):
    kind: str
    message: str
    about: str = ""  # tells apart findings of one kind, such as by the field
    refused: bool = False  # whether it stops a run


def _warn(finding: Finding) -> None:
    logging.getLogger("upslope").warning("Warning: %s", finding.message)


_CAUSES = {"normalization", "randomness", "sharing"}  # any of which explains a seed that does not repeat


class Findings:
    """Inside `with`, every environment that is made or opened reports here. `announce` hears of each new finding.

    Unless episodes are `interleaved`, each is played to its end alone, and copies may share what they like.
    Unless it is `strict`, a refusal is only listed.
    """

    def __init__(
        self, announce: Callable[[Finding], object] = _warn, interleaved: bool = True, strict: bool = True
    ) -> None:
        self.found: list[Finding] = []
        self.sharing = Sharing(interleaved)  # one for the run: the copy that evaluates can disturb those that train
        self._announce, self._strict = announce, strict

    def tell(self, kind: str, message: str, about: str = "", refused: bool = False) -> None:
        moot = kind == "seed" and self.has(*_CAUSES)
        if not moot and not any((kind, about) == (known.kind, known.about) for known in self.found):
            self.found.append(Finding(kind, message, about, refused))
            self._announce(self.found[-1])

    def refuse(self, skipped: frozenset[str], kind: str, message: str, about: str) -> None:
        if kind not in skipped:
            message = f"{message} If this check is mistaken, add --skip-check {kind}."
            if self._strict:
                raise CheckError(message)
            self.tell(kind, message, about, refused=True)

    def has(self, *kinds: str) -> bool:
        return any(finding.kind in kinds for finding in self.found)

    def __enter__(self) -> Self:
        self._token = _current.set(self)
        return self

    def __exit__(self, *error: object) -> None:
        _current.reset(self._token)


_current: contextvars.ContextVar[Findings] = contextvars.ContextVar("findings")
_skipped: contextvars.ContextVar[frozenset[str]] = contextvars.ContextVar("skipped", default=frozenset())


def current() -> Findings:
    """Those of the run in progress, or else new ones."""
    return _current.get(None) or Findings()


@contextlib.contextmanager
def skipping(kinds: Iterable[str]) -> Iterator[None]:
    """Environments that are made or opened inside this are never refused for these kinds."""
    token = _skipped.set(skipped().union(kinds))
    try:
        yield
    finally:
        _skipped.reset(token)


def skipped() -> frozenset[str]:
    return _skipped.get()


def refuser() -> Tell:
    """What an environment that is being made or opened refuses through, for as long as it lives."""
    return functools.partial(current().refuse, skipped())
