"""Networks over entities with different weights, one to a lane. Each is vectorised along its own layers."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from upslope.interfaces import Array
from upslope.jit.compiling import helper, inline
from upslope.kernels import entities
from upslope.kernels.entities import DeepSet, Tape
from upslope.kernels.gru import copy
from upslope.kernels.mlp import aligned
from upslope.policy.networks.entities import EntityNetwork


class EntityLanes(NamedTuple):
    net: DeepSet
    weights: Array  # (lanes, actor weights)
    tape: Tape
    moments: Array  # (lanes, 2, features)
    lanes: Array  # 0, 1, 2 and so on


def blank_lanes(network: EntityNetwork, count: int, features: int) -> EntityLanes:
    weights, moments = aligned(count, network.actor_size + -network.actor_size % 16), np.zeros((count, 2, features))
    return EntityLanes(network.net, weights, entities.blank_tape(network.net), moments, np.arange(count))


@inline
def seat(own: EntityLanes, flat: Array, lane: int) -> None:
    copy(own.weights[lane], flat, len(flat))
    for j in range(own.moments.shape[2]):
        own.moments[lane, 0, j] = own.moments[lane, 1, j] = 0


@inline
def release(own: EntityLanes, lane: int, moments: Array) -> None:
    for j in range(moments.shape[1]):
        moments[0, j], moments[1, j] = own.moments[lane, 0, j], own.moments[lane, 1, j]


@helper
def act(own: EntityLanes, obs: Array, ages: Array, outputs: Array) -> None:
    net = own.net
    for lane in range(len(obs)):
        which = own.lanes[lane : lane + 1]
        if own.moments.size:
            entities.accumulate(net.layout, obs, which, net.norm[0], own.moments[lane])
        member = DeepSet(own.weights[lane], net.actor, net.critic, net.relu, net.norm, net.layout)
        entities.apply(member, net.actor, obs, which, own.tape, outputs[lane])
