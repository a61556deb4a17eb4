"""Fitting a policy to a teacher's actions by maximum likelihood, and making it ready to be improved."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from upslope.interfaces import TERMINATED, Array, Batch, Learner, Sequences
from upslope.kernels import distributions, keys, sequences, stacking
from upslope.objectives import A2CObjective
from upslope.policy.core import PolicyCore
from upslope.settings.imitation import Imitation

BATCH = 256  # rows
NOISE = 0.3  # on continuous actions, as a share of the teacher's own spread
LEAST_NOISE, MOST_NOISE = 0.01, 0.1  # as a share of half the range, where there is one
DOUBT = 0.05  # the share of sampled choices that are not the greedy one
_LONGEST = 1000  # steps that a recurrent state is carried through
_LEAST_LOG_STD = -6.0
_LIKELIHOOD = A2CObjective(ent_coef=0.0, vf_coef=0.0)  # with every advantage 1, this is -log pi(a|s)


class Demonstrations(NamedTuple):
    """Steps in the order they were taken, each with the teacher's action."""

    inputs: Array  # (steps, D), as the network takes them
    masks: Array  # (steps, L) or (steps, 0)
    actions: Array  # (steps, A): category indices, then continuous ones from -1 to 1
    starts: Array  # (steps,): whether an episode begins here

    @classmethod
    def of(cls, policy: PolicyCore, obs: Array, masks: Array, taken: Array, taught: Array, starts: Array) -> Self:
        """From flat observations, and controls: those that were `taken`, and the teacher's."""
        offset, scale = policy.actions.mapping[:2]
        actions = ((taught - offset) / np.where(scale > 0, scale, 1)).astype(np.float32)
        obs = obs.astype(policy.observations.dtype)
        return cls(_looking_back(policy, obs, taken, starts) if policy.frame_stack else obs, masks, actions, starts)

    def take(self, rows: Array) -> Demonstrations:
        """Where `rows` skip, a new episode begins."""
        part = Demonstrations(*(field[rows] for field in self))
        part.starts[np.diff(rows, prepend=-2) != 1] = True
        return part


def joined(parts: list[Demonstrations]) -> Demonstrations:
    return Demonstrations(*map(np.concatenate, zip(*parts, strict=True)))


def _looking_back(policy: PolicyCore, obs: Array, taken: Array, starts: Array) -> Array:
    stack, inputs = policy.stack(1), np.zeros((len(obs), policy.inputs.size), policy.inputs.dtype)
    ended = np.full(1, TERMINATED, np.int8)
    for t, begins in enumerate(starts.tolist()):
        if begins:
            stacking.begin(stack, obs[t : t + 1], ended)
        else:
            stacking.advance(stack, obs[t : t + 1], taken[t - 1 : t])
        inputs[t] = stack.rows[0]
    return inputs


def allow_taught(policy: PolicyCore, demos: Demonstrations) -> int:
    """Lift the mask wherever the teacher went against it, or its action would have no likelihood. Counts the steps."""
    if not demos.masks.size:
        return 0
    sizes = policy.actions.sizes
    cells = (
        np.arange(len(demos.masks))[:, None],
        sizes.cumsum() - sizes + demos.actions[:, : len(sizes)].astype(int),
    )
    against = int((~demos.masks[cells]).any(axis=1).sum())
    demos.masks[cells] = True
    return against


