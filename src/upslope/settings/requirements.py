"""Requirements such as "max(temperature) <= 375 in 99%". They are parsed, and never run."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from upslope.errors import UsageError, did_you_mean

REDUCTIONS = ("last", "sum", "mean", "max", "min")
BUILT_IN = ("return", "length", "action_travel")  # each is a sum over an episode's steps
MOST_REQUIREMENTS, _LONGEST = 100, 300

_FORM = re.compile(r"(?P<figure>[^<>=]+?) ?(?P<sign><=|>=) ?(?P<limit>[^ <>=%]+)(?: in (?P<share>[^ %]+) ?%)?", re.I)
_REDUCED = re.compile(r"(?P<reduction>\w+) ?\( ?(?P<name>[^()]+?) ?\)")
_EXAMPLES = 'such as "sum(cost) <= 25" or "max(temperature) <= 375 in 99%"'


class Requirement(NamedTuple):
    text: str
    reduction: str  # over an episode's steps
    name: str  # in info, unless it is built in
    built_in: bool
    sign: int  # 1 for <= and -1 for >=, so that sign * figure should be low
    limit: float
    share: float | None  # of the episodes in which it must hold; None if it is on their mean

    @property
    def figure(self) -> str:
        return self.name if self.built_in or self.reduction == "last" else f"{self.reduction}({self.name})"

    @property
    def every_step(self) -> bool:
        """Whether each step's info must have the name."""
        return not self.built_in and self.reduction != "last"


@functools.cache
def parse(text: str) -> Requirement:
    """
    >>> parse("Max( temperature )<=375 in 99 %")[:3]
    ('max(temperature) <= 375 in 99%', 'max', 'temperature')
    """
    tidy = " ".join(text.replace("\u2264", "<=").replace("\u2265", ">=").split())
    if len(tidy) > _LONGEST or not tidy.isprintable() or not (found := _FORM.fullmatch(tidy)):
        raise UsageError(f"expected FIGURE <= NUMBER or FIGURE >= NUMBER, {_EXAMPLES}, not {text!r:.100}.{_hint(tidy)}")
    reduction, name = _figure(found["figure"], tidy)
    limit, share = _number(found["limit"], tidy), _share(found["share"], tidy) if found["share"] else None
    built_in, sign = reduction == "last" and name in BUILT_IN, 1 if found["sign"] == "<=" else -1
    requirement = Requirement("", "sum" if built_in else reduction, name, built_in, sign, limit, share)
    ending = f" in {found['share']}%" if share else ""
    return requirement._replace(text=f"{requirement.figure} {found['sign']} {found['limit']}{ending}")


def read_requirements(value: Any) -> tuple[str, ...] | None:
    """An option's value: each requirement once, in its tidy form."""
    texts = value if isinstance(value, list | tuple) else [value]
    if wrong := [text for text in texts if not isinstance(text, str)]:
        raise UsageError(f"a requirement is text, {_EXAMPLES}, not {wrong[0]!r:.100}")
    if len(texts) > MOST_REQUIREMENTS:
        raise UsageError(f"there can be at most {MOST_REQUIREMENTS}, not {len(texts):,}")
    return tuple({each[1:]: each.text for each in map(parse, texts)}.values()) or None


def info_names(texts: Sequence[str] | None) -> list[str]:
    """The numbers in info that some requirements are about."""
    return list(dict.fromkeys(each.name for each in map(parse, texts or ()) if not each.built_in))


def _figure(figure: str, text: str) -> tuple[str, str]:
    if not {"(", ")"} & set(figure):
        return "last", figure
    if not (found := _REDUCED.fullmatch(figure)):
        raise UsageError(f"the figure in {text!r} must be a name, or sum, mean, max or min of one. Compute it in info.")
    if (reduction := found["reduction"].lower()) not in REDUCTIONS[1:]:
        hint = did_you_mean(reduction, REDUCTIONS[1:])
        raise UsageError(f"{text!r} has {found['reduction']} where sum, mean, max or min belongs.{hint}")
    return reduction, found["name"]


def _share(word: str, text: str) -> float:
    if (share := round(_number(word, text) / 100, 14)) == 1:  # so that 95 of 100 episodes are 95%
        raise UsageError(f"no number of episodes can show {text!r}: ask for a share below 100%, such as 99.9%")
    if not 0.01 <= share < 1:
        raise UsageError(f"the share in {text!r} must be a percentage from 1% to below 100%, such as 99%")
    return share


def _number(word: str, text: str) -> float:
    try:
        number = float(word.replace("\u2212", "-"))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise UsageError(f"{text!r} has {word!r} where a plain number belongs, such as 1500 or 0.5")
    return number


def _hint(text: str) -> str:
    if len(re.findall(r"[<>]", text)) > 1:
        return " Give each limit as a requirement of its own."
    if re.search(r"[<>](?!=)|==", text):
        return " Compare with <= or >=."
    if re.search(r" in [\d.]+$", text):
        return " Write the share as a percentage."
    if re.search(r"[<>]=", text):
        return " A limit is a plain number, with no unit."
    return " On the command line, put each one in quotes."
