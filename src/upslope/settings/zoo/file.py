"""Finding an environment's entry in a Zoo file."""

from __future__ import annotations

import contextlib
import os
import re
from collections import OrderedDict
from collections.abc import Collection
from pathlib import Path
from typing import Any

import yaml

from upslope.errors import UsageError, did_you_mean
from upslope.settings.config_file import read_text
from upslope.settings.zoo import headings

_MOST_VALUES = 100_000  # with every alias written out; the Zoo's largest file has about 1,500


class _Loader(yaml.SafeLoader):
    """It also reads, as data, the Python tags in what the Zoo saves beside a model."""

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except (LookupError, AttributeError, TypeError):  # as from !!float with nothing after it
            tag = node.tag.replace("tag:yaml.org,2002:", "!!")
            raise ValueError(f"line {node.start_mark.line + 1} has {tag} with no value of that kind") from None


def _python(loader: _Loader, tag: str, node: Any) -> Any:
    if tag == "object/apply:collections.OrderedDict":
        return OrderedDict(*loader.construct_sequence(node, deep=True))
    if tag == "tuple":
        return loader.construct_sequence(node, deep=True)
    if tag.startswith("name:"):
        return tag.removeprefix("name:")
    raise ValueError(
        f"line {node.start_mark.line + 1} holds a Python object, as the Zoo saves from a config in Python, and upslope"
        f" builds none: write out the value of {tag.partition(':')[2] or tag}"
    )


_Loader.add_multi_constructor("tag:yaml.org,2002:python/", _python)
# YAML 1.1 takes 1e-3 for text, for want of a point.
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


def _read(path: str | os.PathLike[str], text: str) -> Any:
    if pasted := re.search(r"^ *([\w./-]+:?)?\xa0", text, re.M):
        line = text.count("\n", 0, pasted.end()) + 1
        raise UsageError(f"{path}, line {line} has a no-break space, as text from a web page may: type a plain one")
    try:
        return _load(text)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        hint = " Check the indent there and on the line above." if re.search("block|not allowed", str(error)) else ""
        raise UsageError(f"cannot read {path} as YAML: {' '.join(str(error).split()):.300}.{hint}") from None


def entry(
    path: str | os.PathLike[str], algorithm: str, env_id: str | None, atari: bool, skip_check: Collection[str]
) -> tuple[str | None, dict[Any, Any]]:
    """The Zoo's own choice, and its heading: the id, else `atari` for a game, else `default`."""
    entries = _read(path, text := read_text(path))
    if isinstance(entries, OrderedDict):
        return None, _saved(Path(path), entries, algorithm)
    if not (isinstance(entries, dict) and any(isinstance(each, dict) for each in entries.values())):
        raise UsageError(f"{path} is not a Zoo file: indent its settings under an environment's id, or under default:")
    headings.check_indents(path, text, entries)
    heading = env_id if env_id in entries else "atari" if atari else "default"
    if env_id and heading != env_id and headings.CHECK not in skip_check:
        headings.check_near_miss(path, entries, env_id)
    if not isinstance(entries.get(heading), dict):
        wanted = " or ".join(dict.fromkeys(filter(None, [env_id, heading])))
        hint = "" if heading in entries else did_you_mean(str(heading), map(str, entries))
        raise UsageError(f"{path} has no settings under {wanted}.{hint}")
    return str(heading), entries[heading]


def _saved(path: Path, given: dict[Any, Any], algorithm: str) -> dict[Any, Any]:
    """The one entry in a model's config.yml. Only the args.yml beside it says which algorithm it is for."""
    if "algo" in given:
        raise UsageError(f"{path} holds the command line of a Zoo run: its settings are in the config.yml beside it")
    beside, args = path.with_name("args.yml"), None
    with contextlib.suppress(UsageError):
        args = _read(beside, read_text(beside))
    if isinstance(args, dict) and (theirs := str(args.get("algo", algorithm))).removesuffix("_lstm") != algorithm:
        raise UsageError(f"{path} is for {theirs}, not {algorithm}, as the Zoo's args.yml beside it says")
    return given