class Student:
    def __init__(self, policy: PolicyCore, learner: Learner, settings: Imitation, seed: int) -> None:
        self.policy, self.learner, self.key = policy, learner, keys.fold(seed, keys.SHUFFLE)
        self.optimizer = learner.optimizer(settings, settings.updates)

    def fit(self, demos: Demonstrations, updates: int) -> Iterator[None]:
        """Take `updates` steps at a rate that falls to zero, and pause after each tenth of them."""
        count, log_std = len(demos.starts), self.policy.heads.log_std
        zeros, ones = np.zeros(count, np.float32), np.ones(count, np.float32)
        links = None
        if self.policy.network.recurrent:
            ages = np.arange(count) - np.maximum.accumulate(np.arange(count) * demos.starts)
            previous = np.where(ages % _LONGEST == 0, -1, np.arange(count) - 1)
            links = Sequences(np.zeros((count, self.policy.network.hidden_state_size), np.float32), previous)
        self.learner.load(Batch(demos.inputs, demos.masks, demos.actions, zeros, ones, zeros), links)
        rate, batches = self.optimizer.learning_rate(0), self._minibatches(count, links)
        size, longer = divmod(updates, parts := min(updates, 10))
        for start, stop in itertools.pairwise(part * size + min(part, longer) for part in range(parts + 1)):
            for update, rows in zip(range(start, stop), batches, strict=False):
                grad, _ = self.learner.gradient(rows, _LIKELIHOOD, update)
                self.optimizer.descend(grad, rate * min(1 - update / updates, 20 * (update + 1) / updates), 1.0)
                np.maximum(log_std, _LEAST_LOG_STD, out=log_std)
            yield

    def _minibatches(self, count: int, links: Sequences | None) -> Iterator[Array]:
        """For a recurrent network they hold whole episodes, which start from a state of zeros."""
        order = np.arange(count)
        while True:
            self.key = keys.fold(self.key, keys.NEXT)
            edges = np.arange(0, max(count - BATCH // 2, 1), BATCH)
            if links:
                sequences.shuffle(order, self.key, links.previous)
                starts = np.flatnonzero(links.previous[order] < 0)
                edges = np.unique(starts[np.searchsorted(starts, edges, "right") - 1])
            else:
                keys.shuffle(order, self.key)
            yield from (order[start:stop] for start, stop in itertools.pairwise([*edges.tolist(), count]))

    def outputs(self, demos: Demonstrations) -> Array:
        """The network's, with those of forbidden options at minus infinity."""
        network, count = self.policy.network, len(demos.starts)
        outputs = np.zeros((count, self.policy.actions.n_outputs), np.float32)
        if network.recurrent:  # every episode's first step, then every second step, and so on
            order, counts = sequences.pack(np.arange(count), np.where(demos.starts, -1, np.arange(count) - 1))
            hidden_state, out = (
                np.zeros((counts[0], network.hidden_state_size), np.float32),
                outputs[: counts[0]].copy(),
            )
            for rows in np.split(order, counts.cumsum()[:-1]):
                network.outputs(demos.inputs[rows], out[: len(rows)], None, hidden_state[: len(rows)])
                outputs[rows] = out[: len(rows)]
        else:
            network.outputs(demos.inputs, outputs)
        outputs[:, : demos.masks.shape[1]][~demos.masks] = -np.inf
        return outputs

    def errors(self, demos: Demonstrations) -> Array:
        """For each choice, the share of steps where it differs. For each real, the root mean square error."""
        controls, (offset, scale) = np.zeros(demos.actions.shape), self.policy.actions.mapping[:2]
        distributions.greedy(self.policy.heads, self.outputs(demos), demos.masks, controls)
        gaps, choices = controls - (offset + scale * demos.actions), len(self.policy.actions.sizes)
        return np.concatenate(
            [(gaps[:, :choices] != 0).mean(axis=0), np.sqrt(np.square(gaps[:, choices:]).mean(axis=0))]
        )

    def loosen(self, demos: Demonstrations) -> None:
        """Leave it a little exploration, in keeping with the teacher's actions. No greedy action changes."""
        sizes = self.policy.actions.sizes
        spread = demos.actions[:, len(sizes) :].std(axis=0)
        bounded = np.ptp(self.policy.actions.raw_bounds(), axis=0) < 3
        self.policy.heads.log_std[:] = np.log((NOISE * spread).clip(LEAST_NOISE, np.where(bounded, MOST_NOISE, np.inf)))
        outputs = self.outputs(demos)
        for stop, size in zip(sizes.cumsum().tolist(), sizes.tolist(), strict=True):
            logits = slice(stop - size, stop)
            self.policy.mlp.scale_outputs("actor", _cooling(outputs[:, logits]), logits)


def _cooling(logits: Array) -> float:
    """The power of two that brings a choice's doubt nearest to DOUBT. Multiplying by one rounds nothing."""
    gaps = (logits - logits.max(axis=1, keepdims=True))[:: len(logits) // 5000 + 1]
    doubts = {2.0**n: float(np.mean(1 - 1 / np.exp(2.0**n * gaps).sum(axis=1))) for n in range(3, -10, -1)}
    return min(doubts, key=lambda factor: abs(np.log(max(doubts[factor], 1e-9) / DOUBT)))
