"""A live Stable-Baselines3 model as a policy. Its files hold pickles, so only Stable-Baselines3 opens them."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from upslope.errors import UsageError
from upslope.interfaces import Array
from upslope.policy.core import PolicyCore
from upslope.policy.origin import Origin
from upslope.policy.policy import Policy
from upslope.spaces.tree import choices, leaves
from upslope.storage.container import SB3_LINES

_FLATTENING = ("FlattenExtractor", "CombinedExtractor")
# Wrappers that leave observations and actions as they are. The last is SuperSuit's.
_TRANSPARENT = ("VecNormalize", "VecMonitor", "VecCheckNan", "VecVideoRecorder", "SB3VecEnvWrapper")
# The policy's methods that lie between an observation and the results of predict and predict_values.
_METHODS = "_predict get_distribution _get_action_dist_from_latent extract_features predict_values"


def from_sb3(model: Any) -> Policy:
    """A policy that acts as a PPO or A2C MLP does, with its VecNormalize if it has one."""
    _check(model)
    theirs = model.policy
    actor, critic = _layers(theirs.mlp_extractor.policy_net), _layers(theirs.mlp_extractor.value_net)
    network = {"hidden": _widths(actor), "activation": _name(theirs.activation_fn()).lower(), "critic": True}
    policy = PolicyCore(model.observation_space, model.action_space, network | {"critic_hidden": _widths(critic)})
    tensors, offset_and_scale = policy.tensors(), policy.actions.mapping[:2]
    actor.append(_in_our_units(*_layers([theirs.action_net])[0], model.action_space, *offset_and_scale))
    for side, layers in (("actor", actor), ("critic", critic + _layers([theirs.value_net]))):
        for i, (weight, bias) in enumerate(layers):
            tensors[f"{side}.{i}.weight"][:], tensors[f"{side}.{i}.bias"][:] = weight, bias
    if getattr(theirs, "use_sde", False):
        tensors["log_std"][:] = -1
        logging.getLogger("upslope").warning("use_sde is not carried over: predict acts the same, but sample does not.")
    elif policy.actions.n_continuous:
        tensors["log_std"][:] = _array(theirs.log_std) - np.log(_nonzero(offset_and_scale[1]))
    if normalizing := model.get_vec_normalize_env():
        _take_statistics(policy, normalizing)
    policy.masked = any(kind.__name__ == "MaskablePPO" for kind in type(model).__mro__)
    policy.origin = Origin(f"Stable-Baselines3's {type(model).__name__}", int(model.num_timesteps))
    return Policy(policy)


def _check(model: Any) -> None:
    if isinstance(model, str | os.PathLike):
        raise UsageError(f"from_sb3 takes a live model, since loading one can run code. {SB3_LINES.format(str(model))}")
    if not any(kind.__name__ == "BaseAlgorithm" for kind in type(model).__mro__):
        raise UsageError(f"from_sb3 takes a Stable-Baselines3 PPO or A2C, not a {type(model).__name__}")
    if obstacle := next(_obstacles(model), None):
        raise UsageError(f"from_sb3 cannot carry over {obstacle}")
    if model._last_original_obs is not None and not model.get_vec_normalize_env():
        raise UsageError(
            "this model was trained inside a VecNormalize, and acts wrongly without it. Load both:"
            ' PPO.load("model.zip", env=VecNormalize.load("vecnormalize.pkl", make_vec_env(env_id)))'
        )


def _obstacles(model: Any) -> Iterator[str]:
    theirs, name = model.policy, type(model).__name__
    if hasattr(theirs, "lstm_actor"):
        yield f"the LSTM of {name}: train a GRU with recurrent="
    if not hasattr(theirs, "mlp_extractor"):
        yield f"a {name}: it takes PPO and A2C"
    for extractor in (theirs.pi_features_extractor, theirs.vf_features_extractor):
        for part in (extractor, *getattr(extractor, "extractors", {}).values()):
            if type(part).__name__ not in (*_FLATTENING, "Flatten"):
                yield f"the features extractor {type(part).__name__}: it takes an MLP"
    if type(theirs.mlp_extractor).__name__ != "MlpExtractor":
        yield f"your own mlp_extractor, {type(theirs.mlp_extractor).__name__}"
    if (activation := _name(theirs.activation_fn())) not in ("Tanh", "ReLU"):
        yield f"the activation_fn {activation}: it takes Tanh and ReLU"
    towers = theirs.mlp_extractor
    for tower, head in ((towers.policy_net, theirs.action_net), (towers.value_net, theirs.value_net)):
        if (layers := list(map(_name, (*tower, head)))) != ["Linear", activation] * (len(tower) // 2) + ["Linear"]:
            yield f"your own layers, {', '.join(layers)}"
    for method in _METHODS.split():
        if not getattr(theirs, method).__module__.startswith(("stable_baselines3.", "sb3_contrib.")):
            yield f"your own {_name(theirs)}.{method}"
    if theirs.squash_output:
        yield "squash_output"
    from stable_baselines3.common.preprocessing import is_image_space

    for space in (leaf.space for side in (model.observation_space, model.action_space) for leaf in leaves(side)):
        if is_image_space(space):
            yield "images, which it transposes and rescales"
        if any(first for _, first in choices(space)):
            yield f"the start of {space}, which Stable-Baselines3 itself ignores"
    env = model.get_env()
    while hasattr(env, "venv"):
        if type(env).__name__ not in _TRANSPARENT:
            yield f"the wrapper {type(env).__name__}"
        env = env.venv


def _name(thing: Any) -> str:
    return type(thing).__name__


def _array(tensor: Any) -> Array:
    return np.array(tensor.numpy(force=True), np.float64)


def _layers(modules: Any) -> list[tuple[Array, Array]]:
    return [(_array(each.weight).T, _array(each.bias)) for each in modules if hasattr(each, "weight")]


def _widths(layers: list[tuple[Array, Array]]) -> list[int]:
    return [len(bias) for _, bias in layers]


def _nonzero(scale: Array) -> Array:
    return np.where(scale > 0, scale, 1)


def _in_our_units(weight: Array, bias: Array, space: Any, offset: Array, scale: Array) -> tuple[Array, Array]:
    """Their means are in the action's own units, and a binary choice has one logit where ours has two."""
    if isinstance(space, spaces.Box):
        return weight / _nonzero(scale), (bias - offset) / _nonzero(scale)
    if isinstance(space, spaces.MultiBinary) and len(bias) == np.prod(space.shape):  # MaskablePPO has two
        return np.kron(weight, [0, 1]), np.kron(bias, [0, 1])
    return weight, bias


def _take_statistics(policy: PolicyCore, theirs: Any) -> None:
    ours = policy.normalizer
    if theirs.norm_reward:
        ours.see_returns(theirs.ret_rms.count, theirs.ret_rms.count * (float(theirs.ret_rms.var) + theirs.epsilon))
    if not theirs.norm_obs:
        return
    ours.freeze()  # our updates would normalise every key, and clip at another limit
    ours.stats[1] = 1  # for the keys that it leaves alone
    for leaf, span in zip(policy.observations.leaves, policy.observations.spans, strict=True):
        if moments := theirs.obs_rms.get(leaf.path[0]) if leaf.path else theirs.obs_rms:
            mean, variance = moments.mean.ravel(), moments.var.ravel() + theirs.epsilon
            ours.stats[:, span] = mean, variance
            ours.norm[:, span] = mean, variance**-0.5, np.full(len(mean), theirs.clip_obs)
