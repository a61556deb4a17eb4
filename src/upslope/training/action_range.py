"""Finding the useful range of continuous actions whose bounds are far wider, before anything is learned."""

from __future__ import annotations

import contextlib
from typing import Any, NamedTuple

import numpy as np

from upslope.envs.checks.findings import Findings
from upslope.envs.episodes import play_episodes
from upslope.envs.task import Task
from upslope.formatting import format_number
from upslope.interfaces import SQUASHED, Array, Envs
from upslope.kernels import keys
from upslope.policy.core import PolicyCore
from upslope.spaces.actions import Actions

_WIDE = 10.0  # half of a range, from which its bounds may be a formality
_HUGE = 100.0
_LARGE = (1, False), (1 / 4, False), (1, True)  # shares of the range that are tried too, and whether the action is held
_FIRST, _RUNGS = 16, 12  # the first radius tried is this much less than the range, and each next one 4 times
_LOSS, _SAME = 0.5, 0.05  # shares of the best return's size: what exploring may cost, and what is no difference
_LASTS = 0.85  # of the steps that episodes last under no action
_SWAMPS = 3.0  # times a feature's deviation under no action
_WORST = 100.0  # times the median reward under no action: a rare penalty counts for no more
_SHARE, _LENGTH, _EPISODES = 0.05, 100, 4  # of a run's steps; and the most steps and episodes in a trial
_PURPOSE = -20  # what the seed is folded with
_MARGIN, _SQUASHED_MARGIN = 2.0, 4.0  # a Gaussian can leave its range, and SAC never can


def has_wide_bounds(actions: Actions) -> bool:
    return not actions.n_logits and bool(actions.mapping[1].max() >= _WIDE)


def narrow_actions(policy: PolicyCore, task: Task, seed: int, run_steps: int) -> int:
    """Point the policy's -1 and 1 at the useful range, if that is much narrower. Gives the steps that this took."""
    if task.multi_agent or not has_wide_bounds(policy.actions):
        return 0
    # These episodes are no part of training, whose own checks are to come.
    with Findings(lambda finding: None), contextlib.closing(task.open(1)) as envs, np.errstate(all="ignore"):
        play = _RandomPlay(envs, policy.actions, keys.fold(seed, _PURPOSE), _SHARE * run_steps)
        found = _search(play) if play.affordable else None
    if found:
        best, widest = found
        centre, half = (
            play.box(best)[0],
            play.box(widest * (_SQUASHED_MARGIN if policy.head == SQUASHED else _MARGIN))[1],
        )
        narrower = half < play.half / 2
        policy.actions.mapping[:2, narrower] = centre[narrower], half[narrower]
    return play.steps


def is_narrowed(actions: Actions) -> Array:
    """A flag for each part of an action."""
    return np.asarray(actions.mapping[1] < Actions(actions.space).mapping[1] / 2)


def narrowed_ranges(actions: Actions) -> str:
    """Such as "0 to 48 (of 0 to 3,100)", for the first few that differ."""
    offset, scale, low, high = actions.mapping[:, is_narrowed(actions)]
    ends = np.array([np.maximum(offset - scale, low), np.minimum(offset + scale, high), low, high]).T.tolist()
    each = list(dict.fromkeys("{} to {} (of {} to {})".format(*map(format_number, row)) for row in ends))
    return ", ".join(each[:3] + ["..."] * (len(each) > 3))


class _Trial(NamedTuple):
    mean_return: float
    size: float  # the mean of the returns' sizes
    steps: int
    deviations: Array  # of each feature, about its mean under no action


class _Recorded:
    """Environments that keep the first one's rewards and observations."""

    def __init__(self, envs: Envs) -> None:
        self._envs, self.rewards, self.seen = envs, list[float](), list[Array]()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._envs, name)

    def step(self, controls: Array, rewards: Array, outcomes: Array) -> bool:
        ended = self._envs.step(controls, rewards, outcomes)
        self.rewards.append(rewards.item(0))
        self.seen.append(self._envs.obs[0].copy())
        return ended


