"""Giving each episode its own stream of every generator that `reset`'s seed does not reach.

A generator that one copy holds is seeded before each reset. One that is shared, as `np.random` is, takes the
episode's state for the length of each call, and then gets its own back.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

from upslope.envs.checks import findings, randomness
from upslope.envs.generator_state import GeneratorState, global_generators, state_of

_FIRST_CALLS, _THEN_EVERY = 256, 251  # which have every global generator swapped, to see if they draw from it
_SAMPLES = 7  # of the steps that are watched later, one in so many is such a call
_lock = threading.RLock()  # the global generators are the whole process's


def _seed_for(seed: int, place: int) -> int:
    return (seed + 0x9E3779B9 * (place + 1)) & 0xFFFFFFFF


_PLACES = {"np.random": 0, "random": 1, "torch": 2}  # a copy's own generators come after these


class Generators:
    """What is known of one environment's draws, in all of its copies. Unless `enabled`, nothing is touched."""

    def __init__(self, enabled: bool) -> None:
        self.enabled = enabled
        self.drawn: dict[str, GeneratorState] = {}  # the global generators that every call must have swapped
        self.calls = self.samples = 0
        self.holders: dict[int, int] = {}  # for the id of each generator object, how many open copies reach it
        self.holds_any: bool | None = None  # known once a copy has been reset
        self.making_draws: set[str] = set()  # the global generators that making a copy draws from
        self.outside: dict[str, Any] = {}  # the global states as the first calls ended

    def make(self, function: Callable[[], Any], index: int) -> Any:
        """Make the run's copy with this index, which draws the same in any process.

        `random` is only watched: programs name scratch files and ports by it, and those must differ between runs.
        """
        if not self.enabled:
            return function()
        generators = global_generators()
        before = (pythons := generators.pop("random")).get()
        result, drawn = _swapped(generators, {}, index, function)
        self.making_draws.update(drawn, ["random"] * (pythons.get() != before))
        return result


def _swapped(
    generators: dict[str, GeneratorState], states: dict[str, Any], seed: int, function: Callable[[], Any]
) -> tuple[Any, list[str]]:
    """Call with each generator in its state, or else newly seeded. Also gives the names of those that moved."""
    with _lock:
        outside = [generator.get() for generator in generators.values()]
        try:
            for name, generator in generators.items():
                if name in states:
                    generator.set(states[name])
                else:
                    generator.seed(_seed_for(seed, _PLACES[name]))
                    states[name] = generator.get()
            result, before = function(), dict(states)
            states.update({name: generator.get() for name, generator in generators.items()})
        finally:
            for generator, state in zip(generators.values(), outside, strict=True):
                generator.set(state)
    return result, [name for name in generators if states[name] != before[name]]


class Streams:
    """One copy's share of the generators. Its calls go through `reset`, and through `step` while it is `needed`."""

    def __init__(self, known: Generators, env: Any) -> None:
        self._known, self._env = known, env
        self._tell, self._refuse = findings.current().tell, findings.refuser()
        self._seed, self._states = 0, dict[str, Any]()
        self._held: dict[str, tuple[int, Any, GeneratorState]] | None = None  # each one's place, itself and its handle

    @property
    def needed(self) -> bool:
        known = self._known
        return known.enabled and bool(known.drawn or known.calls < _FIRST_CALLS or (self._held and self._shared()))

    def reset(self, function: Callable[[], Any], seed: int | None) -> Any:
        """With no seed, the streams go on."""
        if seed is None or not self._known.enabled:
            return self.step(function)
        first = self._held is None
        if first:
            self._find()
            self._build_lazily(function, seed)
        assert self._held is not None
        self._seed, self._states, shared = seed, {}, self._shared()
        for name, (place, _, generator) in self._held.items():
            outside = generator.get() if name in shared else None
            generator.seed(_seed_for(seed, place))
            if name in shared:
                self._states[name] = generator.get()
                generator.set(outside)
        result = self.step(function)
        if first and self._known.holds_any is not False:
            self._forget_replaced()
        return result

    def step(self, function: Callable[[], Any], sampled: bool = False) -> Any:
        """A call that is `sampled` stands for the many that do not come through here."""
        known = self._known
        known.calls, known.samples = known.calls + 1, known.samples + sampled
        due = known.calls <= _FIRST_CALLS or not (known.samples % _SAMPLES if sampled else known.calls % _THEN_EVERY)
        probing = known.enabled and due
        shared = self._shared()
        if not (generators := (global_generators() if probing else known.drawn) | shared):
            return function()
        for name in shared.keys() - self._states.keys():  # it was this copy's alone until now
            self._states[name] = shared[name].get()
        result, moved = _swapped(generators, self._states, self._seed, function)
        for name in moved:
            if name in _PLACES and name not in known.drawn:
                self._adopt(name, generators[name])
        if probing and known.calls == _FIRST_CALLS:
            known.outside = {name: generator.get() for name, generator in global_generators().items()}
        return result

    def close(self) -> None:
        for _, thing, _ in (self._held or {}).values():
            self._known.holders[id(thing)] -= 1
        self._held = None

    def _shared(self) -> dict[str, GeneratorState]:
        """Those that another copy holds too, and those in a global, a class or a closure."""
        return {
            name: generator
            for name, (_, thing, generator) in (self._held or {}).items()
            if self._known.holders[id(thing)] > 1 or not name.startswith(("held self.", "held env."))
        }

    def _find(self) -> None:
        known, self._held = self._known, {}
        if known.holds_any is None:
            named = randomness.named_in_code(self._env)
            known.drawn |= {name: generator for name, generator in global_generators().items() if name in named}
        if known.holds_any is not False:
            randomness.wake(self._env)
            for place, (name, thing) in enumerate(randomness.held_by(self._env).items(), len(_PLACES)):
                self._held[f"held {name}"] = place, thing, state_of(thing)
                known.holders[id(thing)] = known.holders.get(id(thing), 0) + 1

    def _build_lazily(self, reset: Callable[[], Any], seed: int) -> None:
        """A first reset may build the plant from a generator that the user seeded, so it must find that untouched."""
        assert self._held is not None
        own = (thing for name, (_, thing, _) in self._held.items() if not name.endswith("np_random"))
        if not all(map(randomness.is_unseeded, own)):
            self._seed = seed
            self.step(reset)

    def _forget_replaced(self) -> None:
        """A generator that the first reset replaced is the environment's to seed."""
        assert self._held is not None
        now, then = randomness.held_by(self._env), {id(thing) for _, thing, _ in self._held.values()}
        for name, (_, thing, _) in list(self._held.items()):
            if not any(thing is other for other in now.values()):
                self._known.holders[id(thing)] -= 1
                del self._held[name]
        self._known.holds_any = bool(self._held or self._known.holds_any)
        for name, thing in now.items():
            of_a_space = name.endswith(".np_random")  # which may never be sampled
            if id(thing) not in then and not of_a_space and randomness.is_unseeded(thing):
                message = f"reset makes {name} with no seed, so a seed does not repeat. {randomness.ADVICE}"
                self._tell("randomness", message)

    def _adopt(self, name: str, generator: GeneratorState) -> None:
        known = self._known
        known.drawn[name] = generator
        if name in known.outside and known.outside[name] != generator.get():
            message = (
                f"the environment now and then draws from the global generator of {name}, inside a library. That"
                f" showed too late to seed every draw, so a seed would not repeat. {randomness.ADVICE}"
            )
            self._refuse("randomness", message, name)
