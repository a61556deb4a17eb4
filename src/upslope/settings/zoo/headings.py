"""Slips in a Zoo file's headings, which would silently give an environment the default entry, or lose a key."""

from __future__ import annotations

import os
import re
from typing import Any

from upslope.errors import UsageError

CHECK = "zoo-heading"

_TABLES = ("policy_kwargs", "env_kwargs", "normalize", "env_wrapper", "monitor_kwargs", "replay_buffer_kwargs")
_VERSION = re.compile(r"[-_ ]?v\d+$", re.I)
_MISTYPED_VERSION = re.compile(r"[-_ .]+(v.{0,2}|[a-z]?\d+v?)$", re.I)


def check_indents(path: str | os.PathLike[str], text: str, entries: dict[Any, Any]) -> None:
    anchors = re.findall(r"^([^\s:]+) *: +&", text, re.M)  # a value that entries share
    for heading, given in entries.items():
        if heading not in anchors and (heading in _TABLES or not isinstance(given, dict | None)):
            raise UsageError(f"in {path}, {heading} stands under no heading, so it would be ignored: indent it")
        for key, value in given.items() if isinstance(given, dict) else ():
            if isinstance(value, dict) and re.search(r"-v\d+$|^default$|^atari$", str(key)):
                raise UsageError(f"in {path}, the heading {key} is indented under {heading}: take its indent away")


def check_near_miss(path: str | os.PathLike[str], entries: dict[Any, Any], env_id: str) -> None:
    for heading in map(str, entries):
        if heading not in ("default", "atari") and _is_near(heading, env_id):
            raise UsageError(
                f"{path} has no settings under {env_id}, but it has {heading}. To use those, rename that heading. To"
                f" use the default ones, pass --skip-check {CHECK}"
            )


def _stem(name: str) -> str:
    name = re.split("[/:]", name)[-1].casefold()
    return (_VERSION if _VERSION.search(name) else _MISTYPED_VERSION).sub("", name)


def _is_near(heading: str, env_id: str) -> bool:
    """The same name in another version, namespace, case or punctuation, or with a few slips of the keyboard."""
    stems = [_stem(heading), _stem(env_id)]
    ours, theirs = (re.sub(r"[\W_]", "", stem) for stem in stems)
    if ours == theirs:
        return True
    # A family's members differ in a number or in a short code, as MiniGrid-DoorKey-5x5 and -8x8 do.
    numbers = [re.findall(r"\d+", name) for name in (ours, theirs)]
    if numbers[0] != numbers[1] and (
        all(numbers) or re.sub(r"\d+(x\d+)?$", "", max(ours, theirs)) == min(ours, theirs)
    ):
        return False
    families, _, codes = zip(*(stem.rpartition("-") for stem in stems), strict=True)
    if families[0] and families[0] == families[1] and re.search(r"\d", codes[0]):
        return False
    longest = max(len(ours), len(theirs))
    allowed = sum(longest >= length for length in (4, 6, 12))
    if ours[:1] != theirs[:1] and longest < 8:  # Gopher is not a way to mistype Hopper
        allowed = min(allowed, 1)
    return _slips(ours, theirs) <= allowed


def _slips(typed: str, meant: str) -> int:
    """The letters that are added, dropped, changed or swapped: the optimal string alignment distance."""
    rows = [list(range(len(meant) + 1))]
    for i, letter in enumerate(typed, 1):
        rows.append(row := [i])
        for j, wanted in enumerate(meant, 1):
            row.append(min(row[-1] + 1, rows[i - 1][j] + 1, rows[i - 1][j - 1] + (letter != wanted)))
            if i > 1 and j > 1 and (typed[i - 2], letter) == (wanted, meant[j - 2]):
                row[j] = min(row[j], rows[i - 2][j - 2] + 1)
    return rows[-1][-1]
