"""The trained policy that users hold."""

from __future__ import annotations

import os
import secrets
from pathlib import Path
from typing import Any, Self

import numpy as np

from upslope.errors import UsageError
from upslope.fields import integer
from upslope.interfaces import Array
from upslope.kernels import distributions, keys, moments
from upslope.policy import file, spaces
from upslope.policy.codecs import Actions, Observations
from upslope.policy.mlp import MlpNetwork
from upslope.policy.normalizer import Normalizer

FILE_NAME = "policy.safetensors"


class Policy:
    """Maps one raw observation to a valid action. It may be called from several threads at once."""

    def __init__(self, observation_space: spaces.Space, action_space: spaces.Space, network: dict[str, Any]) -> None:
        self.observation_space, self.action_space = observation_space, action_space
        self.observations, self.actions = Observations(observation_space), Actions(action_space)
        self.normalizer = Normalizer(self.observations.size)
        self.network = MlpNetwork(
            self.normalizer.norm,
            self.actions.n_outputs,
            self.actions.n_reals,
            tuple(network["hidden"]),
            network["activation"],
            bool(network["critic"]),
        )
        self.weights = self.network.weights
        self.heads = distributions.Heads(
            self.actions.sizes, self.weights[self.network.log_std_span], self.actions.mapping
        )
        self.info: dict[str, Any] = {}  # where it came from: algorithm, env, steps and so on
        self._decode = self.actions.decoder()

    def predict(self, obs: Any, mask: Any = None) -> Any:
        """The most likely action among those that `mask` allows."""
        outputs, masks = self._forward(obs, mask)
        controls = np.empty((1, self.actions.size))
        return self._action(distributions.greedy(self.heads, outputs, masks, controls), controls)

    def sample(self, obs: Any, mask: Any = None, *, seed: int | None = None) -> Any:
        """An action drawn as in training. The same `seed` gives the same draw."""
        outputs, masks = self._forward(obs, mask)
        key = keys.spawn(secrets.randbits(63) if seed is None else integer(0)(seed), 1)
        raw, controls = np.empty((1, self.actions.size), np.float32), np.empty((1, self.actions.size))
        finite = distributions.sample(self.heads, outputs, masks, key, 0, raw, np.empty(1, np.float32), controls)
        return self._action(finite, controls)

    def value(self, obs: Any) -> float:
        """The critic's estimate of the discounted return, in the environment's own reward units."""
        if not self.network.has_critic:
            raise UsageError("this policy has no value estimate: evolution strategies train no critic")
        value = np.empty((1, 1), np.float32)
        self.network.values(self._row(obs), value)
        return float(value[0, 0]) * self.normalizer.reward_scale

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file that holds everything needed to act."""
        file.write(Path(path), "policy", self.tensors(), self.describe())

    def copy(self) -> Self:
        return self.restore(self.tensors(), self.describe())

    def tensors(self) -> dict[str, Array]:
        return {**self.network.tensors(), **self.normalizer.tensors(), "action_mapping": self.actions.mapping}

    def describe(self) -> dict[str, Any]:
        return {
            "observation_space": spaces.describe(self.observation_space),
            "action_space": spaces.describe(self.action_space),
            "network": self.network.describe(),
            "info": self.info,
        }

    @classmethod
    def restore(cls, tensors: dict[str, Array], description: dict[str, Any]) -> Self:
        observation_space = spaces.rebuild(description["observation_space"])
        policy = cls(observation_space, spaces.rebuild(description["action_space"]), description["network"])
        file.fill(policy.tensors(), tensors)
        policy.info = dict(description["info"])
        return policy

    def __reduce__(self) -> tuple[Any, ...]:  # pickled as they are, the views would part from the weights
        return self.restore, (self.tensors(), self.describe())

    def __repr__(self) -> str:
        return f"<Policy from {self.observation_space} to {self.action_space}, {self.weights.size:,} weights>"

    def _row(self, obs: Any) -> Array:
        row = np.empty((1, self.observations.size), np.float32)
        self.observations.write(obs, row[0])
        if not moments.all_finite(row):
            raise UsageError(self.observations.first_nonfinite(row[0]))
        return row

    def _forward(self, obs: Any, mask: Any) -> tuple[Array, Array]:
        outputs = np.empty((1, self.actions.n_outputs), np.float32)
        self.network.outputs(self._row(obs), outputs)
        masks = np.empty((1, 0 if mask is None else self.actions.n_logits), bool)
        if mask is not None:
            self.actions.write_mask(mask, masks[0])
        return outputs, masks

    def _action(self, finite: bool, controls: Array) -> Any:
        if not finite:
            raise UsageError("the policy's output for this observation is not finite")
        return self._decode(controls[0])


def load(path: str | os.PathLike[str]) -> Policy:
    """Open a policy file, or a run folder's latest policy. This runs no code from the file."""
    where = Path(path)
    with file.reading(where / FILE_NAME if where.is_dir() else where, "policy") as (tensors, description):
        policy = Policy.restore(tensors, description)
        if not moments.all_finite(policy.weights):
            raise ValueError("its weights are not finite")
        return policy
