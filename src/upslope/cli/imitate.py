"""The flags of `upslope imitate`."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any

from upslope.settings import imitation
from upslope.settings.options import Options

_HELP = {"steps": "times to ask the teacher", "eval_episodes": "episodes that student and teacher are compared on"}


def add_parser(commands: Any, add_fields: Callable[[Any, Iterable[dataclasses.Field[Any]]], None]) -> Any:
    command = commands.add_parser(
        "imitate",
        help="fit a policy to a rule, another policy or a log",
        usage="%(prog)s TEACHER ENV [flags]",
        description="Then improve on the teacher with: upslope train ppo ENV --init DIR",
    )
    teacher = "FILE.py:callable, a policy file or run folder, or recorded episodes as .csv or .npz"
    command.add_argument("teacher", metavar="TEACHER", help=teacher)
    command.add_argument("env", metavar="ENV", help="a Gymnasium id, module:Id-v0, or file.py:callable")
    for name, text in _HELP.items():
        flag = "--" + name.replace("_", "-")
        command.add_argument(flag, metavar="N", help=f"{text} (default: {imitation.DEFAULTS[name]})")
    add_fields(command, [field for field in Options.fields() if field.name in {*imitation.OPTIONS} - {*_HELP}])
    add_fields(command, [field for field in imitation.Imitation.fields() if field.name in imitation.SETTINGS])
    return command
