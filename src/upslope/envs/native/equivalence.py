"""Playing at random before training, and telling how a compiled environment differs from its Python form."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import flatdim

from upslope.envs.episodes import play_episodes
from upslope.interfaces import RUNNING, Array, Envs
from upslope.spaces.actions import Actions, to_controls
from upslope.spaces.tree import leaves

STEPS, LONGEST = 400, 150  # in all, and of one episode
_ENDINGS = ("goes on", "is terminated", "is truncated")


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


def random_play(envs: Envs, space: Any) -> None:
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

    for episode in range(1, STEPS // 10 + 1):
        steps += play_episodes(envs, np.array([episode]), functools.partial(act, episode % 2 == 0), LONGEST)[0].length
        if steps >= STEPS:
            return


class Outputs:
    """Compares what two forms of one environment give to training."""

    def __init__(self, space: Any, info_names: Sequence[str]) -> None:
        fields = [(leaf.name("observation"), flatdim(leaf.space)) for leaf in leaves(space)]
        self._names = [f"{name}[{index}]" if size > 1 else name for name, size in fields for index in range(size)]
        self._info_names = info_names

    def compare(
        self, python: Envs, compiled: Any, results: tuple[float, int] | None, step: int, is_close: Callable[..., Any]
    ) -> bool:
        """Raises a DifferenceError, or says if they are equal to the bit. `results` is Python's reward and outcome."""
        batch, exact = compiled.batch, python.obs.tobytes() == compiled.obs.tobytes()
        if not exact and not (close := is_close(python.obs[0], compiled.obs[0], True)).all():
            index = int(close.argmin())
            raise DifferenceError.of(step, self._names[index], python.obs[0, index], compiled.obs[0, index])
        reward, outcome = results or (batch.rewards[0], RUNNING)
        if reward != batch.rewards[0]:
            exact = False
            if not is_close(reward, batch.rewards[0], False):
                raise DifferenceError.of(step, "the reward", reward, batch.rewards[0])
        if results and outcome != batch.outcomes[0]:
            raise DifferenceError(
                step, f"the episode {_ENDINGS[outcome]} in Python, but {_ENDINGS[batch.outcomes[0]]} compiled"
            )
        if outcome == RUNNING and (
            python.masks.tobytes() != compiled.masks.tobytes() if python.masks.size else not compiled.masks.all()
        ):
            raise DifferenceError.of(
                step, "the action mask", python.masks[0].astype(int), compiled.masks[0].astype(int)
            )
        for name in self._info_names if outcome != RUNNING else ():
            ours, theirs = (envs.infos[0].get(name, math.nan) for envs in (python, compiled))
            if not math.isnan(ours) and not is_close(ours, theirs, True):
                raise DifferenceError.of(step, f"info[{name!r}]", ours, theirs)
        return bool(exact)
