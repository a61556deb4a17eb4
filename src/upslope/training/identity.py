"""Which simulator a folder's scores came from, so that scores from different ones are never mixed."""

from __future__ import annotations

import contextlib
import json
import math
from pathlib import Path
from typing import Any, NamedTuple

from upslope.envs.checks.findings import skipping
from upslope.envs.checks.random_play import quietly, sample_play
from upslope.envs.fingerprint import Checksums, Fingerprint
from upslope.envs.native.env import NativeEnv
from upslope.envs.source import core
from upslope.envs.task import Task
from upslope.errors import UsageError
from upslope.settings.options import Options
from upslope.storage import run_folder
from upslope.storage.migrations import FORMAT
from upslope.training.tasks import Tasks


class Identity(NamedTuple):
    name: str
    code: Checksums
    data: Checksums | None  # None where no second copy could show which attributes are the same in every one
    inputs: Checksums  # of what makes it, and of the globals that it reads
    play: list[float]  # empty unless checksums say too little, and two new copies played alike

    def changes(self, other: Identity) -> list[str]:
        """The names of what differs, as far as both know."""
        if self.name != other.name:
            return ["its class"]
        code = [name for name in self.code | other.code if self.code.get(name) != other.code.get(name)]
        data = [f"the attribute {name}" for name in _differing(self.data or {}, other.data or {})]
        found = (code if self.code and other.code else []) or _differing(self.inputs, other.inputs) + data
        return found or ["what it returns for the same seed and actions"] * (not _agree(self.play, other.play))


def _differing(ours: Checksums, theirs: Checksums) -> list[str]:
    return [name for name in ours if theirs.get(name, ours[name]) != ours[name]]


def _agree(ours: list[float], theirs: list[float]) -> bool:
    """As far as both go, and but for another machine's rounding."""
    return all(math.isclose(x, y, rel_tol=1e-4, abs_tol=1e-6) for x, y in zip(ours, theirs, strict=False))


def identify(tasks: Tasks, options: Options, stack: contextlib.ExitStack) -> dict[str, Identity]:
    """Before any episode. With workers, a simulator may allow this process no second copy."""
    second_copy = not (options.workers or options.ray)
    known = {task: _identity(task, second_copy, stack) for task in dict.fromkeys(tasks)}
    return {role: known[task] for role, task in tasks._asdict().items()}


def _identity(task: Task, second_copy: bool, stack: contextlib.ExitStack) -> Identity:
    source, data, play = task.source, None, list[float]()
    fingerprint = Fingerprint(task.first, source.makers)
    copies = second_copy and task.copyable and not task.vector
    inputs = fingerprint.inputs(of_makers=not copies)

    def new() -> Any:
        return stack.enter_context(contextlib.closing(source.make()))

    if copies:
        first = fingerprint.data(task.first)
        with contextlib.suppress(Exception), quietly(), skipping(source.skipped):  # the run meets any fault again
            second = fingerprint.data(env := new())
            data = {name: checksum for name, checksum in first.items() if second.get(name) == checksum}
            if fingerprint.says_too_little() and not isinstance(core(env), NativeEnv):
                trace = sample_play(task, env)
                play = trace if _agree(trace, sample_play(task, new())) else []
    return Identity(source.id or type(core(task.first)).__name__, fingerprint.code(), data, inputs, play)


def write(folder: run_folder.RunFolder, identities: dict[str, Identity]) -> None:
    content = {"format": FORMAT} | {role: identity._asdict() for role, identity in identities.items()}
    folder.write(run_folder.ENVIRONMENT, json.dumps(content, indent=1).encode())


def read(path: Path) -> dict[str, Identity]:
    """Nothing, for a folder that has no such record."""
    if not (file := path / run_folder.ENVIRONMENT).exists():
        return {}
    try:
        content: Any = json.loads(file.read_bytes())
        found = {role: Identity(**content[role]) for role in Tasks._fields}
        return {
            role: Identity(str(name), {**code}, data and {**data}, {**inputs}, [float(x) for x in play])
            for role, (name, code, data, inputs, play) in found.items()
        }
    except (OSError, ValueError, TypeError, LookupError, OverflowError, RecursionError):
        raise UsageError(f"{file} cannot be read: mend it or delete it") from None


def check_unedited(path: Path, identities: dict[str, Identity], options: Options) -> bool:
    """Refuse to go on in a folder whose simulator has changed, unless that is meant. Says whether it has."""
    for role, before in read(path).items():
        if changes := before.changes(identities[role]):
            if "edited" in (options.skip_check or ()):
                return True
            named = ", ".join(changes[:3]) + f" and {len(changes) - 3} more" * (len(changes) > 3)
            raise UsageError(
                f"the {'simulator' if role == 'training' else 'evaluation environment'} has changed since {path} was"
                f" written ({named}), so the scores there no longer hold. {run_folder.way_on(path)}"
                " To go on there all the same, pass --skip-check edited."
            )
    return False
