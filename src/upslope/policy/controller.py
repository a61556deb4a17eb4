"""The acting half of a policy, which is all that an export needs."""

from __future__ import annotations

import functools
import itertools
import logging
import secrets
from typing import Any

import numpy as np

from upslope.errors import UsageError, require
from upslope.interfaces import Actor, Array, Network
from upslope.kernels import distributions, keys, moments
from upslope.policy.networks.mlp import MlpNetwork
from upslope.policy.normalizer import Normalizer
from upslope.settings.fields import integer
from upslope.spaces.actions import Actions
from upslope.spaces.observations import Observations
from upslope.spaces.survey import Survey
from upslope.spaces.tree import Space

_FIRST_CALLS, _THEN_EVERY = 64, 1021  # whose observations are compared with the bounds, which costs more than acting


class _Warnings:
    """Says each thing once."""

    def __init__(self) -> None:
        self._told: set[tuple[str, str]] = set()

    def __call__(self, kind: str, message: str, about: str) -> None:
        if (kind, about) not in self._told:
            self._told.add((kind, about))
            logging.getLogger("upslope").warning("Warning: %s", message)


class Controller:
    """From one raw observation, through the normaliser and the network, to a valid action."""

    def __init__(
        self, observation_space: Space, action_space: Space, network: dict[str, Any], model: Any = None
    ) -> None:
        self.observation_space, self.action_space = observation_space, action_space
        self._warn = warn = _Warnings()
        self.observations, self.actions = Observations(observation_space, warn), Actions(action_space, warn)
        self._calls = itertools.count()
        self.normalizer = Normalizer(self.observations.size)
        self.network = self._build(network, model)
        self.actor: Actor = self.network  # what plays in a run: on a GPU, a mirror of the network
        self.weights = self.network.weights
        self.heads = distributions.Heads(
            self.actions.sizes, self.weights[self.network.log_std_span], self.actions.mapping
        )
        self.masked = False  # whether it trained with action masks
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
        return self.normalizer.value_offset.item() + float(value[0, 0]) * self.normalizer.reward_scale

    @property
    def perceptron(self) -> MlpNetwork:
        """The network, for code that works only on perceptrons."""
        assert isinstance(self.network, MlpNetwork)
        return self.network

    @property
    def model(self) -> Any:
        """The user's own module, if the policy has one."""
        return getattr(self.network, "custom", None)

    def changing(self) -> list[Array]:
        """The few arrays that hold all that training changes."""
        return [self.weights, *self.normalizer.arrays(), *getattr(self.network, "buffers", ())]

    def tensors(self) -> dict[str, Array]:
        return {**self.network.tensors(), **self.normalizer.tensors(), "action_mapping": self.actions.mapping}

    @functools.cached_property
    def _survey(self) -> Survey:
        return Survey(self.observation_space, self._warn, lenient=True)

    def _build(self, network: dict[str, Any], model: Any) -> Network:
        kind, critic, actions = network.get("type", "mlp"), bool(network["critic"]), self.actions
        if (kind == "custom") != (model is not None):
            raise UsageError(
                f"this policy's network is your own {network['class']}: pass model=, a module of that class or a"
                " function of the two spaces that makes one (--model FILE.py:FACTORY on the command line)"
                if model is None
                else "this policy's network is upslope's own, so it takes no model"
            )
        if kind == "mlp":
            shape = tuple(network["hidden"]), network["activation"]
            return MlpNetwork(self.normalizer.norm, actions.n_outputs, actions.n_reals, *shape, critic)
        if kind not in ("cnn", "custom"):
            raise ValueError(f"unknown network {kind!r}")
        require("torch", "a policy for images or with its own model", "torch")
        from upslope.policy.networks.torch.network import TorchNetwork

        return TorchNetwork(model, self.observations, actions, self.normalizer, critic, network.get("seed", 0))

    def _row(self, obs: Any) -> Array:
        row = np.empty((1, self.observations.size), self.observations.dtype)
        self.observations.write(obs, row[0])
        if row.dtype != np.uint8 and not moments.all_finite(row):
            raise UsageError(self.observations.first_nonfinite(row[0]))
        if (calls := next(self._calls)) < _FIRST_CALLS or not calls % _THEN_EVERY:
            self._survey.see(obs)
            self._survey.check_bounds()
        return row

    def _forward(self, obs: Any, mask: Any) -> tuple[Array, Array]:
        outputs = np.empty((1, self.actions.n_outputs), np.float32)
        self.network.outputs(self._row(obs), outputs)
        masks = np.empty((1, 0 if mask is None else self.actions.n_logits), bool)
        if mask is not None:
            self.actions.write_mask(mask, masks[0])
        elif self.masked:
            message = "this policy trained with action masks, so without mask= it may choose a forbidden action."
            self._warn("mask", message, "missing")
        return outputs, masks

    def _action(self, finite: bool, controls: Array) -> Any:
        if not finite:
            raise UsageError("the policy's output for this observation is not finite")
        return self._decode(controls[0])
