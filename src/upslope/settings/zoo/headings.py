"""Slips in a Zoo file's headings, which would silently give an environment the default entry, or lose a key."""

from __future__ import annotations

import difflib
import os
import re
from typing import Any

from upslope.errors import UsageError

CHECK = "zoo-heading"

_TABLES = ("policy_kwargs", "env_kwargs", "normalize", "env_wrapper", "monitor_kwargs", "replay_buffer_kwargs")
_VERSION = re.compile(r"[-_ ]?v\d+$", re.I)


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


def _is_near(heading: str, env_id: str) -> bool:
    """The same name in another version, namespace, case or punctuation, or with one slip of the keyboard."""
    stems = [_VERSION.sub("", re.split("[/:]", name)[-1]).casefold() for name in (heading, env_id)]
    ours, theirs = (re.sub(r"[\W_]", "", stem) for stem in stems)
    if ours == theirs:
        return True
    # A family's members differ in a number or in a short code, as MiniGrid-DoorKey-5x5 and -8x8 do.
    if re.findall(r"\d+", ours) != re.findall(r"\d+", theirs):
        return False
    families, _, codes = zip(*(stem.rpartition("-") for stem in stems), strict=True)
    if families[0] and families[0] == families[1] and re.search(r"\d", codes[0]):
        return False
    longest = max(len(ours), len(theirs))
    alike = sum(block.size for block in difflib.SequenceMatcher(None, ours, theirs).get_matching_blocks())
    return longest > 3 and longest - alike <= 1
