"""Whole episodes of a native environment in one kernel: a member to a lane, refilled as members finish."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from upslope.engines.collector import NOT_FINITE
from upslope.engines.compiled.lanes import LANES, forward, load_lane
from upslope.engines.episodes import blank_scores
from upslope.envs.native.world import NativeEnvs, World, restart, step
from upslope.errors import DivergedError
from upslope.interfaces import RUNNING, TERMINATED, TRUNCATED, Array, Members, Metrics, Scores
from upslope.kernels import threads
from upslope.kernels.distributions import Heads, greedy_row
from upslope.kernels.jit import inline, kernel
from upslope.kernels.mlp import Mlp, aligned, normalized, workspace
from upslope.kernels.noise import add_one
from upslope.policy.policy import Policy

_IDLE = -1


class _Lanes(NamedTuple):
    weights: Array  # (actor weights, LANES)
    flat: Array  # one member's actor
    levels: Array
    outputs: Array  # one lane's
    controls: Array
    member: Array  # who plays in each lane
    episode: Array  # which of their episodes
    returns: Array


@inline
def _seat(mlp: Mlp, members: Members, m: int, lanes: _Lanes, lane: int) -> None:
    for j in range(len(lanes.flat)):
        lanes.flat[j] = mlp.weights[j]
    if members.scales[m] != 0:
        add_one(lanes.flat, members.noise[m], members.scales[m], 0)
    load_lane(mlp.actor, lanes.flat, lanes.weights, lane)
    lanes.member[lane], lanes.episode[lane] = m, 0


@kernel
def _play(mlp: Mlp, heads: Heads, world: World, members: Members, scores: Scores, lanes: _Lanes) -> bool:
    count, features = world.obs.shape
    waiting, playing, ended = 0, 0, True
    while True:
        if ended:
            for lane in range(count):
                m, episode = lanes.member[lane], lanes.episode[lane]
                if world.outcomes[lane] == RUNNING:
                    continue
                if m != _IDLE:
                    scores.returns[m, episode], scores.lengths[m, episode] = (
                        lanes.returns[lane],
                        world.ages[lane],
                    )
                    scores.capped[m, episode] = world.outcomes[lane] == TRUNCATED
                    lanes.episode[lane] += 1
                    if lanes.episode[lane] == members.episodes.shape[1]:
                        lanes.member[lane] = _IDLE
                        playing -= 1
                if lanes.member[lane] == _IDLE and waiting < len(members.noise):
                    _seat(mlp, members, waiting, lanes, lane)
                    waiting, playing = waiting + 1, playing + 1
                if lanes.member[lane] != _IDLE:
                    world.episodes[lane] = members.episodes[lanes.member[lane], lanes.episode[lane]]
                lanes.returns[lane] = 0
            if not playing:
                return True
            restart(world, False)

        for j in range(features):
            for lane in range(count):
                lanes.levels[0, j * LANES + lane] = normalized(mlp.norm, j, world.obs[lane, j])
        for lane in range(count):
            if lanes.member[lane] != _IDLE:
                sums = scores.moments[lanes.member[lane]]
                for j in range(sums.shape[1]):
                    distance = np.float64(world.obs[lane, j]) - mlp.norm[0, j]
                    sums[0, j] += distance
                    sums[1, j] += distance * distance
        forward(mlp, lanes.weights, lanes.levels)
        last = lanes.levels[len(mlp.actor)]
        for lane in range(count):
            for j in range(len(lanes.outputs)):
                lanes.outputs[j] = last[j * LANES + lane]
            if not greedy_row(heads, lanes.outputs, lanes.controls[lane]):
                return False
        ended = step(world, lanes.controls)
        for lane in range(count):
            lanes.returns[lane] += world.rewards[lane]


class NativePlayer:
    """The compiled counterpart of `Player`. Members are shared out between threads."""

    def __init__(self, policy: Policy, envs: NativeEnvs, cap: int | None, observing: bool) -> None:
        self.policy, self.envs, self.cap = policy, envs, cap
        self.features = policy.observations.size if observing else 0

    def score(self, members: Members) -> tuple[Scores, list[Metrics]]:
        scores = blank_scores(members, self.features)

        def play(part: slice) -> None:
            self._play(
                Members(*(field[part] for field in members)), Scores(*(field[part] for field in scores))
            )

        threads.split(len(members.noise), play, LANES)
        if self.cap is None:
            scores.capped[:] = False  # the time limit was the environment's own
        return scores, []

    def _play(self, members: Members, scores: Scores) -> None:
        network, actions, count = self.policy.network, self.policy.actions, min(LANES, len(members.noise))
        envs = self.envs.others(count, self.cap)
        envs.world.outcomes[:] = TERMINATED
        lanes = _Lanes(
            aligned(network.actor_size, LANES),
            aligned(network.actor_size),
            workspace(network.mlp, LANES),
            np.zeros(actions.n_outputs, np.float32),
            np.zeros((count, actions.size)),
            np.full(count, _IDLE),
            np.zeros(count, np.int64),
            np.zeros(count),
        )
        if not envs.run(_play, network.mlp, self.policy.heads, envs.world, members, scores, lanes):
            raise DivergedError(NOT_FINITE)
