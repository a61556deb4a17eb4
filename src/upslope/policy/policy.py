"""The trained policy that users hold."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, Self

from upslope.errors import UsageError, require
from upslope.interfaces import PLAIN, Array, State
from upslope.kernels import moments
from upslope.policy.controller import Controller
from upslope.policy.export import onnx
from upslope.policy.export.c import export as c
from upslope.policy.networks.models import copied
from upslope.spaces.description import describe, rebuild
from upslope.spaces.tree import Space
from upslope.storage import container
from upslope.storage.run_folder import POLICY


class Policy(Controller):
    """Maps one raw observation to a valid action. It may be called from several threads at once.

    One with memory acts through a `session`.
    """

    def __init__(
        self, observation_space: Space, action_space: Space, network: dict[str, Any], model: Any = None
    ) -> None:
        super().__init__(observation_space, action_space, network, model)
        self.info: dict[str, Any] = {}  # where it came from: algorithm, env, steps and so on

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file that holds everything needed to act."""
        container.write(Path(path), "policy", self.tensors(), self.describe(), self.format)

    @property
    def format(self) -> int:
        """The oldest file format that describes it."""
        if self.has_memory or self.head != PLAIN or "critic_hidden" in self.network.describe():
            return 3
        return 2 if self.normalizer.value_offset[0] else 1

    def export(self, path: str | os.PathLike[str], *, masks: bool | None = None) -> dict[str, Any]:
        """Write an ONNX graph from raw observation to final action, and give its inputs' and outputs' names.

        It takes an `action_mask` if the policy trained with masks, or as `masks` says. With memory, it also takes a
        `state`, which is zeros at an episode's start, and gives the `next_state`.

        A `path` that ends in .c gets C99 and its header instead. The result then has the function, and its size.
        """
        return (c.export if Path(path).suffix == ".c" else onnx.export)(self, Path(path), masks)

    def to_torch(self) -> Any:
        """An ordinary module from a batch of raw observations to the actions of `predict`."""
        require("torch", "to_torch", "torch")
        from upslope.policy.export.module import PolicyModule

        return PolicyModule(self)

    def copy(self) -> Self:
        return self.restore(self.tensors(), self.describe(), copied(self.model))

    def describe(self) -> dict[str, Any]:
        head = {} if self.head == PLAIN else {"head": self.head}
        return {
            "observation_space": describe(self.observation_space),
            "action_space": describe(self.action_space),
            "network": self.network.describe() | head | (self.memory() if self.has_memory else {}),
            "info": self.info | {"masked": self.masked},
        }

    def state(self) -> State:
        return {"tensors": self.tensors(), "description": self.describe()}

    @classmethod
    def restore(cls, tensors: dict[str, Array], description: dict[str, Any], model: Any = None) -> Self:
        observation_space = rebuild(description["observation_space"])
        policy = cls(observation_space, rebuild(description["action_space"]), description["network"], model)
        offset = {"value_offset": policy.normalizer.value_offset} if "value_offset" in tensors else {}
        if model is not None:
            _check_same_model(policy.tensors() | offset, tensors)
        container.fill(policy.tensors() | offset, tensors)
        policy.info = dict(description["info"])
        policy.masked = bool(policy.info.get("masked"))
        return policy

    def __reduce__(self) -> tuple[Any, ...]:  # pickled as they are, the views would part from the weights
        return self.restore, (self.tensors(), self.describe(), self.model)

    def __repr__(self) -> str:
        return f"<Policy from {self.observation_space} to {self.action_space}, {self.weights.size:,} weights>"


def _check_same_model(ours: dict[str, Array], stored: dict[str, Array]) -> None:
    for name in ours | stored:
        shapes = [tensors[name].shape if name in tensors else "absent" for tensors in (ours, stored)]
        if shapes[0] != shapes[1]:
            raise UsageError(
                f"the model does not match the policy: {name} is {shapes[0]} in it, {shapes[1]} in the file"
            )


def load(path: str | os.PathLike[str], model: Any = None) -> Policy:
    """Open a policy file, or a run folder's latest policy. This runs no code from the file.

    A policy trained with a custom `model` needs it again: a module, or a function of the two spaces.
    """
    where = Path(path)
    with container.reading(where / POLICY if where.is_dir() else where, "policy") as (tensors, description):
        policy = Policy.restore(tensors, description, model)
        if not moments.all_finite(policy.weights):
            raise ValueError("its weights are not finite")
        return policy
