"""A model that runs its own loop and asks for decisions, as an environment. Each episode runs in a greenlet."""

from __future__ import annotations

import contextvars
import functools
import gc
import inspect
import sys
import traceback
import weakref
from collections.abc import Callable, Mapping, Sequence
from types import CodeType
from typing import Any

import gymnasium
import numpy as np

from upslope.envs.adapters.foreign import REPEATED, ForeignEnv, factory
from upslope.errors import RunError, UsageError, did_you_mean, require
from upslope.spaces.actions import Actions
from upslope.spaces.names import checked
from upslope.spaces.observations import Observations
from upslope.spaces.tree import Space

_MOST_EMPTY, _MOST_PLAYED_OUT = 100, 100_000  # episodes in a row with no decision; decisions after being cut short


def from_simulation(
    simulate: Callable[..., Any],
    observation_space: Space,
    action_space: Space,
    *,
    observation_names: Sequence[str] | None = None,
    action_names: Sequence[str] | None = None,
) -> Callable[..., gymnasium.Env[Any, Any]]:
    """A factory of Gymnasium environments, from a model that keeps its own loop, as one in SimPy does.

    `simulate(decide, rng)` plays one episode, and draws from the NumPy generator `rng`. At each decision it calls
    `action = decide(obs, reward=0.0, mask=None, info=None)`, with the reward earned since the decision before. It may
    return a last reward, or that and a last info. The factory's keywords, and `vary`, set its further arguments.
    """
    require("greenlet", "from_simulation", "simulation")
    if not callable(simulate):
        raise UsageError(f"from_simulation takes a function simulate(decide, rng), not {simulate!r:.100}")
    if inspect.isgeneratorfunction(simulate) or inspect.iscoroutinefunction(simulate):
        raise UsageError("simulate must be a plain function. For SimPy, start the processes in it and call env.run()")
    Observations(observation_space), Actions(action_space)  # these refuse an unknown space
    names = checked("observation", observation_space, observation_names), checked("action", action_space, action_names)
    name = getattr(simulate, "__name__", type(simulate).__name__)
    return factory(name, SimulationEnv, simulate, (observation_space, action_space), names)


def _parameters(simulate: Callable[..., Any], given: dict[str, Any]) -> dict[str, Any]:
    signature = inspect.signature(simulate)
    named = [each for each in signature.parameters.values() if each.kind is not each.VAR_POSITIONAL][2:]
    try:
        signature.bind(None, None, **given)
    except TypeError as error:
        hints = (did_you_mean(name, [each.name for each in named]) for name in given)
        raise UsageError(f"cannot call simulate(decide, rng) with {given}: {error}.{''.join(hints)}") from None
    return {each.name: each.default for each in named if each.default is not each.empty} | given


@functools.lru_cache(256)
def _is_under_ctypes(stack: frozenset[CodeType]) -> bool:
    """An exception cannot pass a ctypes callback: C would go on, with a result that was never set."""
    callbacks = (thing for thing in gc.get_objects() if type(thing).__name__ == "CThunkObject")
    functions = (part for callback in callbacks for part in gc.get_referents(callback))
    return any(getattr(getattr(each, "func", each), "__code__", None) in stack for each in functions)


class _Episode:
    """The model's side. It holds no greenlet of the model's, so that one which is dropped is still unwound."""

    def __init__(self, greenlet: Any, actions: Actions) -> None:
        self.greenlet, self.driver, self._actions = greenlet, greenlet.getcurrent(), actions
        self.played_out: int | None = None  # decisions since it was cut short

    def decide(self, obs: Any, reward: float = 0.0, mask: Any = None, info: Mapping[str, Any] | None = None) -> Any:
        if self.played_out is None:
            info = {} if info is None else {**info}
            if mask is not None:
                info["action_mask"] = mask
            try:
                return self.driver.switch((weakref.ref(self.greenlet.getcurrent()), obs, reward, info))
            except self.greenlet.GreenletExit:
                self.played_out = 0
                if not _is_under_ctypes(frozenset(frame.f_code for frame, _ in traceback.walk_stack(sys._getframe()))):
                    raise
        self.played_out += 1
        if self.played_out > _MOST_PLAYED_OUT:
            self.driver.switch()
        return self._idle_action(mask)

    def _idle_action(self, mask: Any) -> Any:
        """For a model that cannot be unwound, and must be played to its end."""
        actions, controls = self._actions, self._actions.rest()
        if mask is not None:
            actions.write_flags(mask, flags := np.zeros(actions.n_logits, bool))
            controls[: len(actions.sizes)] += [part.argmax() for part in np.split(flags, actions.sizes.cumsum()[:-1])]
        return actions.decoder()(controls)


class SimulationEnv(ForeignEnv):
    kind = "a simulation that runs its own loop"

    def __init__(self, simulate: Callable[..., Any], spaces: Any, names: Any, /, **parameters: Any) -> None:
        parameters.pop("render_mode", None)
        self.simulate, self.params = simulate, _parameters(simulate, parameters)
        (self.observation_space, self.action_space), (self.observation_names, self.action_names) = spaces, names
        self._actions = Actions(self.action_space)
        self._model: Any = None

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        import greenlet

        self.close()
        super().reset(seed=seed)
        for _ in range(_MOST_EMPTY):
            self._episode, self._model = _Episode(greenlet, self._actions), greenlet.greenlet(self.simulate)
            self._model.gr_context = contextvars.copy_context()
            asked = self._model.switch(self._episode.decide, self.np_random, **self.params)
            if self._model:
                self._asking, self._obs, self._owed, self._info = asked
                return self._obs, self._info
        raise UsageError(f"simulate ended {_MOST_EMPTY} times in a row without calling decide")

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not self._model:
            raise gymnasium.error.ResetNeeded("the episode is over, or has not begun: call reset")
        result, owed, self._owed = self._asking().switch(action), self._owed, 0.0
        if self._model:
            self._asking, self._obs, reward, self._info = result
            return self._obs, reward + owed if owed else reward, False, False, self._info
        has_info = isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], Mapping)
        repeated = self._info and self._info | {REPEATED: "the last decision"}
        reward, info = result if has_info else (result, repeated)
        try:
            return self._obs, float(0.0 if reward is None else reward) + owed, True, False, {**info}
        except (TypeError, ValueError):
            raise UsageError(f"simulate may return a last reward, or that and an info, not {result!r:.200}") from None

    def lacks(self, name: str) -> str:
        has = f"Its parameters are {', '.join(self.params)}." if self.params else "Give it one, with a default."
        return f"simulate has no keyword argument {name!r}.{did_you_mean(name, self.params)} {has}"

    def close(self) -> None:
        model, self._model = self._model, None
        if model:
            model.throw()
            if model:
                raise RunError(
                    f"simulate was cut short, and still went on for {_MOST_PLAYED_OUT:,} decisions. Let GreenletExit"
                    " pass (write `except Exception`, not a bare `except`), or give its loop an end."
                )
