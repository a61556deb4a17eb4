"""Saying which line of a class cannot compile, and how to rewrite it."""

from __future__ import annotations

import linecache
from pathlib import Path
from typing import NamedTuple

from upslope.errors import RunError, UsageError


class Place(NamedTuple):
    file: str
    line: int

    @property
    def installed(self) -> bool:
        """Whether it is in a package, where the user cannot rewrite it."""
        return "site-packages" in Path(self.file).parts

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}:\n    {linecache.getline(self.file, self.line).strip()}"


class RefusalError(UsageError):
    """`reason` says what the line does, and `advice` what to write instead.

    One may stand for a value that is not computed. `risk` then says how much using that value could do.
    """

    risk = 0

    def __init__(self, place: Place, reason: str, advice: str) -> None:
        super().__init__(place, reason, advice)
        self.place, self.reason, self.advice = place, reason, advice

    def as_a(self, cls: type[RefusalError]) -> RefusalError:
        return cls(self.place, self.reason, self.advice)

    def __str__(self) -> str:
        return (
            f"cannot compile {self.place}\n{self.reason[0].upper()}{self.reason[1:]}. {self.advice}."
            "\nUntil then the class has no native version; env_backend auto runs it as Python."
        )


class TextError(RefusalError):
    """The value is text, which no one would look for among the numbers of an info."""


class AliasError(RefusalError):
    """The value may be a list or an array of the state, or a view of one."""

    risk = 1


class ForeignError(RefusalError):
    """The value may be anything, and any use of it may run code."""

    risk = 2


class HookError(ForeignError):
    """The value is an object or a function that translation does not look at. It is known not to be None."""

    @classmethod
    def of(cls, place: Place, owner: type, hook: str) -> HookError:
        reason = f"this uses a {owner.__name__}, whose own {hook} is not compiled"
        return cls(place, reason, "Hold its values in a plain object, list, dict or array")


class DrawingError(RefusalError):
    """The value is a figure, a window or the like."""


class LimitError(RunError):
    """Python would go on, but compiled code cannot follow it."""


class Failure(NamedTuple):
    """A way for compiled code to stop: as Python would, or with a LimitError where it cannot follow Python."""

    error: type[BaseException]
    message: str
    place: Place

    def exception(self) -> BaseException:
        try:
            return self.error(f"{self.message}, in {self.place}")
        except TypeError:  # the user's own class, which takes other arguments
            return RuntimeError(f"{self.error.__name__}: {self.message}, in {self.place}")
