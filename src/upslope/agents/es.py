"""Evolution strategies for any PyTorch module, scored however its owner likes."""

from __future__ import annotations

import collections
import copy
import inspect
import itertools
import os
import secrets
import threading
import warnings
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from upslope import schedules
from upslope.agents import es_config, model_copies
from upslope.agents.attributes import Ledger
from upslope.agents.model_copies import ModelCopy
from upslope.agents.sampling_key import NOISE_MASK, SamplingKey
from upslope.agents.tracking import TrackedParameters
from upslope.errors import UsageError
from upslope.interfaces import Array
from upslope.kernels import fitness
from upslope.kernels.keys import NOISE, fold
from upslope.kernels.torch import devices, noise
from upslope.optim.flat import Optimizer
from upslope.optim.torch_flat import DeviceOptimizer
from upslope.policy.networks.torch.copies import drop_graphs
from upslope.policy.networks.torch.network import pieces
from upslope.settings import ES
from upslope.settings.fields import integer, optional, read_as
from upslope.storage import container, outputs

_BUCKETS = -1  # stands for the seed in the keys of numbered members; no user's seed is negative


class _Family:
    """What an agent and its clones share."""

    def __init__(self, settings: ES, steps: int | None, like: torch.Tensor, size: int) -> None:
        self._arguments = settings, steps, like, size
        self.lock, self.issued, self.dropped = threading.RLock(), 0, 0
        if devices.has_triton(like):  # so that an update never passes through the host
            self.optimizer: Optimizer = DeviceOptimizer(settings, like.new_zeros(size), steps)
        else:
            self.optimizer = Optimizer(settings, torch.zeros(size, dtype=like.dtype, device="cpu").numpy(), steps)

    def __reduce__(self) -> tuple[Any, ...]:
        with self.lock:
            return _Family, self._arguments, (copy.deepcopy(self.optimizer.state()), self.issued, self.dropped)

    def __setstate__(self, state: tuple[Any, int, int]) -> None:
        self.optimizer.restore(state[0])
        self.issued, self.dropped = state[1:]


