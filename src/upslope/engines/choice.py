"""Which code plays and differentiates a given policy in given environments."""

from __future__ import annotations

from upslope.engines.collector import Collector
from upslope.engines.compiled.collector import NativeCollector
from upslope.engines.compiled.episodes import NativePlayer
from upslope.engines.episodes import CAP, Player
from upslope.envs.native.world import NativeEnvs
from upslope.interfaces import Array, Envs
from upslope.policy.policy import Policy


def collector(policy: Policy, envs: Envs, n_steps: int, keys: Array) -> Collector:
    return (NativeCollector if isinstance(envs, NativeEnvs) else Collector)(policy, envs, n_steps, keys)


def player(policy: Policy, envs: Envs, limit: int | None, observing: bool = False) -> Player | NativePlayer:
    """`limit` is the time limit that the environments state, if any."""
    cap = None if limit else CAP
    if isinstance(envs, NativeEnvs):
        return NativePlayer(policy, envs, cap, observing)
    return Player(policy, envs, cap, observing)
