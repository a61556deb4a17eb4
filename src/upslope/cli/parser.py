"""The command line's flags, made from the settings classes. Values stay text: those classes read them."""

from __future__ import annotations

import argparse
import dataclasses
import re
from collections.abc import Iterable
from typing import Any, NoReturn

from upslope.cli import imitate, tune
from upslope.errors import UsageError, did_you_mean
from upslope.registry import ALGORITHMS, owners, settings_class
from upslope.settings import foreign_names
from upslope.settings.fields import CLOSE, boolean
from upslope.settings.options import EnvOptions, Options

_ENV = "a Gymnasium id, module:Id-v0, or file.py:callable"
_POLICY = "a policy file, or a run folder for its latest policy"
_LIMIT = "a time limit to replace the environment's"
_JSON = "print the result on stdout as one JSON object"


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, argument_default=argparse.SUPPRESS, **options)
        self._negative_number_matcher = re.compile(r"-\.?\d")  # so that -1e3 is a value, not a flag

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See {self.prog} --help.")

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        parsed, rest = super().parse_known_args(args, namespace)
        if rest:
            word = rest[0].partition("=")[0]
            name = word.lstrip("-").replace("-", "_")
            others = owners(name) if word.startswith("--") else []
            advice = f" It is a setting of {' and '.join(others)}." if others and "_" not in word else ""
            known = [flag.lstrip("-") for flag in self._option_string_actions if flag.startswith("--")]
            advice = advice or (foreign_names.advice(name, flag=True) if "steps" in known else "")
            # The dashes would make any two flags look alike.
            advice = advice or did_you_mean(name.replace("_", "-"), known, CLOSE).replace(" '", " '--")
            raise UsageError(f"{self.prog} does not take {word}.{advice}")
        return parsed, rest


def _add_fields(group: Any, fields: Iterable[dataclasses.Field[Any]], defaults: bool = True) -> None:
    for field in fields:
        flag, default, text = field.name.replace("_", "-"), field.default, field.metadata["help"]
        if defaults and default is not None:
            shown = " ".join(map(str, default)) if isinstance(default, tuple) else str(default).lower()
            text += f" (default: {shown})"
        options = {"metavar": "X", **field.metadata["flag"]}
        if field.metadata["read"] is boolean:
            options = {"action": argparse.BooleanOptionalAction}
        group.add_argument(f"--{flag}", help=text, **options)


def build() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="upslope",
        description="Train control policies for Gymnasium environments.",
        epilog="Try: upslope train ppo CartPole-v1",
    )
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")

    command = commands.add_parser(
        "check",
        help="try a new environment for a few seconds",
        usage="%(prog)s ENV [flags]",
        description="Play at random, and report what would spoil training. Exits with 1 if there are findings.",
    )
    command.add_argument("env", metavar="ENV", help=_ENV)
    _add_fields(command, [field for field in EnvOptions.fields() if field.name in ("env_kwargs", "wrapper")])
    command.add_argument("--max-episode-steps", metavar="N", help=_LIMIT)
    command.add_argument("--json", action="store_true", help=_JSON)

    train = commands.add_parser(
        "train", help="train a policy", epilog="upslope train ppo --help lists the flags and settings."
    )
    algorithms = train.add_subparsers(dest="algorithm", required=True)
    for name in ALGORITHMS:
        kind = settings_class(name)
        command = algorithms.add_parser(
            name,
            help=kind.__doc__,
            description=f"{kind.__doc__} Settings layer as: defaults, the environment's preset, --config, flags.",
            usage="%(prog)s ENV [flags]",
            epilog="A schedule is linear:1e-3, linear:1e-3:1e-5, cosine:1e-3:1e-5 or piecewise:0=0.01,1e6=0.001.",
        )
        command.add_argument("env", metavar="ENV", help=_ENV)
        group = command.add_argument_group("the run")
        _add_fields(group, Options.fields())
        group.add_argument("--seeds", metavar="N", help="train N seeds side by side, into one folder")
        group.add_argument(
            "--config", metavar="FILE", help="a .toml with flags as keys, such as n_steps = 32, or an RL Zoo .yml"
        )
        group.add_argument("--no-preset", action="store_true", help="start from the defaults")
        group.add_argument("--json", action="store_true", help=_JSON)
        _add_fields(command.add_argument_group("settings"), kind.fields())

    tune.add_parser(commands, _add_fields, _ENV, _JSON)

    command = commands.add_parser(
        "resume",
        help="continue a run",
        usage="%(prog)s DIR [flags]",
        description="Flags default to what the run had. A higher --steps extends it; its schedules keep their length.",
    )
    command.add_argument("out", metavar="DIR", help="the run folder")
    _add_fields(command, Options.fields(on_resume="free"), defaults=False)
    command.add_argument("--json", action="store_true", help=_JSON)

    imitate.add_parser(commands, _add_fields).add_argument("--json", action="store_true", help=_JSON)

    command = commands.add_parser("eval", help="measure a policy or a rule", usage="%(prog)s POLICY [flags]")
    command.add_argument("policy", metavar="POLICY", help=f"{_POLICY}; a rule, as FILE.py:callable; or random")
    against = "others to play the same episodes"
    command.add_argument("--against", metavar="OTHER", nargs="+", action="extend", help=against)
    command.add_argument("--record", metavar="FILE", help="write every step as .csv or .npz, or draw them as .html")
    command.add_argument("--env", help=f"{_ENV} (default: the one it was trained on)")
    command.add_argument("--episodes", metavar="N", help="episodes to play (default: 100)")
    command.add_argument("--seed", metavar="N", help="chooses the episodes (default: 0)")
    command.add_argument("--max-episode-steps", metavar="N", help=_LIMIT)
    _add_fields(command, EnvOptions.fields())
    command.add_argument("--sample", action="store_true", help="draw actions as in training, not greedily")
    command.add_argument("--video", metavar="FILE", help="film the first episode into an .mp4 or .gif")
    command.add_argument("--json", action="store_true", help=_JSON)

    command = commands.add_parser("export", help="write a policy as an ONNX graph, or as C")
    command.add_argument("policy", metavar="POLICY", help=_POLICY)
    command.add_argument("path", metavar="FILE", help="NAME.onnx, or NAME.c, which comes with NAME.h")
    masks = "take an action mask (default: if it trained with masks)"
    command.add_argument("--masks", action=argparse.BooleanOptionalAction, help=masks)
    _add_fields(command, [field for field in EnvOptions.fields() if field.name == "model"])
    command.add_argument("--json", action="store_true", help=_JSON)

    command = commands.add_parser("report", help="chart and compare runs on one HTML page")
    command.add_argument("folders", metavar="DIR", nargs="+", help="run folders, or folders that hold some")
    command.add_argument("--out", metavar="FILE.html", help="default: report.html, inside DIR if there is just one")
    command.add_argument("--json", action="store_true", help=_JSON)
    return parser