class _RandomPlay:
    """Uniformly random actions within a radius of that nearest zero, on the same episodes with the same draws."""

    def __init__(self, envs: Envs, actions: Actions, key: int, budget: float) -> None:
        self._envs, (self._centre, self.half, self._low, self._high), self.steps = envs, actions.mapping.copy(), 0
        self.wide, self._origin = self.half >= _WIDE, np.clip(0.0, self._low, self._high)
        self.one_sided = (self._origin == self._low) | (self._origin == self._high)
        each = budget / (_RUNGS + 2 * self.wide.sum()) / len(envs.obs)
        self._length, self.affordable = int(np.clip(each / 2, 20, _LENGTH)), each >= 10
        self._keys = keys.spawn(key, int(np.clip(each / self._length, 2, _EPISODES)))
        self._draws = np.random.default_rng(key % 2**63).random((len(self._keys), self._length, 1, actions.size))

    def idle(self) -> _Trial | None:
        """Take no action at all. Later trials are measured against this one."""
        if not (episodes := self._episodes(np.zeros(len(self.half)))):
            return None
        sizes = np.abs(np.concatenate([episode.rewards for episode in episodes]))
        self._worst = -_WORST * np.median(sizes[sizes > 0]) if sizes.any() else -np.inf
        self._usual = np.concatenate([episode.seen for episode in episodes]).mean(0, dtype=float)
        return self._summary(episodes)

    def box(self, radii: Array) -> tuple[Array, Array]:
        """The centre and half the width of each action's range. Only a wide one is ever narrowed."""
        low, high = np.maximum(self._origin - radii, self._low), np.minimum(self._origin + radii, self._high)
        return np.where(self.wide, (low + high) / 2, self._centre), np.where(self.wide, (high - low) / 2, self.half)

    def __call__(self, radii: Array, held: bool = False) -> _Trial:
        """If `held`, each action stays at three quarters of its range."""
        return self._summary(self._episodes(radii, held))

    def _episodes(self, radii: Array, held: bool = False) -> list[_Recorded]:
        """Actions that are not wide are held at their centres. There are none if the simulator fails under these."""
        (centre, half), slots, episodes = self.box(radii), len(self._envs.obs), []
        for key, draws in zip(self._keys, np.full_like(self._draws, 0.75) if held else self._draws, strict=True):
            controls = iter(np.repeat(centre + half * self.wide * (2 * draws - 1), slots, 1))
            episodes.append(episode := _Recorded(self._envs))
            try:
                play_episodes(episode, np.array([key]), lambda *_, rest=controls: next(rest), self._length)
            except Exception:
                return []
            finally:
                self.steps += len(episode.rewards) * slots
        return episodes

    def _summary(self, episodes: list[_Recorded]) -> _Trial:
        if not episodes:
            return _Trial(-np.inf, 0.0, 0, np.zeros_like(self._usual))
        returns = np.array([np.maximum(episode.rewards, self._worst).sum() for episode in episodes])
        seen = np.concatenate([episode.seen for episode in episodes]) - self._usual
        return _Trial(returns.mean(), np.abs(returns).mean(), len(seen), np.sqrt(np.square(seen).mean(0)))


def _is_swamped(play: _RandomPlay, idle: _Trial, first: _Trial) -> bool:
    """That acting is costly says little: so it is in heating and in trading, where large actions pay in the end.

    So where doing nothing is best, the bounds must be huge and on both sides of zero, and a small share of them must
    end the episodes or swamp the state.
    """
    varies = idle.deviations > 1e-6 * first.deviations
    swamps = first.steps <= _LASTS * idle.steps or (first.deviations > _SWAMPS * idle.deviations)[varies].any()
    return bool(swamps and ((play.half >= _HUGE) & ~play.one_sided).any())


def _search(play: _RandomPlay) -> tuple[Array, Array] | None:
    """Each action's radius at which random play does best, and the widest at which it loses little of that."""
    idle, radii, trials = play.idle(), list[Array](), list[_Trial]()
    if idle is None:
        return None
    for rung in range(_RUNGS):
        radii.append(np.full(len(play.half), 2 * play.half.max() / _FIRST / 4**rung))
        trials.append(trial := play(radii[-1]))
        if abs(trial.mean_return - idle.mean_return) <= _SAME * idle.size and trial.steps > _LASTS * idle.steps:
            break  # smaller actions would make no difference either

    def worth(trial: _Trial) -> float:
        """Under negative rewards, crashing at once would look good."""
        return trial.mean_return if trial.steps > _LASTS * idle.steps else -np.inf

    index = int(np.argmax([worth(trial) for trial in trials]))
    top = trials[index]
    least = max(top.mean_return, idle.mean_return) - _LOSS * top.size
    good = [rung for rung, trial in enumerate(trials) if worth(trial) >= least]
    if not good or good[0] == 0:
        return None
    if top.mean_return <= idle.mean_return + _LOSS * idle.size and not _is_swamped(play, idle, trials[0]):
        return None
    if any(worth(play(2 * share * play.half, held)) >= least for share, held in _LARGE):  # a furnace pays only when hot
        return None
    best, widest = radii[index].copy(), radii[good[0]].copy()
    if worth(play(2 * widest)) >= least:
        widest *= 2

    # One action's narrow range must not bind the others. Too large an order is often just cut to what is in stock,
    # so on one side of zero it is not enough that a wider range does no harm.
    quiet = widest / 8
    for part in np.flatnonzero(play.wide) if play.wide.sum() > 1 else ():
        wider = np.where(play.one_sided, best, quiet)
        wider[part] = (best if play.one_sided[part] else widest)[part]
        while wider[part] < 2 * play.half[part]:
            wider[part] *= 8
            if worth(trial := play(wider)) < least:
                break
            if not play.one_sided[part]:
                widest[part] = wider[part]
            elif trial.mean_return > top.mean_return + _LOSS * top.size:
                top, widest[part], best[part] = trial, widest[part] * wider[part] / best[part], wider[part]
    return best, widest
