"""Dataclass fields that read their values, so that flags, TOML and Python arguments share one check."""

from __future__ import annotations

import dataclasses
import itertools
import math
import numbers
from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple, Self, TypeAlias

from upslope.errors import UsageError, did_you_mean
from upslope.settings import foreign_names

Reader: TypeAlias = Callable[[Any], Any]

CLOSE = 0.7  # settings' names are short and many, so only a close one is offered for a wrong one


def setting(
    default: Any,
    read: Reader,
    help: str,
    *,
    stored: bool = True,
    reported: bool = True,
    on_resume: Literal["fixed", "free", "ignored"] = "fixed",
    everyday: bool = False,
    automatic: bool = False,
    halts_at_zero: bool = False,
    turned_off_by: tuple[str, ...] = (),
    **flag: Any,
) -> Any:
    """A field with its reader and help. None is allowed where it is the default; `flag` goes to argparse.

    stored: it goes in the run's config. What describes the machine does not: the run may resume elsewhere.
    reported: runs that differ in it are different groups in a report.
    on_resume: it must stay as it was; may be given anew; or has done its work by then.
    everyday: `--help` shows it. The rest are under `--help-all`.
    automatic: None leaves it to the run.
    halts_at_zero: nothing is learned once its schedule reaches zero.
    turned_off_by: a preset leaves it off if the user sets one of these, which it would override.
    """
    traits: dict[str, Any] = {"stored": stored, "reported": reported, "on_resume": on_resume}
    traits |= {"everyday": everyday, "automatic": automatic}
    traits |= {"halts_at_zero": halts_at_zero, "turned_off_by": turned_off_by}
    return dataclasses.field(default=default, metadata={"read": read, "help": help, "flag": flag, **traits})


def read_as(name: str, read: Reader, value: Any) -> Any:
    try:
        return read(value)
    except UsageError as error:
        raise UsageError(f"{name}: {error}") from None


def _hint(name: str, known: Iterable[str]) -> str:
    """What an unknown setting may have meant."""
    from upslope.settings.options import Options  # which is made of these fields

    if name in ("env", *Options.names()):
        return " It belongs to the run: pass it to upslope.train."
    return foreign_names.advice(name) or did_you_mean(name, known, CLOSE)


def refuse_unknown(names: Iterable[str], known: Iterable[str], of: str) -> None:
    choices = list(known)
    for name in names:
        if name not in choices:
            raise UsageError(f"{name!r} is not a setting of {of}.{_hint(name, choices)}")


class Provenance(NamedTuple):
    given: frozenset[str]
    complete: bool


