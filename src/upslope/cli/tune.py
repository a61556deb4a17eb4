"""The flags of `upslope tune`."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

from upslope.registry import ALGORITHMS, settings_class
from upslope.settings.options import Options
from upslope.settings.search import UNFIT, SearchOptions

# What a run's options mean in a search, where that is something else.
_HELP = {
    "steps": "environment steps in each trial (default: as in train)",
    "seed": "with --trials, the same seed gives the same winner (default: 0)",
    "out": "the search's folder; by default under runs/, where the same command finds it again",
    "eval_env": "score the trials on this environment instead",
    "eval_every": "steps between the evaluations that feed the plateau rule",
    "eval_episodes": "episodes that score a run (default: as many as are cheap, and at least 8)",
    "workers": "runs at a time, each in a process (default: one for each core)",
    "worker_timeout": "replace a worker that takes longer for one run (default: no limit)",
}


def add_parser(commands: Any, add_fields: Callable[..., None], env_help: str, json_help: str) -> None:
    tune = commands.add_parser(
        "tune", help="search for better settings", epilog="upslope tune ppo --help lists the flags."
    )
    algorithms = tune.add_subparsers(dest="algorithm", required=True)
    for name in ALGORITHMS:
        kind = settings_class(name)
        command = algorithms.add_parser(
            name,
            help=kind.__doc__,
            description="Try settings around the preset, race the best, and test the winner on unseen seeds.",
            usage="%(prog)s ENV [flags]",
            epilog="A range is LOW:HIGH, on a log scale if positive, or A,B,C. A schedule keeps its shape.",
        )
        command.add_argument("env", metavar="ENV", help=env_help)
        add_fields(command.add_argument_group("the search"), SearchOptions.fields())
        group = command.add_argument_group("its runs")
        add_fields(group, [_reworded(field) for field in Options.fields() if field.name not in UNFIT])
        group.add_argument("--config", metavar="FILE.toml", help="flags of a run as keys, such as n_steps = 32")
        group.add_argument("--no-preset", action="store_true", help="start from the defaults")
        group.add_argument("--json", action="store_true", help=json_help)
        add_fields(command.add_argument_group("settings; one that is given is held"), kind.fields(), defaults=False)


def _reworded(field: dataclasses.Field[Any]) -> Any:
    if field.name not in _HELP:
        return field
    reworded: Any = dataclasses.field(default=None, metadata={**field.metadata, "help": _HELP[field.name]})
    reworded.name = field.name
    return reworded
