"""What a policy that ignores its observations can earn on a third-party task."""

import functools
import itertools

import numpy as np
from gymnasium import spaces

from benchmarks.problems.scoring import constant_policy, random_policy

_DIAGONAL = (0, 0.001, 0.003, 0.01, 0.03, 0.1, 0.25, 0.5, 0.75, 1)  # some bounds are far wider than the useful range
_MOST_CHOICES, _STARTS, _MOST_ROUNDS, _HALVINGS = 32, 3, 22, 5


def floor(task):
    """The better of random play and the best constant action that a search on a few episodes finds."""
    with task.factory() as env:
        space, seeds = env.action_space, list(task.seeds)
        few = seeds[: max(5, len(seeds) // 10)]

        def held(action, seeds=few):
            return task.play(lambda env: constant_policy(space, action), seeds, env)

        if isinstance(space, spaces.Box):
            best = _best_in_box(space, held)
        else:
            choices = itertools.product(*map(range, space.nvec if hasattr(space, "nvec") else [space.n]))
            best = max(itertools.islice(choices, _MOST_CHOICES), key=held)
        draw, repeats = random_policy(space), max(1, 30 // len(seeds))
        return max(held(best, seeds), task.play(lambda env: draw, seeds * repeats, env))


def _best_in_box(space, held):
    """Along the diagonal, then one coordinate at a time. A grid would be too large for a dozen dimensions."""

    def at(shares):
        return space.low + np.reshape(shares, space.shape) * (space.high - space.low)

    worth = functools.cache(lambda shares: held(at(shares)))
    starts = sorted(((share,) * space.low.size for share in _DIAGONAL), key=worth, reverse=True)[:_STARTS]
    return at(max((_climb(start, worth) for start in starts), key=worth))


def _climb(best, worth):
    width, halvings = min(best[0], 0.25) or 0.25, 0
    for _ in range(_MOST_ROUNDS):
        start = best
        for i in range(len(best)):
            moves = [(*best[:i], min(max(best[i] + move, 0), 1), *best[i + 1 :]) for move in (0, -width, width)]
            best = max(moves, key=worth)
        if best == start:
            width, halvings = width / 2, halvings + 1
        if halvings == _HALVINGS:
            break
    return best
