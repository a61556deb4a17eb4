"""Playing at random before training, and telling how a compiled environment differs from its Python form."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from upslope.envs.episodes import play_episodes
from upslope.interfaces import Array, Envs
from upslope.spaces.actions import Actions, to_controls

STEPS, LONGEST = 400, 150  # in all, and of one episode


class DifferenceError(Exception):
    """`step` counts from the episode's reset."""

    def __init__(self, step: int, difference: str) -> None:
        super().__init__(step, difference)

    @classmethod
    def of(cls, step: int, field: str, python: Any, compiled: Any) -> DifferenceError:
        return cls(step, f"{field} is {python!s:.200} in Python, but {compiled!s:.200} compiled")

    def __str__(self) -> str:
        step, difference = self.args
        return f"{f'at step {step} of an episode' if step else 'after a reset'}, {difference}"


def random_play(envs: Envs, space: Any, least: int = STEPS) -> None:
    """Step one environment through a few episodes. Some hold each action for a while, which goes further."""
    actions, rng = Actions(space), np.random.default_rng(0)
    ends, steps, drawn = np.cumsum(actions.sizes).tolist(), 0, list[Array]()

    def act(holding: bool, live: list[int], age: int) -> Array:
        if age == 0 or not holding or rng.random() < 0.15:
            drawn[:] = rng.random(actions.n_logits), rng.normal(size=actions.n_continuous)
        scores, continuous = drawn
        allowed = scores + envs.masks[0] if envs.masks.size else scores
        chosen = [allowed[start:end].argmax() for start, end in zip([0, *ends], ends, strict=False)]
        controls: Array = to_controls(actions.mapping, np.array([*chosen, *continuous]))
        return controls[None]

    for episode in range(1, least // 10 + 1):
        acting = functools.partial(act, episode % 2 == 0)
        steps += play_episodes(envs, np.array([episode]), acting, min(LONGEST, least))[0].length
        if steps >= least:
            return
