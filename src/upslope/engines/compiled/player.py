"""Whole episodes of a native environment in one kernel: a member to a lane, refilled as members finish."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from upslope.engines.collector import NOT_FINITE
from upslope.engines.compiled.lanes import LANES, forward, load_lane, recur
from upslope.engines.player import blank_scores
from upslope.envs.native.batch import NativeEnvs
from upslope.envs.native.stepping import EnvBatch, restart, step
from upslope.errors import DivergedError
from upslope.interfaces import RUNNING, TERMINATED, TRUNCATED, Array, Members, Metrics, Scores
from upslope.jit import threads
from upslope.jit.compiling import helper, inline, kernel, use_widest_vectors
from upslope.kernels.distributions import Heads, greedy
from upslope.kernels.figures import Gauges, measure
from upslope.kernels.gru import Tape
from upslope.kernels.mlp import Mlp, aligned, normalized, workspace
from upslope.kernels.noise import add_one
from upslope.kernels.rate_limit import Limiter, add_travel, limit, settle
from upslope.kernels.stacking import Stack, advance_one, begin_one
from upslope.policy.core import PolicyCore
from upslope.policy.networks.gru import GruNetwork

_IDLE = -1


class _Lanes(NamedTuple):
    weights: Array  # (actor weights, LANES)
    flat: Array  # one member's actor
    levels: Array
    outputs: Array
    masks: Array
    controls: Array
    member: Array  # who plays in each lane
    episode: Array  # which of their episodes
    returns: Array
    moments: Array  # (2, D, LANES)
    inverse_ranges: Array  # of the actions, or empty if they have none
    travel: Array
    previous: Array  # controls
    lengths: Array


@inline
def _seat(mlp: Mlp, members: Members, m: int, lanes: _Lanes, lane: int) -> None:
    for j in range(len(lanes.flat)):
        lanes.flat[j] = mlp.weights[j]
    if members.scales[m] != 0:
        add_one(lanes.flat, members.noise[m], members.scales[m], 0)
    load_lane(mlp.actor, lanes.flat, lanes.weights, lane)
    lanes.member[lane], lanes.episode[lane] = m, 0
    for j in range(lanes.moments.shape[1]):
        lanes.moments[0, j, lane] = lanes.moments[1, j, lane] = 0


@inline
def _release(lanes: _Lanes, lane: int, moments: Array) -> None:
    for j in range(moments.shape[1]):
        moments[0, j], moments[1, j] = lanes.moments[0, j, lane], lanes.moments[1, j, lane]
    lanes.member[lane] = _IDLE


@helper
def _observe(mlp: Mlp, obs: Array, lanes: _Lanes) -> None:
    """Turn the observations on their side, add them to the moments, and normalise them."""
    use_widest_vectors()
    count, features = obs.shape
    for j in range(features):
        x, sums, squares = lanes.levels[0, j * LANES :], lanes.moments[0, j], lanes.moments[1, j]
        shift, scale, limit = mlp.norm[0, j], mlp.norm[1, j], mlp.norm[2, j]
        for lane in range(count):
            x[lane] = obs[lane, j]
        for lane in range(count):
            distance = np.float64(x[lane]) - shift
            sums[lane] += distance
            squares[lane] += distance * distance
            x[lane] = normalized(x[lane], shift, scale, limit)


@helper
def _look_back(stack: Stack, batch: EnvBatch, controls: Array) -> None:
    for lane in range(len(batch.obs)):
        if batch.left[lane] == batch.limit:
            begin_one(stack, lane, batch.obs[lane])
        else:
            advance_one(stack, lane, batch.obs[lane], controls[lane])


@helper
def _forget(tape: Tape, batch: EnvBatch, level: Array) -> None:
    features, width = tape.cell[0, 1], tape.cell[1, 1]
    for lane in range(len(batch.obs)):
        for j in range(width if batch.left[lane] == batch.limit else 0):
            level[(features + j) * LANES + lane] = 0


@kernel
def _play(
    mlp: Mlp,
    heads: Heads,
    batch: EnvBatch,
    members: Members,
    scores: Scores,
    infos: Array,
    lanes: _Lanes,
    stack: Stack | None,
    tape: Tape | None,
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
                        _release(lanes, lane, scores.moments[m])
                        playing -= 1
                if lanes.member[lane] == _IDLE and waiting < len(members.noise):
                    _seat(mlp, members, waiting, lanes, lane)
                    if tape is not None:
                        load_lane(tape.cell, lanes.flat, lanes.weights, lane)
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

        if stack is None:
            _observe(mlp, batch.obs, lanes)
        else:
            _look_back(stack, batch, lanes.controls)
            _observe(mlp, stack.rows, lanes)
        if tape is not None:
            _forget(tape, batch, lanes.levels[0])
            recur(tape, lanes.weights, lanes.levels[0])
        forward(mlp, lanes.weights, lanes.levels)
        last = lanes.levels[len(mlp.actor)]
        for j in range(lanes.outputs.shape[1]):
            for lane in range(count):
                lanes.outputs[lane, j] = last[j * LANES + lane]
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


_Bench = tuple[NativeEnvs, _Lanes, Stack | None, Tape | None, Limiter | None]


class NativePlayer:
    """The compiled counterpart of `Player`. Members are shared out between threads."""

    def __init__(self, policy: PolicyCore, envs: NativeEnvs, cap: int | None, observing: bool) -> None:
        self.policy, self.envs, self.cap = policy, envs, cap
        self.features = policy.inputs.size if observing else 0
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
            actor = self.policy.mlp.mlp, self.policy.heads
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
            weights=aligned(network.actor_size, LANES),
            flat=aligned(network.actor_size),
            levels=workspace(network.mlp, LANES),
            outputs=np.zeros((count, actions.n_outputs), np.float32),
            masks=envs.masks,
            controls=np.zeros((count, actions.size)),
            member=np.zeros(count, np.int64),
            episode=np.zeros(count, np.int64),
            returns=np.zeros(count),
            moments=np.zeros((2, self.policy.inputs.size, LANES)),
            inverse_ranges=np.zeros(0) if inverse_ranges is None else inverse_ranges,
            travel=np.zeros(count),
            previous=np.zeros((count, actions.size)),
            lengths=np.zeros(count, np.int64),
        )
        stack = self.policy.stack(count) if self.policy.frame_stack else None
        tape = network.tapes(LANES)[0] if isinstance(network, GruNetwork) else None
        return envs, lanes, stack, tape, self.policy.limiter(count)
