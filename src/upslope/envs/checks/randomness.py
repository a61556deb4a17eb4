"""Noticing draws from the generators that a whole process shares."""

from __future__ import annotations

import random
import sys
from typing import Any

import numpy as np

ADVICE = "Call super().reset(seed=seed) in reset, and draw from self.np_random."
_TWISTER_WORDS, _TWISTS = 624, 16


def global_states() -> dict[str, Any]:
    states = {"np.random": _words(np.random.get_state(legacy=False)), "random": random.getstate()}
    if torch := sys.modules.get("torch"):
        states["torch"] = torch.get_rng_state().numpy().tobytes()
    return states


def _words(state: Any) -> list[bytes]:
    return [np.asarray(part).tobytes() if isinstance(part, np.ndarray) else part for part in state["state"].values()]


def drawn_since(before: dict[str, Any], seed: Any = None) -> list[str]:
    """The generators that have moved, except any that was started afresh from `seed`."""
    now = global_states()
    moved = [name for name in before if now[name] != before[name]]
    return [name for name in moved if not (isinstance(seed, int) and _follows(name, now[name], seed))]


def _follows(name: str, state: Any, seed: int) -> bool:
    """A Mersenne Twister's words change only once in 624 draws, so a few turns cover an ordinary reset."""
    if name == "torch":
        return bool(sys.modules["torch"].initial_seed() == seed)
    numpys, pythons = np.random.RandomState(seed), random.Random(seed)
    for _ in range(_TWISTS):
        if state[0] == _words(numpys.get_state(legacy=False))[0]:
            return True
        if name == "random" and state[1][:-1] == pythons.getstate()[1][:-1]:
            return True
        numpys.bytes(4 * _TWISTER_WORDS)
        pythons.randbytes(4 * _TWISTER_WORDS)
    return False
