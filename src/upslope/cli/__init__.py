"""The `upslope` command."""

from __future__ import annotations

import contextlib
import importlib
import json
import os
import sys
import time
import traceback
from collections.abc import Sequence

from upslope.cli.outcome import Outcome
from upslope.cli.parser import build, with_rule_marked
from upslope.errors import RunError, UsageError
from upslope.imports import kept_for_good
from upslope.training import signals

_MODULES = {"eval": "evaluate"}  # where a command's module has another name
began = 0.0  # when the command did, before its imports: `solve` counts them against its time


def _print(text: str) -> None:
    try:
        print(text, flush=True)
    except BrokenPipeError:  # as under `head`. Python would flush again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. The exit code is 0 when done, 1 for a failed run, 2 for bad usage, 130 or 143 for a signal."""
    global began
    began = time.monotonic()
    try:
        parser = build()
        flags = vars(parser.parse_args(with_rule_marked(sys.argv[1:] if argv is None else argv)))
        if flags.pop("version", False):
            from importlib import metadata

            print(f"upslope {metadata.version('upslope')}")
            return 0
        name, as_json = flags.pop("command", None), flags.pop("json", False)
        if name is None:
            parser.print_help(sys.stderr)
            return 2

        # With --json, what an environment prints must not get into the one object on stdout.
        with signals.watched(), contextlib.redirect_stdout(sys.stderr) if as_json else contextlib.nullcontext():
            with kept_for_good() if argv is None else contextlib.nullcontext():  # then the process is ours
                command = importlib.import_module(f"upslope.cli.{_MODULES.get(name, name)}")  # and Numba, only now
            outcome: Outcome = command.run(**flags)
        if as_json or outcome.text:
            _print(json.dumps(outcome.data) if as_json else outcome.text.encode(errors="backslashreplace").decode())
        return outcome.code
    except (UsageError, RunError) as error:
        print(f"upslope: {error}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        return 130
    except Exception:
        traceback.print_exc()  # most likely from the user's own code, where they will want the line
        return 1
