"""The commands that train a candidate again, bit for bit."""

from __future__ import annotations

from pathlib import Path

from upslope.quoting import quote, quote_json, quote_path
from upslope.settings import imitation
from upslope.settings.disturbances import spelt_range
from upslope.settings.options import Options
from upslope.solver.journal import RaceJournal
from upslope.solver.problem import Problem
from upslope.storage.run_folder import read_config

AGAIN = "retrained"  # the folder that they train in


def commands(problem: Problem, journal: RaceJournal, name: str) -> list[str]:
    """Those of whatever it started from come first. There are none for a candidate that no run can repeat."""
    if not (path := journal.config_path(name)):
        return []
    config, start, folder = read_config(path), journal.candidates[name].start, path.parents[1] / AGAIN
    env = quote(problem.env) if isinstance(problem.env, str) else "ENV"
    if config["algorithm"] == "imitate":
        named = isinstance(problem.options.against, str) and problem.rule
        words = ["imitate", quote_path(named.name) if named else "RULE", env, *_flags(config)]
    else:
        words = ["train", config["algorithm"], env, "--config", _path(path)]
        words += ["--init", _path(folder / start)] if start else []
    before = commands(problem, journal, start) if start else []
    return [*before, " ".join(["upslope", *words, "--out", _path(folder / name)])] if before or not start else []


def _path(path: Path) -> str:
    return quote_path(str(path))


def _flags(config: dict[str, object]) -> list[str]:
    words = []
    for name in (*imitation.SETTINGS, *imitation.OPTIONS):
        flag, value = "--" + name.replace("_", "-"), config.get(name)
        if value is True:
            words.append(flag)
        elif name == "env_kwargs" and value:
            words += [flag, quote_json(Options.read(name, value))]
        elif name == "delay" and value:
            words += [flag, spelt_range(*Options.read(name, value))]
        elif value is not None and value is not False:
            words += [flag, *(quote(str(part)) for part in (value if isinstance(value, list) else [value]))]
    return words
