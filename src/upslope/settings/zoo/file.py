"""Finding an environment's entry in a Zoo file."""

from __future__ import annotations

import os
import re
from typing import Any

import yaml

from upslope.errors import UsageError
from upslope.settings.config_file import read_text

_MOST_VALUES = 100_000  # with every alias written out; the Zoo's largest file has about 1,500


class _Loader(yaml.SafeLoader):
    """YAML 1.1 takes 1e-3 for text, for want of a point."""


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?(\d[\d_]*\.?\d*|\.\d+)[eE][-+]?\d+$"), list("-+.0123456789")
)


def _size(node: yaml.Node, sizes: dict[yaml.Node, int]) -> int:
    """How many values a node stands for. Each is visited once, however many aliases name it."""
    if node not in sizes:
        sizes[node] = _MOST_VALUES  # which one that holds itself will meet
        pairs = node.value if isinstance(node, yaml.MappingNode) else []
        parts = node.value if isinstance(node, yaml.SequenceNode) else [part for pair in pairs for part in pair]
        sizes[node] = 1 + sum(_size(part, sizes) for part in parts)
        seen: dict[str, yaml.Node] = {}
        for key, value in pairs:
            name = key.value if isinstance(key, yaml.ScalarNode) else "<<"
            if name != "<<" and seen.setdefault(name, value).value != value.value:
                raise ValueError(f"line {key.start_mark.line + 1} sets {name} again, to something else")
    return sizes[node]


def _load(text: str) -> Any:
    loader = _Loader(text)
    if (root := loader.get_single_node()) is None:
        return None
    if _size(root, {}) > _MOST_VALUES:
        raise ValueError(f"with its aliases written out, it has over {_MOST_VALUES:,} values")
    return loader.construct_document(root)


def entry(path: str | os.PathLike[str], env_id: str | None, atari: bool) -> tuple[str, dict[Any, Any]]:
    """The Zoo's own choice, and its heading: the id, else `atari` for a game, else `default`."""
    text = read_text(path)
    try:
        entries = _load(text)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise UsageError(f"cannot read {path} as YAML: {' '.join(str(error).split()):.300}") from None
    if not (isinstance(entries, dict) and any(isinstance(each, dict) for each in entries.values())):
        raise UsageError(f"{path} is not a Zoo file: indent its settings under an environment's id, or under default:")
    heading = env_id if env_id in entries else "atari" if atari else "default"
    if not isinstance(entries.get(heading), dict):
        wanted = " or ".join(dict.fromkeys(filter(None, [env_id, heading])))
        raise UsageError(f"{path} has no settings under {wanted}")
    return str(heading), entries[heading]
