"""Deciding how each varied number reaches the simulator: as an attribute, or through the constructor.

One that has no effect would give false robustness, so both of its ends are played first.
"""

from __future__ import annotations

import contextlib
import dis
import inspect
import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from upslope.envs.adapters.python import PythonEnvs
from upslope.envs.attributes import Attribute, UnknownAttributeError
from upslope.envs.checks import findings
from upslope.envs.checks.random_play import play, quietly
from upslope.envs.env_schedule import EnvSchedule, OverwrittenError, Varied, kind_of
from upslope.envs.generators import Generators
from upslope.errors import UsageError
from upslope.gym_wrappers import layers
from upslope.settings.disturbances import ranges
from upslope.settings.requirements import info_names
from upslope.spaces.actions import Actions

if TYPE_CHECKING:
    from upslope.envs.source import Source

_FIRST_STEPS, _STEPS_TO_AGREE, _MOST_STEPS = 40, 300, 5000  # of random play


def plan(source: Source) -> list[Varied]:
    with source.borrowed() as env:
        return [_Probe(source, env, name, *ends).decide() for name, ends in ranges(source.vary).items()]


class _Probe:
    def __init__(self, source: Source, env: Any, name: str, low: float, high: float) -> None:
        self._source, self._env, self._name = source, env, name
        self._takes = name in (defaults := source.constructor_defaults())
        self._attribute = self._find()
        nominal = self._attribute.read(env) if self._attribute else defaults[name]
        self._varied = Varied(
            name, low, high, float, nominal if isinstance(nominal, int | float | np.generic) else None
        )

    def decide(self) -> Varied:
        varied = self._varied = self._varied._replace(kind=self._kind())
        low, high = (varied.low, varied.high) if varied.low < varied.high else (varied.nominal, varied.high)
        compared = low is not None and low != high
        furthest = max(varied.low, high, key=lambda end: abs(end - (varied.nominal or 0)))
        if self._attribute and (not self._takes or self._agree(furthest)):
            if not compared or self._differ(low, high, False):
                self._warn_of_derived_values()
                return varied
            if not self._takes:
                return self._refuse(low, high)
        if compared and not self._differ(low, high, True):
            self._refuse(low, high)
        if varied.low < varied.high and self._carries_state(furthest):
            message = (
                f"vary: {self._name} must go through the constructor, so each episode would have a new environment. But"
                " this one keeps something between episodes, which would be lost. Derive what depends on it in reset."
            )
            findings.refuser()("vary", message, self._name)
        return varied._replace(by_constructor=True)

    def _find(self) -> Attribute | None:
        try:
            attribute = Attribute(self._name, self._env, "vary")
        except UsageError as error:
            if self._takes:
                return None
            if isinstance(error, UnknownAttributeError) and not self._source.copyable:
                raise UsageError(f"{error} For an argument of its constructor, pass the class itself.") from None
            raise
        if len(attribute.steps) > 1 and self._source.copyable:
            with self._source.borrowed() as other:
                ours, theirs = attribute.container(self._env), attribute.container(other)
                if ours is theirs or (isinstance(ours, np.ndarray) and np.may_share_memory(ours, theirs)):
                    raise UsageError(
                        f"vary: every copy of the environment shares the {type(ours).__name__} that holds {self._name},"
                        " so one's draw would change all the others. Copy it in __init__."
                    )
        return attribute

    def _kind(self) -> type:
        """`mass = 1` goes through 1.5. An integer stays one only where a fraction fails, or would be cut off."""
        _, low, high, _, nominal, _ = self._varied
        kind, holder = kind_of(nominal), self._attribute and self._attribute.container(self._env)
        whole = low.is_integer() and high.is_integer() and (kind is not bool or 0 <= low <= high <= 1)
        if kind is bool or (kind is int and isinstance(holder, np.ndarray)):
            if not whole:
                what = "0 and 1" if kind is bool else "whole numbers, since its array has an integer dtype"
                raise UsageError(f"vary: {self._name} holds only {what}")
            return kind
        if not whole or (kind is float and nominal is not None):
            return float
        if low == high and kind is int:
            return int
        routes = [False] * bool(self._attribute) + [True] * self._takes
        fails = (self._fails(low + 0.5, route) and not self._fails(int(low), route) for route in routes)
        return int if any(fails) else float

    def _fails(self, value: float, by_constructor: bool) -> bool:
        return isinstance(self._trace(value, by_constructor, _STEPS_TO_AGREE, type(value))[-1], str)

    def _agree(self, value: float) -> bool:
        """Whether setting the attribute is as good as passing it to the constructor."""
        try:
            by_attribute, by_constructor = (
                self._trace(value, route, _STEPS_TO_AGREE, state=True) for route in (False, True)
            )
        except UsageError:  # as where reset restores it, or it has no setter
            return False
        return by_attribute == by_constructor

    def _differ(self, low: float, high: float, by_constructor: bool) -> bool:
        for steps in (_FIRST_STEPS, _MOST_STEPS):
            lower, higher = (self._trace(value, by_constructor, steps) for value in (low, high))
            if lower != higher or isinstance(lower[-1], str):  # a simulator that fails will say so in the run
                return True
        return False

    def _carries_state(self, value: float) -> bool:
        """Whether a seed plays otherwise the second time, though it plays the same in every new copy."""
        first, other = (self._trace(value, True, _FIRST_STEPS, times=times) for times in (2, 1))
        return len(first) == 2 * len(other) and first[: len(other)] == other != first[len(other) :]

    def _trace(
        self,
        value: float,
        by_constructor: bool,
        steps: int,
        kind: type | None = None,
        times: int = 1,
        state: bool = False,
    ) -> list[Any]:
        """What random play gives in a new copy, and with `state` the numbers that it then holds.

        If it fails, the last item is the name of the error.
        """
        trace: list[Any] = []
        with quietly(), np.errstate(all="ignore"), contextlib.ExitStack() as stack:
            setting, schedule = self._varied._replace(low=value, high=value, kind=kind or self._varied.kind), None
            if self._attribute and not by_constructor:
                env = stack.enter_context(self._source.borrowed())
                self._attribute.write(env, setting.kind(value))
                stack.callback(self._attribute.write, env, setting.nominal)
                schedule = EnvSchedule((), env, [setting])
            try:
                if by_constructor:
                    env = stack.enter_context(self._source.borrowed({self._name: setting.kind(value)}))
                for _ in range(times):
                    trace.extend(itertools.islice(self._moments(env, schedule, stack), steps))
                held = vars(env.unwrapped).items() if state else ()
                trace += [(name, x) for name, x in held if isinstance(x, int | float) and x == x]
            except OverwrittenError as error:
                raise UsageError(str(error).partition(": ")[2]) from None
            except Exception as error:
                trace.append(type(error).__name__)
        return trace

    def _moments(self, env: Any, schedule: EnvSchedule | None, stack: contextlib.ExitStack) -> Iterator[Any]:
        envs = PythonEnvs([env], 0, False, schedule, None, Generators(self._source.generators.enabled))
        stack.callback(envs.close)
        required = info_names(self._source.require)
        for obs, masks, rewards, outcomes, _ in play(envs, Actions(env.action_space), 0):
            figures = repr([envs.info(0).get(name) for name in required])
            yield hash((obs.tobytes(), masks.tobytes(), rewards.item(), outcomes.item(), figures))

    def _refuse(self, low: float, high: float) -> Varied:
        cause = (
            "The simulator seems not to use it."
            if self._takes or not self._name.isidentifier()
            else "Perhaps __init__ derives other values from it: have the constructor take it, or derive them in reset."
        )
        message = (
            f"vary: {self._name}={low:g} and {self._name}={high:g} play identical episodes, so varying it would show"
            f" nothing. {cause}"
        )
        findings.refuser()("vary", message, self._name)
        return self._varied

    def _warn_of_derived_values(self) -> None:
        assert self._attribute
        holders = [*layers(self._env), self._attribute.holder(self._env)]
        classes = {kind for holder in holders for kind in type(holder).__mro__}
        makers = (vars(kind).get(name) for kind in classes for name in ("__init__", "__post_init__"))
        key = self._attribute.steps[-1][1]
        if not self._takes and any(_reads(maker, key) for maker in makers if inspect.isfunction(maker)):
            message = (
                f"__init__ reads {self._name}, and what it derives from that will not vary with it."
                " If that matters, have the constructor take it, or derive those values in reset."
            )
            findings.current().tell("vary", message, self._name)


def _reads(function: Any, key: Any) -> bool:
    """Whether it reads an attribute or an item of this name, or may take it from its **kwargs."""
    if (
        function.__code__.co_flags & inspect.CO_VARKEYWORDS
        and isinstance(key, str)
        and key in function.__code__.co_consts
    ):
        return True
    return isinstance(key, str) and any(
        step.argval == key and (step.opname == "LOAD_ATTR" or after.opname == "BINARY_SUBSCR" or after.argrepr == "[]")
        for step, after in itertools.pairwise(dis.get_instructions(function))
    )
