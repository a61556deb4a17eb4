"""`upslope.from_fmu`."""

from __future__ import annotations

import math
import os
import weakref
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import gymnasium
import numpy as np
from gymnasium import spaces

from upslope.envs.adapters.foreign import ForeignEnv, factory
from upslope.envs.fmu.instance import Instance
from upslope.envs.fmu.model import Model, Variable
from upslope.envs.fmu.sharing import open_instance
from upslope.errors import RunError, UsageError, require
from upslope.interfaces import Array
from upslope.settings.fields import number, read_as, several

Values: TypeAlias = dict[str, float]
TIME, _FLOAT32 = "time", np.dtype(np.float32)


class _Wiring(NamedTuple):
    model: Model
    action_space: spaces.Space[Any]
    inputs: list[Variable]  # the actions, and then the disturbances
    outputs: list[str]
    step: float
    steps: int


def from_fmu(
    path: str | os.PathLike[str],
    *,
    inputs: Mapping[str, tuple[float, float]],
    outputs: Sequence[str],
    step: float,
    duration: float,
    reward: Callable[[Values], float],
    parameters: Mapping[str, Any] | None = None,
    terminated: Callable[[Values], bool] | None = None,
    disturbances: Mapping[str, Callable[[float, np.random.Generator], float]] | None = None,
) -> Callable[..., gymnasium.Env[Any, Any]]:
    """A factory of Gymnasium environments, from an FMI 2 or 3 co-simulation FMU. An FMU is native code: trust it first.

    `inputs` are the actions, each with its range, and `outputs` the observations. `step` and `duration` are in the
    model's time. `reward` and `terminated` get a dict of the inputs, the outputs and "time" after each step, which is
    also that step's info. `disturbances` are inputs that follow a function of the time and a NumPy generator.
    `parameters` are set before each episode. The factory's keyword arguments, `vary` and `env_schedule` set them too.
    """
    require("fmpy", "from_fmu", "fmu")
    model, disturbances = Model(Path(path).expanduser()), dict(disturbances or {})
    step, duration = (read_as(name, number(0, above=True), x) for name, x in (("step", step), ("duration", duration)))
    if not math.isclose(steps := duration / step, round(steps)):
        raise UsageError(f"duration must be a whole number of steps of {step:g}, not {steps:.6g}")
    functions = {"reward": reward, "terminated": terminated or bool} | {f"{k}": v for k, v in disturbances.items()}
    for name in (name for name, function in functions.items() if not callable(function)):
        raise UsageError(f"{name} must be a function, not {functions[name]!r:.100}. A constant goes in parameters.")
    if not (isinstance(inputs, Mapping) and inputs):
        raise UsageError(f'inputs must give each action its range, as in {{"power": (0, 10)}}, not {inputs!r:.100}')
    for name in (*inputs.keys() & disturbances.keys(), *(parameters or {}).keys() & (inputs.keys() | disturbances)):
        raise UsageError(f"{name} may be only one of an input, a disturbance and a parameter")

    numbers = [each for each in model.variables.values() if each.is_number]
    settable = [each for each in numbers if each.causality == "input"]
    acted = [model.find("inputs", name, settable, "inputs") for name in inputs]
    driven = [model.find("disturbances", name, settable, "inputs") for name in disturbances]
    observed = list(dict.fromkeys(several(str)(outputs)))
    for name in (name for name in observed or [None] if name != TIME):
        model.find("outputs", name, numbers, "variables")
    wiring = _Wiring(model, _action_space(acted, list(inputs.values())), acted + driven, observed, step, round(steps))
    make = factory(model.path.stem, FmuEnv, wiring, reward, terminated, list(disturbances.values()), parameters or {})
    make()  # which checks the parameters
    return make


def _action_space(variables: list[Variable], given: list[Any]) -> spaces.Space[Any]:
    """Integers and Booleans alone are choices. Beside a real number, they are rounded."""
    ranges = [
        read_as(f"inputs: {each.name}", several(_finite), ends) for each, ends in zip(variables, given, strict=True)
    ]
    for each, ends in zip(variables, ranges, strict=True):
        if len(ends) != 2 or ends[0] >= ends[1]:
            raise UsageError(f"inputs: {each.name} needs a range (low, high), not {ends}")
        each.converted(ends[0]), each.converted(ends[1])
    low: Array
    high: Array
    low, high = np.transpose(ranges)
    if any(each.is_real for each in variables):
        limits = np.transpose([(each.low, each.high) for each in variables]).astype(float)
        low, high = low.astype(np.float32), high.astype(np.float32)  # which must not round past the model's own limits
        low = np.where(low < limits[0], np.nextafter(low, high), low)
        return spaces.Box(low, np.where(high > limits[1], np.nextafter(high, low), high))
    counts, firsts = (high - low + 1).astype(np.int64), low.astype(np.int64)
    return (
        spaces.MultiDiscrete(counts, start=firsts) if len(counts) > 1 else spaces.Discrete(counts[0], start=firsts[0])
    )


