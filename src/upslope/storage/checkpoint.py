"""Reading a run's checkpoint, and making sure that going back to it loses nothing."""

from __future__ import annotations

import contextlib
import functools
import logging
from pathlib import Path

from upslope.errors import UsageError
from upslope.interfaces import State
from upslope.storage import container, run_folder
from upslope.storage.validation import conform

log = logging.getLogger("upslope")


def read(path: Path) -> State | None:
    if not (path / run_folder.CHECKPOINT).exists():
        return None
    with container.reading_state(path / run_folder.CHECKPOINT, "checkpoint", f". {run_folder.way_on(path)}") as state:
        for policy in (state["policy"], *filter(None, [state["best"]])):
            container.check_policy(**policy)
        conform([state["history"]["totals"]["steps"]], [0], "steps")
        if "blocks" in state["algorithm"]:  # each is read when it is wanted, so that memory holds one at a time
            stamps = state["stamps"] = dict(state["algorithm"]["blocks"])
            state["algorithm"]["blocks"] = {
                name: functools.partial(_block, path, name, stamps[name]) for name in stamps
            }
        return state


def _block(path: Path, name: str, stamp: str) -> State:
    if not (where := run_folder.block_path(path, name)).is_file():
        raise UsageError(f"{where} is missing, and {run_folder.CHECKPOINT} needs it. {run_folder.way_on(path)}")
    with container.reading_state(where, "block", f". {run_folder.way_on(path)}") as state:
        if state["stamp"] != stamp:
            raise ValueError(f"it was not written for this {run_folder.CHECKPOINT}")
        return dict(state["block"])


def restoring(path: Path, saved: State | None) -> contextlib.AbstractContextManager[None]:
    """A block in which whatever cannot be made sense of is the checkpoint's fault."""
    if saved is None:
        return contextlib.nullcontext()
    what = f"{path / run_folder.CHECKPOINT} is damaged, or does not go with {run_folder.CONFIG}"
    return container.blaming(what, f". {run_folder.way_on(path)}")


def _saved_at(path: Path) -> tuple[int, bool]:
    """A policy file's step, and whether its run was cut short. One that cannot be read holds no work to lose."""
    with contextlib.suppress(UsageError), container.reading(path, "policy") as (_, description):
        return description["origin"]["steps"], bool(description["cut_short"])
    return 0, False


def _steps(saved: State | None) -> int:
    return int(saved["history"]["totals"]["steps"]) if saved else 0


def check_current(path: Path, saved: State | None, total: int) -> None:
    """Refuse to go back over a policy whose checkpoint has been taken away, or replaced by an earlier one."""
    steps, cut_short = _saved_at(path / run_folder.POLICY)
    if not (path / run_folder.POLICY).exists() or cut_short:
        return
    if saved is None:
        raise UsageError(
            f"{path} holds a trained policy but no {run_folder.CHECKPOINT}, so resuming would start"
            f" again over it. {run_folder.way_on(path)}"
        )
    # A run that fell hands over an earlier policy, and keeps its last under the number of its step.
    steps = max([steps, *(step for step, short in map(_saved_at, path.glob("policy-*.safetensors")) if not short)])
    if steps >= total and steps > _steps(saved):
        raise UsageError(
            f"{path} finished at step {steps:,}, but its {run_folder.CHECKPOINT} is from step {_steps(saved):,}."
            f" {run_folder.way_on(path)}"
        )


def keep_later_policies(folder: run_folder.RunFolder, saved: State | None) -> None:
    """Copy what was saved after the checkpoint: the run may stop sooner this time, or go another way."""
    for name in (run_folder.POLICY, run_folder.BEST):
        if (steps := _saved_at(folder.path / name)[0]) > _steps(saved):
            log.info("  kept     %s, which is later than the checkpoint", folder.keep(name, steps))
