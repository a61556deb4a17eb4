"""A replay buffer as a ring of rows: each is one observation, and the step that was taken from it.

Rows are numbered from the run's first, and row i lies at place i % capacity. Once written, a row never changes.
A step's next observation is the row that follows it, and a stack of frames is the newest frame of several rows.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from upslope.interfaces import FILLER, RUNNING, TERMINATED, TRUNCATED, Array, Rollout
from upslope.jit.compiling import helper, inline, kernel
from upslope.kernels.elementary import clip
from upslope.kernels.keys import fold, uniform

NONE = -1
_FUTURE = 200  # steps, within which a new goal is drawn
_DRAWS = 1000  # that may all miss before the buffer is taken to hold no whole transition


class Rows(NamedTuple):
    pixels: Array  # the newest frame of each image, as bytes
    numbers: Array  # the rest of the observation
    forbidden: Array  # the mask's opposite, so that a task with no masks never writes to its pages
    actions: Array
    rewards: Array
    outcomes: Array  # FILLER where no step was taken: a final observation, or a frame from before the first
    before: Array  # the row whose step led here
    behind: Array  # the row of the previous frame


class Ring(NamedTuple):
    rows: Rows
    following: Array  # the inverse of `before`
    written: Array  # (1,): rows so far
    latest: Array  # (N,): the last row of each episode in progress
    sums: Array  # (3, 3): for each outcome, the count of steps, and their rewards' sum and sum of squares
    images: Array  # (images, 3): where each starts in an observation and in `pixels`, and the size of its frame
    others: Array  # where each of `numbers` lies in an observation
    frames: int  # in the stack of each image


class Transitions(NamedTuple):
    """A value's target is `returns + discounts * V(next_obs)`."""

    obs: Array
    actions: Array
    returns: Array
    discounts: Array
    next_obs: Array
    next_masks: Array


class Targets(NamedTuple):
    """How rewards become targets. A value v stands for a return of offset + scale * v."""

    n_steps: int
    gamma: float
    deadline: bool  # whether nothing comes after the time limit
    offset: float
    scale: float
    outlier_threshold: float = -math.inf  # a reward below this is multiplied by the factor
    outlier_factor: float = 1.0
    one_step_rows: int = 0  # the first rows, which give one step whatever `n_steps` is


class Goals(NamedTuple):
    """For each transition that is relabelled, the goal that its step achieved and the one that it is now to reach."""

    achieved_at: int  # where each starts in an observation
    desired_at: int
    achieved: Array
    desired: Array
    first_reward: Array  # (1,): what the first was paid, whose goal is its own


@inline
def _copy(source: Array, out: Array) -> None:
    for j in range(len(out)):
        out[j] = source[j]


@inline
def _is_kept(ring: Ring, row: int) -> bool:
    return bool(row >= max(ring.written[0] - len(ring.following), 0))


@inline
def _frame(ring: Ring, image: int, frame: int) -> tuple[int, int, int]:
    """Where a frame starts in an observation and in `pixels`, and its size."""
    return ring.images[image, 0] + frame * ring.images[image, 2], ring.images[image, 1], ring.images[image, 2]


@helper
def _continues(ring: Ring, obs: Array, row: int) -> bool:
    """Whether all but the newest frame of `obs` are those of `row` and the rows behind it."""
    differs = False
    for frame in range(ring.frames - 2, -1, -1):
        if not _is_kept(ring, row):
            return False
        place = row % len(ring.following)
        for image in range(len(ring.images)):
            start, at, size = _frame(ring, image, frame)
            seen, kept = obs[start : start + size], ring.rows.pixels[place, at:]
            for j in range(len(seen)):
                differs |= seen[j] != kept[j]
        row = ring.rows.behind[place]
    return not differs


@helper
def _append(ring: Ring, obs: Array, before: int) -> int:
    """Add an observation, with any of its frames that are new, and give its row."""
    rows, capacity, continues = ring.rows, len(ring.following), _continues(ring, obs, before)
    row, place = before if continues else NONE, 0
    for frame in range(ring.frames - 1 if continues else 0, ring.frames):
        place = ring.written[0] % capacity
        for image in range(len(ring.images)):
            start, at, size = _frame(ring, image, frame)
            _copy(obs[start:], rows.pixels[place, at : at + size])
        rows.behind[place], rows.before[place], ring.following[place] = row, NONE, NONE
        rows.outcomes[place], row = FILLER, ring.written[0]
        ring.written[0] += 1
    for j in range(len(ring.others)):
        rows.numbers[place, j] = obs[ring.others[j]]
    rows.before[place] = before
    if _is_kept(ring, before):
        ring.following[before % capacity] = row
    return row


@inline
def _forbid(mask: Array, forbidden: Array) -> None:
    """An empty mask allows everything."""
    for j in range(len(forbidden)):
        flag = j < len(mask) and not mask[j]
        if forbidden[j] != flag:
            forbidden[j] = flag


