"""A policy's score on a problem: 0 for the best policy that ignores what it sees, and 1 for the expert."""

import functools
import itertools

import numpy as np
from gymnasium import spaces

FIRST_SEED = 10_000


def mask_of(env, info):
    return env.action_masks() if hasattr(env, "action_masks") else info.get("action_mask")


def returns(problem, act, episodes=None):
    """The return of `act(obs, mask)` in each of the problem's fixed episodes, or in the first few."""
    env, totals = problem.env(), []
    for episode in range(episodes or problem.episodes):
        obs, info = env.reset(seed=FIRST_SEED + episode)
        total, terminated, truncated = 0.0, False, False
        while not (terminated or truncated):
            obs, reward, terminated, truncated, info = env.step(act(obs, mask_of(env, info)))
            total += float(reward)
        totals.append(total)
    return np.array(totals)


def expert_policy(problem):
    return lambda obs, mask: problem.expert(obs) if mask is None else problem.expert(obs, mask)


def random_policy(space):
    """Uniform over the legal actions."""
    rng = np.random.default_rng(0)
    if isinstance(space, spaces.Box):
        return lambda obs, mask: space.low + (space.high - space.low) * rng.random(space.shape, np.float32)
    return _among_legal(space, lambda part, legal: legal[int(rng.random() * len(legal))])


def constant_policy(space, action):
    """Always `action`, or the nearest legal choice where a mask rules it out."""
    if isinstance(space, spaces.Box):
        action = np.array(action, space.dtype)
        return lambda obs, mask: action
    return _among_legal(space, lambda part, legal: min(legal, key=lambda choice: abs(choice - action[part])))


def best_constant(problem):
    """The best action on a grid, judged on a quarter of the episodes. A box's grid is refined around its best."""
    space = problem.env().action_space

    @functools.cache
    def worth(action):
        return returns(problem, constant_policy(space, action), problem.episodes // 4).mean()

    if not isinstance(space, spaces.Box):
        return constant_policy(space, max(itertools.product(*map(range, _sizes(space))), key=worth))
    best = max(itertools.product(*np.linspace(space.low, space.high, 3).T), key=worth)
    for halvings in range(2, 10):
        moves = np.diag(space.high - space.low) / 2**halvings
        best = max(best, *map(tuple, np.clip([*(best + moves), *(best - moves)], space.low, space.high)), key=worth)
    return constant_policy(space, best)


@functools.cache
def anchor_returns(problem):
    """The baseline's and the expert's return in each episode."""
    blind = [random_policy(problem.env().action_space), *([best_constant(problem)] if problem.constants else [])]
    return max((returns(problem, act) for act in blind), key=np.mean), returns(problem, expert_policy(problem))


def anchors(problem):
    """The mean returns that score 0 and 1."""
    baseline, expert = anchor_returns(problem)
    return float(baseline.mean()), float(expert.mean())


def score(problem, act):
    """`act(obs, mask)` gives an action, as `Policy.predict` does. The mask is None where the problem has none."""
    baseline, expert = anchors(problem)
    return (float(returns(problem, act).mean()) - baseline) / (expert - baseline)


def _sizes(space):
    return [int(space.n)] if isinstance(space, spaces.Discrete) else space.nvec.tolist()


def _among_legal(space, choose):
    """The policy that takes `choose(part, legal choices)` for each part of a discrete action."""
    sizes, single = _sizes(space), isinstance(space, spaces.Discrete)
    parts = list(enumerate(zip(itertools.accumulate(sizes, initial=0), sizes, strict=False)))

    def act(obs, mask):
        choices = [
            choose(part, range(size) if mask is None else [i for i in range(size) if mask[start + i]])
            for part, (start, size) in parts
        ]
        return choices[0] if single else np.array(choices)

    return act
