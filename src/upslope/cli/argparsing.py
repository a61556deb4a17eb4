"""argparse, with flags made from `setting` fields, and help at two lengths. Values stay text: the fields read them."""

from __future__ import annotations

import argparse
import dataclasses
import re
from collections.abc import Iterable
from typing import Any, NoReturn

from upslope.errors import UsageError, did_you_mean
from upslope.registry import owners
from upslope.settings import foreign_names
from upslope.settings.fields import CLOSE, boolean


class _HelpAll(argparse.Action):
    def __call__(self, parser: Any, *args: Any, **kwargs: Any) -> None:
        for action, text in parser.advanced:
            action.help = text
        parser.print_help()
        parser.exit()


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, argument_default=argparse.SUPPRESS, **options)
        self._negative_number_matcher = re.compile(r"-\.?\d")  # so that -1e3 is a value, not a flag
        self._brief = False
        self._lists: list[str] = []  # the flags given that take any number of values
        self.advanced: list[tuple[argparse.Action, str]] = []  # the flags that only --help-all shows, and their help

    def add_help_all(self) -> None:
        """From here on, `--help` leaves out the fields that are not everyday ones."""
        self._brief = True
        self.add_argument("--help-all", action=_HelpAll, nargs=0, help="show every flag and setting, and exit")

    def add_fields(
        self, fields: Iterable[dataclasses.Field[Any]], group: Any = None, default: str | None = "default", **helps: str
    ) -> None:
        """`default` labels a field's default value, or is None to leave it out. `helps` replaces fields' help."""
        for field in fields:
            text = helps.get(field.name, field.metadata["help"])
            if default and field.default is not None and field.name not in helps:
                values = field.default if isinstance(field.default, tuple) else [field.default]
                text += f" ({default}: {' '.join(map(str, values)).lower()})"
            text = text.replace("%", "%%")
            options = {"metavar": "X", **field.metadata["flag"]}
            if field.metadata["read"] is boolean:
                options = {"action": argparse.BooleanOptionalAction}
            action = (group or self).add_argument(f"--{field.name.replace('_', '-')}", help=text, **options)
            if self._brief and not field.metadata["everyday"]:
                action.help = argparse.SUPPRESS
                self.advanced.append((action, text))

    def error(self, message: str) -> NoReturn:
        if message.startswith("the following arguments are required") and self._lists:
            message += f". {self._lists[0]} takes all the words after it, so put it last"
        raise UsageError(f"{message}. See {self.prog} --help.")

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        flags = self._option_string_actions
        self._lists = [word for word in args or () if word in flags and flags[word].nargs in ("+", "*")]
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