def _finite(value: Any) -> float:
    return float(number()(int(value) if isinstance(value, bool) else value))


class FmuEnv(ForeignEnv):
    kind = "an FMU"

    def __init__(
        self, wiring: _Wiring, reward: Any, terminated: Any, disturbances: list[Any], parameters: Any, /, **more: Any
    ) -> None:
        model, names = wiring.model, [each.name for each in wiring.inputs]
        self.reward, self.terminated, self.disturbances, self.checksum = (
            reward,
            terminated,
            disturbances,
            model.checksum,
        )
        self.action_space, self.action_names = wiring.action_space, names[: len(names) - len(disturbances)]
        self.observation_space = spaces.Box(-np.inf, np.inf, (len(wiring.outputs),), np.float32)
        self.observation_names, self.step_size, self.max_episode_steps = wiring.outputs, wiring.step, wiring.steps

        more.pop("render_mode", None)
        settable = [each for each in model.variables.values() if each.start is not None and each.name not in names]
        self.params = {each.name: each.start for each in settable}
        self._given = {*parameters, *more}  # the other start values are left to the FMU
        for name, value in {**parameters, **more}.items():
            self.params[name] = model.find("parameters", name, settable, "parameters").converted(value)

        whole = (each for each in model.variables.values() if each.is_number and not each.is_real)
        self.whole = {each.name: "Boolean" if each.type == "Boolean" else "Integer" for each in whole}
        self._wiring = wiring
        self._instance: Instance | None = None
        self._age: int | None = None  # None between episodes
        self._sees_time = TIME in wiring.outputs
        self._rounded = [place for place, each in enumerate(wiring.inputs) if not each.is_real]
        keys = (*names, *(name for name in wiring.outputs if name != TIME), TIME)
        self._places = [(key, place) for place, key in enumerate(keys)]

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Values]:
        super().reset(seed=seed)
        (model, _, inputs, outputs, step, _), self._age = self._wiring, None
        self._next = [function(0.0, self.np_random) for function in self.disturbances]
        starts = self._settable([each.start or 0 for each in inputs[: len(self.action_names)]] + self._next)
        self._given |= {name for name, x in self.params.items() if x != model.variables[name].start}
        first = {
            (each := model.variables[name]): each.converted(x) for name, x in self.params.items() if name in self._given
        }
        first |= list(zip(inputs, starts, strict=True))[len(self.action_names) :]
        read = [model.variables[name] for name in outputs if name != TIME]
        if not (instance := self._instance):
            instance = self._instance = open_instance(model, inputs, read, step)
            self._release = weakref.finalize(self, instance.close)
            self._release.atexit = False
        instance.start(first)
        self._age = 0
        numbers = [*starts, *instance.read(), 0.0]
        values = {key: numbers[place] for key, place in self._places}
        return np.array([values[name] for name in outputs], np.float32), values

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Values]:
        if (age := self._age) is None or not (instance := self._instance):
            raise gymnasium.error.ResetNeeded("the episode is over, or has not begun: call reset")
        inputs = action.tolist() if type(action) is np.ndarray and action.ndim == 1 else np.ravel(action).tolist()
        time, self._age = age * self.step_size, None
        if self.disturbances:
            inputs += [function(time, self.np_random) for function in self.disturbances] if age else self._next
        if self._rounded or self.disturbances:
            inputs = self._settable(inputs)
        ended = instance.step(time, inputs)
        outputs, values = instance.read(), {}
        inputs += outputs
        inputs.append(instance.end_time() if ended else (age + 1) * self.step_size)
        for key, place in self._places:  # twice as fast as a comprehension, or dict(zip(...))
            values[key] = inputs[place]
        obs = np.array([values[name] for name in self.observation_names] if self._sees_time else outputs, _FLOAT32)
        try:
            reward, ended = (
                self.reward(values),
                ended or (self.terminated is not None and bool(self.terminated(values))),
            )
        except KeyError as error:
            error.add_note(f"The values are {', '.join(values)}. To read another variable, add it to outputs.")
            raise
        self._age = None if ended else age + 1
        return obs, reward, ended, not ended and age + 1 == self.max_episode_steps, values

    def lacks(self, name: str) -> str:
        return self._wiring.model.lacks(name, map(self._wiring.model.variables.__getitem__, self.params), "parameters")

    def close(self) -> None:
        if self._instance:
            self._instance = None
            self._release()

    def _settable(self, inputs: list[Any]) -> list[Any]:
        try:
            fits = len(inputs) == len(self._wiring.inputs) and math.isfinite(sum(inputs))
        except TypeError:
            fits = False
        if not fits:
            names = ", ".join(each.name for each in self._wiring.inputs)
            raise RunError(f"the inputs {names} must be one finite number each, not {inputs}")
        for place in self._rounded:
            inputs[place] = round(float(inputs[place]))
        return inputs