@kernel
def add(ring: Ring, rollout: Rollout, limit: float) -> None:
    """Rewards are clipped to `limit`. A final mask that allows nothing gives way to that of the step before."""
    rows, (steps, envs) = ring.rows, rollout.outcomes.shape
    for t in range(steps):
        for n in range(envs):
            outcome, reward = rollout.outcomes[t, n], clip(rollout.rewards[t, n], -limit, limit)
            if t == 0 and rollout.restarted[n]:
                ring.latest[n] = NONE
            if outcome == FILLER:
                continue
            row = _append(ring, rollout.obs[t, n], ring.latest[n])
            place = row % len(ring.following)
            _forbid(rollout.masks[t, n], rows.forbidden[place])
            _copy(rollout.actions[t, n], rows.actions[place])
            rows.rewards[place], rows.outcomes[place] = reward, outcome
            ring.sums[outcome, 0] += 1
            ring.sums[outcome, 1] += reward
            ring.sums[outcome, 2] += reward * reward
            ring.latest[n] = row if outcome == RUNNING else NONE
            if outcome == TRUNCATED:
                final = _append(ring, rollout.final_obs[t, n], row) % len(ring.following)
                mask = rollout.final_masks[t, n]
                _forbid(mask if mask.any() else rollout.masks[t, n], rows.forbidden[final])


@helper
def _read(ring: Ring, row: int, obs: Array) -> bool:
    """Write a row's observation, unless its oldest frames are gone."""
    rows, capacity = ring.rows, len(ring.following)
    numbers = rows.numbers[row % capacity]
    for j in range(len(numbers)):
        obs[ring.others[j]] = numbers[j]
    for frame in range(ring.frames - 1 if len(ring.images) else -1, -1, -1):
        if not _is_kept(ring, row):
            return False
        for image in range(len(ring.images)):
            start, at, size = _frame(ring, image, frame)
            _copy(rows.pixels[row % capacity, at:], obs[start : start + size])
        row = rows.behind[row % capacity]
    return True


@inline
def _transition(ring: Ring, first: int, targets: Targets, batch: Transitions, i: int) -> bool:
    """Fill place `i` of the batch with up to n steps from the row `first`, if even one of them is known."""
    rows, capacity = ring.rows, len(ring.following)
    row, place, steps, total, discount = first, first % capacity, 0, 0.0, 1.0
    _copy(rows.actions[place], batch.actions[i])
    while steps < (targets.n_steps if first >= targets.one_step_rows else 1) and discount > 0:
        outcome, following = rows.outcomes[place], ring.following[place]
        ends = outcome == TERMINATED or (outcome == TRUNCATED and targets.deadline)
        if outcome == FILLER or (following == NONE and not ends):
            break
        reward = rows.rewards[place]
        total += discount * (reward * targets.outlier_factor if reward < targets.outlier_threshold else reward)
        steps += 1
        discount *= 0.0 if ends else targets.gamma
        if not ends:
            row, place = following, following % capacity
    batch.returns[i], batch.discounts[i] = (total - targets.offset * (1 - discount)) / targets.scale, discount
    for j in range(batch.next_masks.shape[1]):
        batch.next_masks[i, j] = not rows.forbidden[place, j]
    return steps > 0 and _read(ring, first, batch.obs[i]) and _read(ring, row, batch.next_obs[i])


@kernel
def sample(ring: Ring, targets: Targets, key: int, batch: Transitions) -> bool:
    """Draw transitions uniformly, with replacement, and say whether there were any."""
    size, draws = min(ring.written[0], len(ring.following)), 0
    for i in range(len(batch.returns)):
        found, last = False, draws + _DRAWS
        while not found:
            if draws == last or size == 0:
                return False
            found = _transition(ring, ring.written[0] - 1 - int(uniform(fold(key, draws)) * size), targets, batch, i)
            draws += 1
    return True


@helper
def _later(ring: Ring, row: int, quantile: float) -> int:
    """One of the rows that are known of the episode from `row` on."""
    capacity, count, last = len(ring.following), 1, row
    while count < _FUTURE and ring.following[last % capacity] != NONE:
        count, last = count + 1, ring.following[last % capacity]
    for _ in range(int(quantile * count)):
        row = ring.following[row % capacity]
    return row


@kernel
def relabel(ring: Ring, key: int, goals: Goals, batch: Transitions) -> bool:
    """Draw single steps into the first places of the batch, each with a goal that its episode achieved afterwards.

    Their returns and discounts are left to the caller. A step that terminates has no next observation to relabel, so
    the places that hold one are left as they are. It says whether enough steps were whole.
    """
    capacity, size = len(ring.following), goals.desired.shape[1]
    achieved, desired, kept, draws = goals.achieved_at, goals.desired_at, min(ring.written[0], capacity), 0
    for i in range(len(goals.desired)):
        if i and batch.discounts[i] == 0:
            continue
        found, last, row, following = False, draws + _DRAWS, NONE, NONE
        while not found:
            if draws == last:
                return False
            row = ring.written[0] - 1 - int(uniform(fold(key, draws)) * kept)
            following, draws = ring.following[row % capacity], draws + 1
            found = following != NONE
        obs, next_obs = batch.obs[i], batch.next_obs[i]
        _read(ring, _later(ring, following, uniform(fold(~key, i))), obs)
        _copy(obs[achieved:], goals.desired[i])
        _read(ring, row, obs)
        _read(ring, following, next_obs)
        _copy(next_obs[achieved:], goals.achieved[i])
        if i == 0:
            _copy(next_obs[desired:], goals.desired[i])
            goals.first_reward[0] = ring.rows.rewards[row % capacity]
        else:
            _copy(goals.desired[i], obs[desired : desired + size])
            _copy(goals.desired[i], next_obs[desired : desired + size])
        _copy(ring.rows.actions[row % capacity], batch.actions[i])
        for j in range(batch.next_masks.shape[1]):
            batch.next_masks[i, j] = not ring.rows.forbidden[following % capacity, j]
    return True
