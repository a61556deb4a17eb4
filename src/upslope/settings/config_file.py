"""Reading the config files that users write."""

from __future__ import annotations

import os
import tomllib
from pathlib import Path
from typing import Any

from upslope.errors import UsageError
from upslope.settings import text_file

RUN_CONFIG = "config.toml"  # in a run folder
BOOKKEEPING = ("format", "no_preset", "needed_again")  # keys of a run's config that are not settings
MAX_BYTES = 1_000_000
# Python may pass objects for these, so no reader checks them. A file can only name the objects.
_NAMES, _LISTS = ("env", "eval_env", "init", "loss", "model"), ("wrapper", "needed_again")


def read_text(path: str | os.PathLike[str]) -> str:
    try:
        if Path(path).stat().st_size > MAX_BYTES:
            raise UsageError(f"{path} is over {MAX_BYTES:,} bytes, which is too large for a config file")
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
    return text_file.read(path)


def read_toml(path: str | os.PathLike[str]) -> dict[str, Any]:
    """A config file's keys, with dashes read as underscores."""
    text = read_text(path)
    if Path(path).suffix.lower() == ".py":
        raise UsageError(
            f"{path} is Python, and upslope runs no config. If it is a Zoo config, save its hyperparams dict as a .yml"
            " file, with each class as its name in quotes. Otherwise write the settings as TOML"
        )
    try:
        table = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        example = """Lines look like n_steps = 32 or activation = "relu"."""
        raise UsageError(f"{path} is not valid TOML: {error}. {example}") from error
    values = {key.replace("-", "_"): value for key, value in table.items()}
    if len(values) < len(table):
        raise UsageError(f"{path} sets one key twice, with dashes and with underscores")
    for key, value in values.items():
        if isinstance(value, dict) and not key.endswith("env_kwargs"):
            raise UsageError(f"{path} has a table [{key}]; settings go at the top level, under no heading")
        if key in _NAMES and not isinstance(value, str):
            raise UsageError(f"in {path}, {key} must be a name in quotes, not {value!r}")
        names = value if isinstance(value, list) else [value]
        if key in _LISTS and not all(isinstance(name, str) for name in names):
            raise UsageError(f"in {path}, {key} must be a list of names in quotes, not {value!r}")
        if any(isinstance(name, str) and "\0" in name for name in names):
            raise UsageError(f"in {path}, {key} holds a null character")
    if isinstance(values.get("needed_again"), str):
        values["needed_again"] = [values["needed_again"]]
    return values
