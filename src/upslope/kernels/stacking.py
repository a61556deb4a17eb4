"""Keeping each environment's last few observations and actions as one row (see spaces.lookback)."""

from __future__ import annotations

from typing import NamedTuple

from upslope.interfaces import RUNNING, Array
from upslope.jit.compiling import helper, inline, kernel


class Stack(NamedTuple):
    rows: Array  # (N, inputs)
    action: Array  # scratch for one action as the network sees it; empty if it sees none
    first: Array  # where each input comes from in (row, observation, action), at an episode's start
    later: Array  # and at its later steps
    sizes: Array  # these two are as in distributions.Heads
    mapping: Array


@inline
def _gather(sources: Array, row: Array, obs: Array, action: Array) -> None:
    """In place, since nothing moves to a later place in the row."""
    for j in range(len(row)):
        at = sources[j] - len(row)
        row[j] = row[sources[j]] if at < 0 else obs[at] if at < len(obs) else action[at - len(obs)]


@helper
def begin_one(stack: Stack, n: int, obs: Array) -> None:
    for j in range(len(stack.action)):
        stack.action[j] = 0
    _gather(stack.first, stack.rows[n], obs, stack.action)


@helper
def advance_one(stack: Stack, n: int, obs: Array, controls: Array) -> None:
    at = 0
    for part in range(len(controls) if len(stack.action) else 0):
        distance, scale = controls[part] - stack.mapping[0, part], stack.mapping[1, part]
        if part < len(stack.sizes):
            for j in range(stack.sizes[part]):
                stack.action[at + j] = j == distance
            at += stack.sizes[part]
        else:
            stack.action[at] = distance / scale if scale else 0
            at += 1
    _gather(stack.later, stack.rows[n], obs, stack.action)


@kernel
def begin(stack: Stack, obs: Array, outcomes: Array) -> None:
    """Start again from `obs` wherever an episode had ended."""
    for n in range(len(obs)):
        if outcomes[n] != RUNNING:
            begin_one(stack, n, obs[n])


@kernel
def advance(stack: Stack, obs: Array, controls: Array) -> None:
    """Take in the observations that `controls` led to."""
    for n in range(len(obs)):
        advance_one(stack, n, obs[n], controls[n])
