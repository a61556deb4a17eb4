"""Words for suggested commands. cmd.exe knows only double quotes, so those serve wherever they can."""

from __future__ import annotations

import json
import os
import re
import shlex
from typing import Any


def quote(word: str, windows: bool = os.name == "nt") -> str:
    if re.fullmatch(r"[\w./:\\-]+" if windows else r"[\w./:-]+", word):
        return word
    if windows:
        escaped = re.sub(r'(\\*)("|\Z)', lambda found: 2 * found[1] + '\\"' * len(found[2]), word)
        return '"' + escaped.replace("%", '"^%"') + '"'  # cmd.exe expands %NAME% even inside quotes
    return shlex.quote(word) if re.search(r'[$`!"]|\\(\\|\n|\Z)', word) else f'"{word}"'


def quote_json(value: Any) -> str:
    """One spelling for every shell: inside strings, JSON's own escapes hide whatever a shell would act on."""

    def hide(found: re.Match[str]) -> str:
        return f"\\u{ord(found[0][-1]):04x}"

    return '"' + re.sub(r'\\[\\"]|[$`!%^&|<>]', hide, json.dumps(value)).replace('"', '\\"') + '"'


def quote_path(path: str) -> str:
    return quote(f"./{path}" if path.startswith("-") else path)