@dataclasses.dataclass(frozen=True, kw_only=True)
class Validated:
    """A frozen dataclass made of `setting` fields, which remembers those that it was given."""

    # `dataclasses.replace` passes every field, so this carries over what was really given: see __new__.
    _provenance: dataclasses.InitVar[Provenance] = Provenance(frozenset(), False)

    def __new__(cls, *args: Any, **values: Any) -> Any:
        if args:
            name = cls.__name__
            raise TypeError(f"{name} takes only settings, by keyword. Train with upslope.train(env, {name}(...)).")
        refuse_unknown((name for name in values if name != "_provenance"), cls.names(), cls.__name__)
        # `replace` passes its changes first, and then the other fields in order, of which `_provenance` is the first.
        changed = frozenset(itertools.takewhile(lambda name: name != "_provenance", values))
        earlier, self = values.get("_provenance", Provenance(frozenset(), False)), super().__new__(cls)
        object.__setattr__(self, "_provenance", earlier._replace(given=earlier.given | changed))
        return self

    def __post_init__(self, _provenance: Provenance) -> None:
        for name in self.names():
            object.__setattr__(self, name, self.read(name, getattr(self, name)))
        self._check()

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"_provenance": Provenance(frozenset(), True)} | state)  # an older pickle is complete

    def __init_subclass__(cls) -> None:
        cls.__repr__ = Validated._shown  # type: ignore[assignment,method-assign]  # or `dataclass` writes its own

    def _shown(self) -> str:
        shown = self.pinned() | self.given()
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in shown.items())})"

    def _check(self) -> None:
        """Refuse values that cannot go together."""

    @classmethod
    def complete(cls, **values: Any) -> Self:
        """One that is fully specified: what `values` lacks stays at its default, whatever a preset has."""
        return cls(_provenance=Provenance(frozenset(), True), **values)

    @classmethod
    def fields(cls, **traits: Any) -> list[dataclasses.Field[Any]]:
        """All of them, or those whose `setting` has these traits."""
        every = dataclasses.fields(cls)
        return [field for field in every if all(field.metadata[trait] == value for trait, value in traits.items())]

    @classmethod
    def names(cls, **traits: Any) -> list[str]:
        return [field.name for field in cls.fields(**traits)]

    @classmethod
    def defaults(cls) -> dict[str, Any]:
        return {field.name: field.default for field in cls.fields()}

    @classmethod
    def read(cls, name: str, value: Any) -> Any:
        """A field's value, from text or from Python."""
        field = cls.__dataclass_fields__[name]
        if _is_none(value) and (field.default is None or field.metadata["automatic"]):
            return None
        return read_as(name, field.metadata["read"], value)

    def values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.names()}

    def given(self) -> dict[str, Any]:
        """The values that were passed by name."""
        return {name: value for name, value in self.values().items() if name in vars(self)["_provenance"].given}

    def pinned(self) -> dict[str, Any]:
        """All the other values, if this is fully specified, and otherwise none."""
        given, complete = vars(self)["_provenance"]
        return {name: value for name, value in self.values().items() if complete and name not in given}


def inherited(owner: type[Validated], name: str, value: Any) -> Any:
    """An inherited setting with another default."""
    metadata = next(field.metadata for field in owner.fields() if field.name == name)
    return dataclasses.field(default=value, metadata=metadata)


def _is_none(value: Any) -> bool:
    return value is None or (isinstance(value, str) and value.lower() == "none")


def optional(read: Reader) -> Reader:
    return lambda value: None if _is_none(value) else read(value)


def number(low: float = -math.inf, high: float = math.inf, *, above: bool = False, below: bool = False) -> Reader:
    """A finite number from `low` to `high`; `above` and `below` exclude those ends."""

    def read(value: Any) -> float:
        try:
            x = math.nan if isinstance(value, bool) else float(value)
        except (TypeError, ValueError, OverflowError):
            x = math.nan
        if not math.isfinite(x):
            raise UsageError(f"expected a finite number, not {value!r}")
        if x < low or (above and x == low):
            raise UsageError(f"must be {'above' if above else 'at least'} {low:g}, not {value}")
        if x > high or (below and x == high):
            raise UsageError(f"must be {'below' if below else 'at most'} {high:g}, not {value}")
        return x

    return read


def integer(low: int) -> Reader:
    """A whole number that fits 64 bits, however it is spelt: 1000000, 1_000_000 or 1e6."""

    def read(value: Any) -> int:
        x = number(low, 2**63, below=True)(value)
        if not x.is_integer():
            raise UsageError(f"expected a whole number, not {value!r}")
        return int(value if isinstance(value, numbers.Integral) or str(value).isdecimal() else x)

    return read


def boolean(value: Any) -> bool:
    spelt = str(value).strip().lower()
    if spelt not in ("true", "false", "1", "0"):
        raise UsageError(f"expected true or false, not {value!r}")
    return spelt in ("true", "1")


def choice(*options: str) -> Reader:
    def read(value: Any) -> str:
        spelt = str(value).strip().lower().replace("_", "-")
        if spelt not in options:
            raise UsageError(f"{value!r} is not one of {', '.join(options)}.{did_you_mean(spelt, options)}")
        return spelt

    return read


def several(read: Reader) -> Reader:
    """A tuple, from a list or from a single value."""
    return lambda value: tuple(map(read, value if isinstance(value, list | tuple) else [value]))
