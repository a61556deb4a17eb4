"""Whole episodes of a native environment in one kernel: a member to a lane, refilled as members finish."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from upslope.engines.collector import NOT_FINITE
from upslope.engines.compiled import entity_lanes
from upslope.engines.compiled.entity_lanes import EntityLanes
from upslope.engines.compiled.lanes import LANES, MlpLanes, blank_lanes
from upslope.engines.player import blank_scores
from upslope.envs.native.batch import NativeEnvs
from upslope.envs.native.stepping import EnvBatch, restart, step
from upslope.errors import DivergedError
from upslope.interfaces import RUNNING, TERMINATED, TRUNCATED, Array, Members, Metrics, Scores
from upslope.jit import threads
from upslope.jit.compiling import beside_first, helper, inline, kernel
from upslope.kernels.distributions import Heads, greedy
from upslope.kernels.figures import Gauges, measure
from upslope.kernels.gru import copy
from upslope.kernels.mlp import aligned
from upslope.kernels.noise import add_one
from upslope.kernels.rate_limit import Limiter, add_travel, limit, settle
from upslope.kernels.stacking import Stack, advance_one, begin_one
from upslope.policy.core import PolicyCore
from upslope.policy.networks.entities import EntityNetwork

_IDLE = -1


class _Lanes(NamedTuple):
    flat: Array  # one member's actor
    outputs: Array
    masks: Array
    controls: Array
    member: Array  # who plays in each lane
    episode: Array  # which of their episodes
    returns: Array
    ages: Array
    inverse_ranges: Array  # of the actions, or empty if they have none
    travel: Array
    previous: Array  # controls
    lengths: Array


_seat, _release, _act = map(beside_first, ("seat", "release", "act"))


@inline
def _perturbed(weights: Array, members: Members, m: int, flat: Array) -> None:
    copy(flat, weights, len(flat))
    if members.scales[m] != 0:
        add_one(flat, members.noise[m], members.scales[m], 0)


@helper
def _look_back(stack: Stack, batch: EnvBatch, controls: Array) -> None:
    for lane in range(len(batch.obs)):
        if batch.left[lane] == batch.limit:
            begin_one(stack, lane, batch.obs[lane])
        else:
            advance_one(stack, lane, batch.obs[lane], controls[lane])


@kernel
def _play(
    weights: Array,
    heads: Heads,
    batch: EnvBatch,
    members: Members,
    scores: Scores,
    infos: Array,
    lanes: _Lanes,
    networks: MlpLanes | EntityLanes,
    stack: Stack | None,
    limiter: Limiter | None,
    gauges: Gauges | None,
) -> bool:
    """What a policy has no use for is None, and Numba then compiles none of it."""
    count = len(batch.obs)
    waiting, playing, ended = 0, 0, True
    while True:
        if ended:
            for lane in range(count):
                m, episode = lanes.member[lane], lanes.episode[lane]
                if batch.outcomes[lane] == RUNNING:
                    continue
                if m != _IDLE:
                    scores.returns[m, episode], scores.lengths[m, episode] = (
                        lanes.returns[lane],
                        batch.limit - batch.left[lane],
                    )
                    scores.capped[m, episode] = batch.left[lane] == 0 and batch.outcomes[lane] == TRUNCATED
                    scores.travel[m, episode] = lanes.travel[lane]
                    for j in range(infos.shape[2]):
                        infos[m, episode, j] = batch.infos[lane, j]
                    if gauges is not None:
                        for r in range(len(gauges.sources)):
                            scores.figures[m, episode, r] = gauges.figures[lane, r]
                    lanes.episode[lane] += 1
                    if lanes.episode[lane] == members.episodes.shape[1]:
                        _release(networks, lane, scores.moments[m])
                        lanes.member[lane], playing = _IDLE, playing - 1
                if lanes.member[lane] == _IDLE and waiting < len(members.noise):
                    _perturbed(weights, members, waiting, lanes.flat)
                    _seat(networks, lanes.flat, lane)
                    lanes.member[lane], lanes.episode[lane] = waiting, 0
                    waiting, playing = waiting + 1, playing + 1
                if lanes.member[lane] != _IDLE:
                    batch.episodes[lane] = members.episodes[lanes.member[lane], lanes.episode[lane]]
                lanes.returns[lane] = lanes.lengths[lane] = 0
                if gauges is not None:
                    gauges.ages[lane] = 0
            if not playing:
                return True
            restart(batch, False)
            if limiter is not None:
                settle(limiter, batch.outcomes)

        for lane in range(count):
            lanes.ages[lane] = batch.limit - batch.left[lane]
        if stack is None:
            _act(networks, batch.obs, lanes.ages, lanes.outputs)
        else:
            _look_back(stack, batch, lanes.controls)
            _act(networks, stack.rows, lanes.ages, lanes.outputs)
        if not greedy(heads, lanes.outputs, lanes.masks, lanes.controls):
            return False
        if limiter is not None:
            limit(limiter, lanes.controls)
        if len(lanes.inverse_ranges):
            add_travel(lanes.travel, lanes.previous, lanes.controls, lanes.inverse_ranges, lanes.lengths)
        ended = step(batch, lanes.controls)
        if gauges is not None:
            measure(gauges, batch.infos, batch.rewards, lanes.controls, batch.outcomes)
        for lane in range(count):
            lanes.returns[lane] += batch.rewards[lane]


_Bench = tuple[NativeEnvs, _Lanes, MlpLanes | EntityLanes, Stack | None, Limiter | None]


class NativePlayer:
    """The compiled counterpart of `Player`. Members are shared out between threads."""

    def __init__(self, policy: PolicyCore, envs: NativeEnvs, cap: int | None, observing: bool) -> None:
        self.policy, self.envs, self.cap = policy, envs, cap
        self.features = policy.normalizer.sums.shape[1] if observing else 0
        self._benches: dict[tuple[int, int], _Bench] = {}

    def score(self, members: Members) -> tuple[Scores, list[Metrics]]:
        scores = blank_scores(members, self.features, self.envs)
        infos = np.zeros((*members.episodes.shape, self.envs.batch.infos.shape[1]))

        def play(part: slice) -> None:
            count = min(LANES, part.stop - part.start)
            if (part.start, count) not in self._benches:
                self._benches[part.start, count] = self._bench(count)
            envs, lanes, *memory = self._benches[part.start, count]
            envs.batch.outcomes[:], lanes.member[:] = TERMINATED, _IDLE
            mine = Members(*(field[part] for field in members)), Scores(*(field[part] for field in scores))
            actor = self.policy.weights, self.policy.heads
            if not envs.run(_play, *actor, envs.batch, *mine, infos[part], lanes, *memory, envs.gauges):
                raise DivergedError(NOT_FINITE)

        threads.split(len(members.noise), play, LANES)
        if self.cap is None:
            scores.capped[:] = False  # the time limit was the environment's own
        return scores, self.envs.metrics(infos.reshape(members.episodes.size, -1))

    def _bench(self, count: int) -> _Bench:
        """What one thread plays with."""
        network, actions, envs = self.policy.mlp, self.policy.actions, self.envs.others(count, self.cap)
        inverse_ranges = actions.inverse_ranges()
        lanes = _Lanes(
            flat=aligned(network.actor_size),
            outputs=np.zeros((count, actions.n_outputs), np.float32),
            masks=envs.masks,
            controls=np.zeros((count, actions.size)),
            member=np.zeros(count, np.int64),
            episode=np.zeros(count, np.int64),
            returns=np.zeros(count),
            ages=np.zeros(count, np.int64),
            inverse_ranges=np.zeros(0) if inverse_ranges is None else inverse_ranges,
            travel=np.zeros(count),
            previous=np.zeros((count, actions.size)),
            lengths=np.zeros(count, np.int64),
        )
        stack = self.policy.stack(count) if self.policy.frame_stack else None
        networks: MlpLanes | EntityLanes = (
            entity_lanes.blank_lanes(network, count, self.features)
            if isinstance(network, EntityNetwork)
            else blank_lanes(network)
        )
        return envs, lanes, networks, stack, self.policy.limiter(count)