class ESAgent:
    """Perturbs `model`, and updates it in place from the rewards of those perturbations.

    `config` is an `upslope.ES`, a TOML file or an EvoKit `.prototxt`. Schedules count updates, and `steps` is
    their length where they give none. Without a `seed`, every process draws its own keys.
    """

    def __init__(
        self,
        model: torch.nn.Module,
        config: ES | str | os.PathLike[str] | None = None,
        seed: int | None = None,
        *,
        steps: int | None = None,
        max_staleness: int | None = None,
    ) -> None:
        settings, stated = es_config.read(config)
        self.model = model
        self.settings = settings if max_staleness is None else replace(settings, max_staleness=max_staleness)
        self._seed = read_as("seed", optional(integer(0)), stated.get("seed") if seed is None else seed)
        steps = read_as("steps", optional(integer(1)), stated.get("steps") if steps is None else steps)
        self._entropy = secrets.randbits(63)
        self._tracked, self._steps = TrackedParameters(model), steps
        parameters = self._parameters
        wide = any(parameter.dtype == torch.float64 for parameter in parameters)
        like = parameters[0].new_empty(0, dtype=torch.float64 if wide else torch.float32)
        self._family = _Family(self.settings, steps, like, self.param_size)
        self._sigma(), self._family.optimizer.learning_rate(0)  # a schedule with no length fails here, not later
        self._ledgers: list[Ledger] = []
        self._unperturbed, self._is_clone = ModelCopy(model, [], self._ledgers), False
        self._perturbed: ModelCopy | None = None

    def __getstate__(self) -> dict[str, Any]:
        drop_graphs([self.model, self._ledgers, self._unperturbed, self._perturbed])
        return vars(self)

    def __copy__(self) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        return other

    @property
    def _parameters(self) -> list[torch.nn.Parameter]:
        return self._tracked.of(self.model)

    @property
    def param_size(self) -> int:
        """How many numbers are perturbed."""
        return sum(parameter.numel() for parameter in self._parameters)

    @property
    def version(self) -> int:
        """How many updates the weights have had."""
        return self._family.optimizer.updates

    @property
    def dropped(self) -> int:
        """How many rewards have come too late to count."""
        return self._family.dropped

    def clone(self) -> Self:
        """An agent for another thread: it shares these weights, and owns its perturbed copy."""
        other = copy.copy(self)
        other._perturbed, other._is_clone = None, True
        return other

    def add_noise(self, member: int | None = None) -> SamplingKey:
        """Perturb this agent's copy afresh. A numbered `member` is the same wherever the weights are."""
        member = read_as("member", optional(integer(0)), member)
        with self._family.lock:
            if member is None:
                # The process id keeps apart the children of a server that forks after making its agent.
                seed = fold(self._entropy, os.getpid()) if self._seed is None else self._seed
                member, self._family.issued = self._family.issued, self._family.issued + 1
            else:
                seed = _BUCKETS
            pair, side = divmod(member, 2 if self.settings.mirrored else 1)
            noise_id = fold(fold(fold(seed, NOISE), self.version), pair) & NOISE_MASK
            key = SamplingKey(self.version, noise_id, 1 - 2 * side, self._sigma())
            parameters = self._fresh_copy()
        model_copies.perturb(parameters, key.noise, key.sign * key.sigma)
        return key

    def apply(self, key: SamplingKey | str) -> None:
        """Make this agent's copy the member that `key` names."""
        key = _as_key(key)
        with self._family.lock:
            if key.version != self.version:
                raise UsageError(f"this key perturbs version {key.version} of the weights; these are {self.version}")
            parameters = self._fresh_copy()
        model_copies.perturb(parameters, key.noise, key.sign * key.sigma)

    @torch.no_grad()
    def predict(self, x: Any, *args: Any, is_eval: bool = False, **kwargs: Any) -> Any:
        """Run the perturbed copy, or with `is_eval` the model itself. Both run in eval mode, on all other arguments."""
        if (
            len(args) == 1
            and isinstance(args[0], bool | np.bool_)
            and not is_eval
            and _means_is_eval(self.model, kwargs)
        ):
            is_eval, args = bool(args[0]), args[1:]
        if (member := self._perturbed) is not None and not is_eval:
            if not member.follow(self.model):
                with self._family.lock:
                    self._perturbed = self._new_copy()
                model_copies.copy_into(self._perturbed.own, member.own)
                member = self._perturbed
            return member(member.own[0], (x, *args), kwargs)
        with self._family.lock:  # never halfway through an update
            if self._unperturbed.attributes.may_be_stale:
                with model_copies.in_mode(self.model, training=False):
                    inputs, named = model_copies.as_input(((x, *args), kwargs), self._parameters[0])
                    return self.model(*inputs, **named)
            if not self._unperturbed.follow(self.model):
                self._unperturbed = ModelCopy(self.model, [], self._ledgers)
            return self._unperturbed(self._parameters[0], (x, *args), kwargs)

    def update(self, keys: Iterable[SamplingKey | str], rewards: Iterable[float]) -> None:
        """Take one step from any keys in any order. A repeated key's rewards are averaged."""
        members, scores = [_as_key(key) for key in keys], [float(reward) for reward in rewards]
        if len(members) != len(scores):
            raise UsageError(f"there are {len(members)} keys but {len(scores)} rewards")
        if len(set(members)) < 2:
            raise UsageError("an update needs the rewards of at least two different keys")
        with self._family.lock:
            if (newest := max(members).version) > self.version:
                raise UsageError(f"a key is of version {newest}, but these weights are {self.version}: load the latest")
            fresh = collections.defaultdict(list)
            for key, score in zip(members, scores, strict=True):
                if self.version - key.version <= self.settings.max_staleness:
                    fresh[key].append(score)
            if late := len(members) - sum(map(len, fresh.values())):
                warnings.warn(
                    f"dropped {late} of {len(members)} rewards, whose keys are more than"
                    f" max_staleness={self.settings.max_staleness} versions old",
                    stacklevel=2,
                )
                self._family.dropped += late
            self._learn({key: float(np.mean(np.sort(fresh[key]))) for key in sorted(fresh)})

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the weights, their version, the optimizer and the key counter to one safetensors file."""
        with self._family.lock:
            model = {name: _as_array(tensor) for name, tensor in self.model.state_dict().items()}
            counters = {"issued": self._family.issued, "dropped": self._family.dropped}
            state = {"model": model, "optimizer": self._family.optimizer.state(), **counters}
            outputs.claim(Path(path), "saved ESAgent")
            container.write_state(Path(path), "saved ESAgent", state)

    def load(self, path: str | os.PathLike[str]) -> None:
        """Continue from what `save` wrote. This runs no code from the file."""
        with self._family.lock, container.reading_state(Path(path), "saved ESAgent") as state:
            ours = {name: tuple(tensor.shape) for name, tensor in self.model.state_dict().items()}
            theirs = {name: array.shape for name, array in state["model"].items()}
            if differing := sorted(name for name in ours | theirs if ours.get(name) != theirs.get(name)):
                raise UsageError(f"{path} was saved from another model: they differ in {', '.join(differing[:5])}")
            counters = int(state["issued"]), int(state["dropped"])
            self._family.optimizer.restore(state["optimizer"])
            self._family.issued, self._family.dropped = counters
            self.model.load_state_dict({name: torch.from_numpy(array) for name, array in state["model"].items()})

    def _sigma(self) -> float:
        return schedules.over(self.settings.sigma, self._steps)(self.version)

    def _new_copy(self) -> ModelCopy:
        return ModelCopy(self.model, self._parameters, self._ledgers, private=self._is_clone)

    def _fresh_copy(self) -> list[torch.nn.Parameter]:
        """A new member starts from the attributes that the user set, whatever the last one left."""
        parameters = self._parameters
        if self._perturbed is None or not self._perturbed.follow(self.model, restart=True):
            self._perturbed = self._new_copy()
            self._perturbed.attributes.pull(restart=True)
        model_copies.copy_into(self._perturbed.own, parameters)
        return self._perturbed.own

    def _learn(self, rewards: dict[SamplingKey, float]) -> None:
        """Each version is ranked apart, so that drift in the rewards over time is not taken for merit."""
        kept: list[SamplingKey] = []
        utilities: list[Array] = []
        for _, group in itertools.groupby(rewards, lambda key: key.version):
            keys = list(group)
            scores = np.array([rewards[key] for key in keys])
            best = fitness.best_members(scores, np.array([key.noise for key in keys]), self.settings.top_k)
            if len(best) > 1:
                kept += [keys[i] for i in best]
                utilities.append(fitness.TRANSFORMS[self.settings.fitness_transform](scores[best]))
        if not kept:
            warnings.warn("no two usable keys share a version, so there is nothing to rank: no update", stacklevel=3)
            return

        optimizer, parameters = self._family.optimizer, self._parameters
        flat = pieces(optimizer.weights, parameters)
        grad: Any = flat[0].new_zeros(len(optimizer.weights), dtype=torch.float32)
        ids, scales = np.array([key.noise for key in kept]), np.array([key.sign * key.sigma for key in kept])
        noise.add(grad, *fitness.terms(np.concatenate(utilities), ids, scales))
        model_copies.copy_into(flat, parameters)  # the model is the user's, who may have changed it
        optimizer.descend(
            grad if isinstance(optimizer, DeviceOptimizer) else grad.numpy(), optimizer.learning_rate(self.version)
        )
        model_copies.copy_into(parameters, flat)
        optimizer.learning_rate.see_return(sum(rewards.values()) / len(rewards), self.version)
        self._family.issued += self._family.issued % 2  # a mirrored pair never spans two versions


def _means_is_eval(model: torch.nn.Module, kwargs: dict[str, Any]) -> bool:
    """Of the flag in `predict(x, True)`: it is `is_eval` only where the model could not take it."""

    def takes(count: int) -> bool:
        try:
            inspect.signature(model.forward).bind(*[None] * count, **kwargs)
        except TypeError:
            return False
        except ValueError:  # it has no signature to read
            return True
        return True

    if takes(1) and takes(2):
        raise UsageError(
            "in predict(x, flag), the flag could be is_eval or the model's second argument: pass it by name,"
            " as in predict(x, is_eval=True)"
        )
    return not takes(2)


def _as_key(key: SamplingKey | str) -> SamplingKey:
    return key if isinstance(key, SamplingKey) else SamplingKey.from_json(key)


def _as_array(tensor: torch.Tensor) -> Array:
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)
