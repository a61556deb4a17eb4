"""Whether `env_backend="auto"` compiles a class.

It does where that changes nothing but the speed, and repays itself. Costs are estimated from counts and never from the
clock or the cache, so that a seed repeats.
"""

from __future__ import annotations

import contextlib
import gc
import io
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from upslope.compiler import object_graph
from upslope.compiler.refusal import Place, RefusalError
from upslope.envs.adapters.python import PythonEnvs
from upslope.envs.checks import findings
from upslope.envs.checks.random_play import quietly
from upslope.envs.generators import Generators
from upslope.envs.native import onlookers
from upslope.envs.native.choice import TOO_SHORT, DeclinedError, peeled
from upslope.envs.native.class_copies import CompiledClass
from upslope.envs.native.equivalence import random_play
from upslope.envs.source import Source
from upslope.gym_wrappers import layers

# Microseconds, fitted to the benchmarks' classes. Python's are on the low side, so that a doubt goes to Python.
_STEP, _LINE = 5.5, 0.15  # of Python: the adapter's share of a step, and a line
_TURN = 0.003  # of a loop, compiled
_SETUP, _VISIT, _CHARACTER = 100_000, 25.0, 2.0  # to compile: at least, and for each node visited and character of IR
_COMPARED_STEPS, _COMPARING, _VALUE = 2500, 140.0, 5.0  # in a short run; for each, and for each value of the state
_MARGIN = 3  # how many times over a run must repay the estimate
_COUNTED_STEPS = 40


def translated(source: Source, env: Any, held: set[int], steps: float) -> CompiledClass:
    """The first half of the decision, which leaves the instance as it is. Raises a DeclinedError.

    `held` has the ids of its parts that something else holds too.
    """
    with _declining():
        compiled = CompiledClass(source, env)
        translation, c = compiled.program.translation, compiled.program.context
        if not translation.finishes:
            raise DeclinedError("its reset or its step always raises", False)
        for reason, place in c.by_design.items():
            raise DeclinedError(f"{reason}: {_short(place)}")
        if translation.generators and not source.generators.enabled:
            raise DeclinedError("compiled code seeds every generator, and the randomness check is skipped")
        for name in c.dropped:
            raise DeclinedError(f"compiled code would leave out {name}")
        if not held.isdisjoint(map(id, layers(env))):
            raise DeclinedError("something else keeps each copy that is made, and would not see it stepped")
        for name in onlookers.read_on_closing(peeled(env), c.facts):
            raise DeclinedError(f"close reads {name}, which compiled code does not keep up to date")

        def see(other: Any) -> None:
            theirs = object_graph.ObjectGraph(other)
            for entry in onlookers.changed_by_playing(c.facts):
                if id(entry.value) in theirs.entries:
                    raise DeclinedError(f"it changes {entry.name}, which its copies share")
            for key, entry in c.facts.object_graph.entries.items():
                if key in held and not (entry.shared or key in theirs.entries or isinstance(entry.value, tuple)):
                    raise DeclinedError(f"something else keeps each copy's {entry.name}, and could read or change it")
            compiled.inputs = onlookers.SharedInputs(peeled(env), c.facts, theirs)

        def play(other: Any) -> None:
            compiled.python_cost = _STEP + _LINE * _lines_per_step(other)
            _check_repays(compiled, steps)

        compiled.look_at_copies(see, play)
        if compiled.unlike:
            raise DeclinedError(f"its copies may differ in {compiled.unlike}, so each would need compiling")
    return compiled


def finish(compiled: CompiledClass, steps: float) -> None:
    """The second half, which steps the instance."""
    found: list[findings.Finding] = []  # if Python is to train after all, it will find them for itself
    with _declining(), findings.Findings(found.append):
        compiled.begin()
    comparison = compiled.comparison
    if comparison.carried:
        raise DeclinedError(f"each episode inherits {', '.join(comparison.carried[:3])} from the one before")
    _check_repays(compiled, steps, comparison.work / comparison.steps, comparison.values / comparison.steps)
    for finding in found:
        findings.current().tell(*finding)


def _check_repays(compiled: CompiledClass, steps: float, turns: float = 0, values: float = 0) -> None:
    translation, python = compiled.program.translation, compiled.python_cost
    saving = python - 2 * _TURN * turns  # a compiled run may evaluate for as many steps as it trains
    if saving <= 0:
        raise DeclinedError("its time goes on large arrays, where NumPy may be faster than compiled code")
    cost = _SETUP + _VISIT * translation.visits * compiled.translations + _CHARACTER * len(translation.text)
    cost += _COMPARED_STEPS * (python + _COMPARING + _VALUE * values)
    if steps * saving < _MARGIN * cost:
        raise DeclinedError(TOO_SHORT)


@contextlib.contextmanager
def _declining() -> Iterator[None]:
    """Whatever goes wrong, Python can still train, and will meet any fault that is the class's own."""
    try:
        yield
    except DeclinedError:
        raise
    except RefusalError as refusal:
        raise DeclinedError(f"it does not compile: {refusal.reason}, in {_short(refusal.place)}", False) from None
    except Exception as error:
        reason = str(error).partition("\n")[0].partition("; leave")[0].partition(": leave")[0].rstrip(".")
        known = type(error).__module__.startswith("upslope")
        raise DeclinedError(reason if known else f"trying it raised {type(error).__name__}: {reason}", False) from None


def _short(place: Place) -> str:
    return f"{Path(place.file).name}, line {place.line}"


class _Traced(PythonEnvs):
    """It counts the lines of its first steps, which are those that the adapter would watch."""

    steps = lines = 0

    def _step(self, index: int, action: Any, watched: int) -> Any:
        return self._streams[index].step(lambda: self._trace(action))

    def _trace(self, action: Any) -> Any:
        self.steps, before, collecting = self.steps + 1, sys.gettrace(), gc.isenabled()
        gc.disable()  # a finalizer's lines would count
        sys.settrace(self._count)
        try:
            return self.envs[0].step(action)
        finally:
            sys.settrace(before)
            if collecting:
                gc.enable()

    def _count(self, frame: Any, event: str, argument: Any) -> Any:
        self.lines += 1
        return self._count


def _lines_per_step(env: Any) -> float:
    """Of Python, in libraries too. The same steps are played twice, so that caches are full when it counts."""
    with quietly(), contextlib.redirect_stdout(io.StringIO()):
        traced = _Traced([peeled(env)], owned=False, generators=Generators(enabled=True))
        for _ in range(2):
            traced.steps = traced.lines = 0
            random_play(traced, env.action_space, _COUNTED_STEPS)
    return traced.lines / traced.steps
