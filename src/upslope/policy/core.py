"""A policy's parts, as training, evaluation and the exports work with them."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import functools
import hashlib
import itertools
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self, cast

import numpy as np

from upslope.errors import UsageError, require
from upslope.interfaces import PLAIN, Q_VALUES, SQUASHED, TERMINATED, Actor, Array, Network, State
from upslope.kernels import distributions, moments, stacking
from upslope.kernels.rate_limit import Limiter
from upslope.policy.batches import predict_batch
from upslope.policy.networks.critics import Critics
from upslope.policy.networks.entities import EntityNetwork
from upslope.policy.networks.gru import GruNetwork
from upslope.policy.networks.mlp import MlpNetwork
from upslope.policy.networks.models import copied
from upslope.policy.normalizer import EntityNormalizer, Normalizer
from upslope.policy.origin import Origin
from upslope.policy.session import Session
from upslope.settings.fields import number, optional
from upslope.spaces.actions import Actions
from upslope.spaces.description import describe, rebuild
from upslope.spaces.entities import Entities
from upslope.spaces.frame_stack import FrameStack
from upslope.spaces.images import is_image
from upslope.spaces.masks import observed_mask
from upslope.spaces.observation_check import ObservationCheck, ignore
from upslope.spaces.observations import Observations
from upslope.spaces.resizing import resized_spaces, size_of
from upslope.spaces.tree import Space
from upslope.storage import container, run_folder

_FIRST_CALLS, _THEN_EVERY = 64, 1021  # whose observations are compared with the bounds, which costs more than acting
_SIZES_KEPT = 64


class _Warnings:
    """Says each thing once."""

    def __init__(self) -> None:
        self._told: set[tuple[str, str]] = set()

    def __call__(self, kind: str, message: str, about: str) -> None:
        if (kind, about) not in self._told:
            self._told.add((kind, about))
            logging.getLogger("upslope").warning("Warning: %s", message)


class PolicyCore:
    """From one raw observation, through the normaliser and the network, to a valid action."""

    def __init__(
        self, observation_space: Space, action_space: Space, network: dict[str, Any], model: Any = None
    ) -> None:
        self.observation_space, self.action_space = observation_space, action_space
        self._warn = _Warnings()
        self.head: str = network.get("head", PLAIN)  # how outputs become an action: see kernels.distributions
        self.observations = Observations(observation_space)
        self.actions = Actions(action_space, squashed=self.head == SQUASHED)
        if self.head not in (PLAIN, self.actions.suited_head()):
            raise ValueError(f"no head {self.head!r} gives actions of {action_space}")
        self._calls, self._resized = itertools.count(), dict[int, Self]()
        looks = network.get("frame_stack", 1), network.get("observe_action", False)
        self.frame_stack = None if looks == (1, False) else FrameStack(self.observations, self.actions, *looks)
        self.inputs = self.frame_stack.inputs if self.frame_stack else self.observations  # as the network takes them
        named = network.get("entities")
        self.entities = Entities(self.observations, self.actions, **named) if named else None
        self.normalizer = EntityNormalizer(self.entities) if self.entities else Normalizer(self.inputs.size)
        self.network = self._build(network, model)
        self.actor: Actor = self.network  # what plays in a run: on a GPU, a mirror of the network
        self.weights, self.packing = self.network.weights, getattr(self.network, "packing", None)
        self.critics = self._build_critics(network) if self.head == SQUASHED else None
        self.epsilon, kinds = np.zeros(1), (self.head == SQUASHED, self.head == Q_VALUES)
        self.heads = distributions.Heads(
            self.actions.sizes, self.weights[self.network.log_std_span], self.actions.mapping, self.epsilon, *kinds
        )
        self.samples = self.network.has_critic or self.head != PLAIN  # whether training drew its actions
        self.masked = False  # whether it trained with action masks
        self.mask_key = observed_mask(observation_space, self.actions)  # where its observations hold theirs
        self.origin = Origin()
        self._tested = b""  # a digest of the tensors that its certificate is about
        self.decode = self.actions.decoder()
        self.rate_limit: float | None = optional(number(0, 1, above=True))(network.get("rate_limit"))
        self.limited_steps = self.actions.limited_steps(self.rate_limit) if self.rate_limit else np.zeros(0)
        self.has_memory = bool(self.frame_stack or self.network.recurrent or self.rate_limit)

    def resized(self, rows: int) -> Self:
        """A policy with entities for another number of rows, over the same weights and statistics."""
        assert self.entities
        if rows not in self._resized:
            other = copy.copy(self)
            spaces, named = resized_spaces(self.entities, self.observations, self.actions, rows)
            other.observation_space, other.action_space = spaces
            other.observations = other.inputs = Observations(other.observation_space)
            other.actions = Actions(other.action_space)
            other.actions.mapping[:2] = self.actions.mapping[:2]
            other.entities = Entities(other.observations, other.actions, **named)
            other.network = other.actor = cast(EntityNetwork, self.network).resized(other.entities)
            other.heads = self.heads._replace(sizes=other.actions.sizes, mapping=other.actions.mapping)
            other.origin = dataclasses.replace(self.origin, certificate=())  # which is about one size
            other.mask_key, other.decode = observed_mask(spaces[0], other.actions), other.actions.decoder()
            for name in ("_as_trained", "_observation_check"):
                vars(other).pop(name, None)
            other._resized = {}
            self._resized = dict(list(self._resized.items())[-_SIZES_KEPT:]) | {rows: other}
        self._resized[rows].masked = self.masked  # which training may have changed since
        return self._resized[rows]

    def session(self) -> Session:
        return Session(self)

    def predict(self, obs: Any, mask: Any = None) -> Any:
        return self._one_step("predict").predict(obs, mask)

    def predict_batch(self, observations: Any, masks: Any = None) -> Any:
        self._one_step("predict")
        return predict_batch(self, observations, masks)

    def sized_for(self, obs: Any, mask: Any = None) -> Self:
        """Itself, or with entities its form for as many rows as `obs` has. For a Sequence, the mask shows that."""
        if not (entities := self.entities):
            return self
        rows = size = size_of(entities)
        with contextlib.suppress(TypeError, ValueError, LookupError):  # which is refused as the observation is read
            if not entities.leaf.is_sequence and (shape := np.shape(entities.leaf.pick(obs)))[1:] == (
                entities.layout.width,
            ):
                rows = shape[0]
            elif entities.leaf.is_sequence and size and len(self.actions.sizes) == 1:
                if len(entities.leaf.pick(obs)[size:, -1].nonzero()[0]) and mask is None and not self.mask_key:
                    message = f"this policy picks only among the first {size} members. For more, use policy.resized."
                    self._warn("entities", message, "")
                flags = self.mask_key.pick(obs) if mask is None and self.mask_key else mask
                rows += len(flags) - entities.options
        return self if rows == size else self.resized(rows)

    def sample(self, obs: Any, mask: Any = None, *, seed: int | None = None) -> Any:
        return self._one_step("sample").sample(obs, mask, seed=seed)

    def value(self, obs: Any, mask: Any = None) -> float:
        return self._one_step("value").value(obs, mask)

    def _one_step(self, method: str) -> Session:
        if self.has_memory:
            raise UsageError(
                f"this policy has {'a rate limit' if self.rate_limit else 'memory'}, so it must follow an episode from"
                f" its start: make session = policy.session(), call session.{method}(obs) at each step, and"
                " session.reset() between episodes"
            )
        return Session(self)

    def memory(self) -> dict[str, Any]:
        """The settings that say what it remembers."""
        frames, actions = (
            (self.frame_stack.frames, self.frame_stack.action_size > 0) if self.frame_stack else (1, False)
        )
        return {"recurrent": self.network.recurrent or None, "frame_stack": frames, "observe_action": actions}

    def stack(self, count: int) -> stacking.Stack:
        """Rows of inputs for `count` environments, for a policy that looks back."""
        assert self.frame_stack
        rows, action = (
            np.zeros((count, self.inputs.size), self.inputs.dtype),
            np.zeros(self.frame_stack.action_size, "f"),
        )
        return stacking.Stack(
            rows, action, self.frame_stack.first, self.frame_stack.later, self.actions.sizes, self.actions.mapping
        )

    def limiter(self, count: int) -> Limiter | None:
        """For `count` environments, at rest."""
        if not self.rate_limit:
            return None
        return Limiter(np.tile(rest := self.actions.rest(), (count, 1)), rest, self.limited_steps)

    def inputs_after(self, last: tuple[Array, Array] | None, obs: Any) -> Array:
        """The network's row for a raw observation, given its last row and controls in the episode."""
        row = np.empty((1, self.observations.size), self.observations.dtype)
        self.observations.write(obs, row[0])
        if row.dtype != np.uint8 and not moments.all_finite(row):
            raise UsageError(self.observations.first_nonfinite(row[0]))
        if (calls := next(self._calls)) < _FIRST_CALLS or not calls % _THEN_EVERY:
            self._observation_check.see(obs)
            self._observation_check.check_bounds()
        if not self.frame_stack:
            return row
        stack = self.stack(1)
        if last is None:
            stacking.begin(stack, row, np.full(1, TERMINATED, np.int8))
        else:
            stack.rows[:], controls = last
            stacking.advance(stack, row, controls)
        return stack.rows

    def mask_row(self, obs: Any, mask: Any) -> Array:
        """A policy that trained with masks needs one: `mask`, or else the one in the observation."""
        masks = np.empty((1, self.actions.n_logits if self.masked or mask is not None else 0), bool)
        if mask is not None:
            self.actions.write_mask(mask, masks[0])
        elif self.masked and self.mask_key:
            self._as_trained.write_mask(self.mask_key.pick(obs), masks[0])
        elif self.masked:
            raise UsageError(
                "this policy trained with action masks, so without one it may choose a forbidden action. Pass the"
                f" environment's, as in predict(obs, mask), or [True] * {self.actions.n_logits} where all are allowed."
            )
        return masks

    @property
    def mlp(self) -> MlpNetwork:
        """The network, for code that works only on MLPs."""
        assert isinstance(self.network, MlpNetwork)
        return self.network

    @property
    def model(self) -> Any:
        """The user's own module, if the policy has one."""
        return getattr(self.network, "custom", None)

    def changing(self) -> list[Array]:
        """The few arrays that hold all that training changes in how the policy acts, and in a plain head's values."""
        exploring = [] if self.head == PLAIN else [self.epsilon]
        return [self.weights, *self.normalizer.arrays(), *exploring, *getattr(self.network, "buffers", ())]

    def tensors(self) -> dict[str, Array]:
        own = self.critics.tensors() if self.critics else {"epsilon": self.epsilon} if self.head == Q_VALUES else {}
        return {**self.network.tensors(), **own, **self.normalizer.tensors(), "action_mapping": self.actions.mapping}

    def describe(self) -> dict[str, Any]:
        """All that a file holds beside the tensors."""
        return {
            "observation_space": describe(self.observation_space),
            "action_space": describe(self.action_space),
            "network": self.network.describe() | {"head": self.head} | self.memory() | {"rate_limit": self.rate_limit},
            "origin": self.origin.shareable() | {"certificate": self.certificate},
            "masked": self.masked,
        }

    def certify(self, certificate: Sequence[dict[str, Any]]) -> None:
        """Its file records that for as long as the weights stay as they now are."""
        self.origin = dataclasses.replace(self.origin, certificate=certificate)
        self._tested = self.digest() if certificate else b""

    @property
    def certificate(self) -> list[dict[str, Any]]:
        """That of its origin, unless the weights have changed since the test."""
        return list(self.origin.certificate) if self._tested and self._tested == self.digest() else []

    def digest(self) -> bytes:
        return hashlib.sha256(b"".join(each.tobytes() for each in self.tensors().values())).digest()

    def state(self) -> State:
        return {"tensors": self.tensors(), "description": self.describe()}

    def save(self, path: Path, cut_short: bool = False) -> None:
        """`cut_short` says that its run wrote no checkpoint at this step."""
        container.write(path, "policy", self.tensors(), self.describe() | {"cut_short": cut_short})

    def copy(self) -> Self:
        other = self.restore(self.tensors(), self.describe(), copied(self.model))
        other.origin = self.origin  # whole, since it stays in memory
        return other

    @classmethod
    def load(cls, path: Path, model: Any = None) -> Self:
        with container.reading(path / run_folder.POLICY if path.is_dir() else path, "policy") as stored:
            policy = cls.restore(*stored, model)
            if not moments.all_finite(policy.weights):
                raise ValueError("its weights are not finite")
            return policy

    @classmethod
    def restore(cls, tensors: dict[str, Array], description: dict[str, Any], model: Any = None) -> Self:
        observation_space = rebuild(description["observation_space"])
        policy = cls(observation_space, rebuild(description["action_space"]), description["network"], model)
        if model is not None:
            _check_same_model(policy.tensors(), tensors)
        container.fill(policy.tensors(), tensors)
        policy.origin, policy.masked = Origin(**description["origin"]), bool(description["masked"])
        policy.certify([dict(each) for each in policy.origin.certificate])  # which refuses what is no such list
        return policy

    def __reduce__(self) -> tuple[Any, ...]:  # pickled as they are, the views would part from the weights
        return self.restore, (self.tensors(), self.describe(), self.model)

    @functools.cached_property
    def _as_trained(self) -> Actions:
        """Reads an observation's mask as nonzero or zero, which training either checked or was told to do."""
        return Actions(self.action_space, ignore)

    @functools.cached_property
    def _observation_check(self) -> ObservationCheck:
        return ObservationCheck(self.observation_space, self._warn, lenient=True)

    def _build_critics(self, network: dict[str, Any]) -> Critics:
        """They have the shape of an MLP actor."""
        if isinstance(self.network, MlpNetwork):
            return Critics(self.inputs.size, self.actions.n_continuous, self.network.hidden, self.network.activation)
        if not any(is_image(leaf.space) for leaf in self.inputs.leaves):
            return Critics(self.inputs.size, self.actions.n_continuous)
        from upslope.policy.networks.torch.critics import CnnCritics

        return CnnCritics(self.inputs, self.actions.n_continuous, network.get("seed", 0))

    def _build(self, network: dict[str, Any], model: Any) -> Network:
        kind, critic, actions = network.get("type", "mlp"), bool(network["critic"]), self.actions
        if (kind == "custom") != (model is not None):
            raise UsageError(
                f"this policy's network is your own {network['class']}: pass model=, a module of that class or a"
                " function of the two spaces that makes one (--model FILE.py:FACTORY on the command line)"
                if model is None
                else "this policy's network is upslope's own, so it takes no model"
            )
        if (recurrent := network.get("recurrent") or 0) and kind == "custom":
            raise UsageError("recurrent adds a GRU to upslope's own networks; with your model, use frame_stack")
        if self.entities and (kind != "mlp" or recurrent or self.frame_stack or self.head != PLAIN):
            raise ValueError("no such network takes entities")
        if kind == "mlp":
            ends, shape = (actions.n_outputs, actions.n_continuous), (tuple(network["hidden"]), network["activation"])
            arguments = self.normalizer.norm, *ends, *shape, critic, tuple(network.get("critic_hidden", shape[0]))
            if self.entities:
                return EntityNetwork(*arguments[:-1], entities=self.entities)
            return GruNetwork(*arguments, recurrent=recurrent) if recurrent else MlpNetwork(*arguments)
        if kind not in ("cnn", "custom"):
            raise ValueError(f"unknown network {kind!r}")
        require("torch", "a policy for images or with its own model", "torch")
        from upslope.policy.networks.torch.network import TorchNetwork

        return TorchNetwork(model, self.inputs, actions, self.normalizer, critic, network.get("seed", 0), recurrent)


def _check_same_model(ours: dict[str, Array], stored: dict[str, Array]) -> None:
    for name in ours | stored:
        shapes = [tensors[name].shape if name in tensors else "absent" for tensors in (ours, stored)]
        if shapes[0] != shapes[1]:
            raise UsageError(
                f"the model does not match the policy: {name} is {shapes[0]} in it, {shapes[1]} in the file"
            )
