"""Finding out whether copies of an FMU share state.

A process loads a further library, or a Python module, only once, whichever copy's folder it is in.
"""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Sequence

from upslope.envs.fmu.instance import Instance
from upslope.envs.fmu.model import Model, Variable
from upslope.errors import RunError, UsageError

_shares: dict[int, bool] = {}  # by an FMU's checksum
_last: weakref.WeakValueDictionary[int, Instance] = weakref.WeakValueDictionary()


def open_instance(model: Model, inputs: Sequence[Variable], outputs: Sequence[Variable], step: float) -> Instance:
    if model.checksum not in _shares:
        _shares[model.checksum] = model.has_more_code and _disturb_each_other(model, inputs, step)
    if _shares[model.checksum] and (other := _last.get(model.checksum)) and other.is_open:
        raise UsageError(
            f"copies of {model.path.name} in one process share their state, through a library or a module in it."
            " Give each a process of its own, as with --n-envs 4 --workers 4."
        )
    _last[model.checksum] = instance = Instance(model, inputs, outputs, step)
    return instance


def _another(variable: Variable) -> float:
    """A value that it may have, other than its start."""
    start = variable.start or 0
    if variable.type == "Boolean":
        return not start
    x = min(start + 1, variable.high) if start < variable.high else max(start - 1, variable.low)
    return float(x) if variable.is_real else int(x)


def _disturb_each_other(model: Model, inputs: Sequence[Variable], step: float) -> bool:
    """Whether a copy that repeats itself when it is alone does otherwise while another one steps."""

    def trace(disturbed: bool) -> list[bytes | None]:
        with contextlib.ExitStack() as stack:
            ours, theirs = (stack.enter_context(contextlib.closing(Instance(model, inputs, [], step))) for _ in "ab")
            values = [_another(each) for each in inputs]

            def play() -> None:
                with contextlib.suppress(RunError):
                    theirs.start({})
                    theirs.step(0.0, values)

            return ours.trial({}, True, play if disturbed else bool)

    return (alone := trace(False)) != trace(True) and alone == trace(False)
