"""Which code plays and differentiates a policy. On the CPU, an MLP acts through the compiled kernels."""

from __future__ import annotations

import importlib
from typing import Any, TypeGuard

from upslope.engines.collector import Collector
from upslope.engines.compiled.collector import NativeCollector
from upslope.engines.compiled.entity_learner import EntityLearner
from upslope.engines.compiled.learner import CompiledLearner
from upslope.engines.compiled.player import NativePlayer
from upslope.engines.player import Player
from upslope.envs.adapters.memory import bare
from upslope.envs.episodes import MOST_STEPS
from upslope.envs.native.batch import NativeEnvs
from upslope.interfaces import PLAIN, Array, Envs
from upslope.policy.core import PolicyCore
from upslope.policy.networks.mlp import MlpNetwork


def _fusable(envs: Envs, policy: PolicyCore) -> TypeGuard[NativeEnvs]:
    return isinstance(envs, NativeEnvs) and isinstance(policy.actor, MlpNetwork)


def learner(engine: str, policy: PolicyCore, loss: Any, key: int) -> Any:
    """A `Learner` for the plain head. Each other head has a protocol of its own, beside its algorithm."""
    if policy.head != PLAIN:
        return importlib.import_module(f"upslope.engines.{engine}.replay_learners").LEARNERS[policy.head](policy)
    if engine == "compiled":
        return EntityLearner(policy) if policy.entities else CompiledLearner(policy)
    from upslope.engines.torch.device import DeviceLearner
    from upslope.engines.torch.learner import TorchLearner
    from upslope.engines.torch.mirror import Mirror, Tensors

    if isinstance(policy.actor, Mirror):
        return DeviceLearner(policy.actor, loss, key)
    return TorchLearner(Tensors(policy), loss, key)


def collector(
    policy: PolicyCore, envs: Envs, n_steps: int, keys: Array, persistence: float = 0.0, final_obs: bool = False
) -> Collector:
    """`envs` are as the policy sees them. With a GRU or entities, learning costs too much for fusing to gain."""
    fused = _fusable(bare(envs), policy) and not (policy.network.recurrent or policy.entities)
    return (NativeCollector if fused else Collector)(policy, envs, n_steps, keys, persistence, final_obs)


def player(
    policy: PolicyCore,
    envs: Envs,
    limit: int | None,
    observing: bool = False,
    sampling: bool = False,
    most_steps: int = MOST_STEPS,
) -> Player | NativePlayer:
    """`limit` is the time limit that the environments state. With none, an episode must end within `most_steps`."""
    cap = None if limit else most_steps
    if _fusable(envs, policy) and not sampling:
        return NativePlayer(policy, envs, cap, observing)
    return Player(policy, envs, cap, observing, sampling, strict=True)
