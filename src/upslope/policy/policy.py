"""The trained policy that users hold."""

from __future__ import annotations

import os
import textwrap
from pathlib import Path
from typing import Any, Self

from upslope import notebook
from upslope.errors import UsageError, require
from upslope.formatting import format_algorithm, format_verdict
from upslope.interfaces import Array
from upslope.policy.core import PolicyCore
from upslope.policy.export import onnx
from upslope.policy.export.c import export as c
from upslope.policy.export.fmu import export as fmu
from upslope.policy.origin import Origin
from upslope.policy.session import Session
from upslope.settings.fields import integer, read_as
from upslope.spaces.tree import Space
from upslope.storage import migrations, outputs

_LONGEST_SPACE = 200  # characters that a notebook shows of one


class Policy:
    """Maps one raw observation to a valid action. It may be called from several threads at once.

    Get one from a run or from `upslope.load`. One with memory acts through a `session`.
    """

    def __init__(self, core: PolicyCore) -> None:
        self._core = core

    @property
    def observation_space(self) -> Space:
        """The Gymnasium space that it observes."""
        return self._core.observation_space

    @property
    def action_space(self) -> Space:
        """The Gymnasium space that it acts in."""
        return self._core.action_space

    @property
    def weights(self) -> Array:
        """All of the network's parameters, as one flat float32 array. Writing into it changes the policy."""
        return self._core.weights

    @property
    def model(self) -> Any:
        """Your own PyTorch module, if the policy was trained with one."""
        return self._core.model

    @property
    def origin(self) -> Origin:
        """What trained it, and any certificate."""
        return self._core.origin

    @property
    def rate_limit(self) -> float | None:
        """The most that a continuous action changes in a step, as a share of its range."""
        return self._core.rate_limit

    def predict(self, obs: Any, mask: Any = None) -> Any:
        """The most likely action among those that `mask` allows."""
        return self._core.predict(obs, mask)

    def predict_batch(self, observations: Any, masks: Any = None) -> Any:
        """What `predict` gives for each of many observations, batched as Gymnasium's vector environments batch them.

        `observations` is a sequence of them, or such a batch. `masks` has one mask for each.
        """
        return self._core.predict_batch(observations, masks)

    def sample(self, obs: Any, mask: Any = None, *, seed: int | None = None) -> Any:
        """An action drawn as in training. The same `seed` gives the same draw."""
        return self._core.sample(obs, mask, seed=seed)

    def value(self, obs: Any, mask: Any = None) -> float:
        """The critic's estimate of the discounted return, in the environment's own reward units."""
        return self._core.value(obs, mask)

    def session(self) -> Session:
        """Something to act with through one episode, which holds its frame stack and hidden state."""
        return self._core.session()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file that holds everything needed to act. It does not replace a run folder's own policies."""
        outputs.claim(Path(path), "policy")
        self._core.save(Path(path))

    def export(self, path: str | os.PathLike[str], *, masks: bool | None = None) -> dict[str, Any]:
        """Write an ONNX graph from raw observation to final action, and give its inputs' and outputs' names.

        It takes an `action_mask` if the policy trained with masks, or as `masks` says. With memory, it also takes a
        `state`, which is zeros at an episode's start, and gives the `next_state`. Its last output, `valid`, is false
        for each row that `predict` would refuse.

        A `path` that ends in .c gets C99 and its header instead. The result then has the function, and its size.
        One that ends in .fmu gets that C as an FMI 2.0 co-simulation FMU.
        """
        exporter = {".c": c.export, ".fmu": fmu.export}.get(Path(path).suffix, onnx.export)
        return exporter(self._core, Path(path), masks)

    def to_torch(self) -> Any:
        """An ordinary module from a batch of raw observations to the actions of `predict`."""
        require("torch", "to_torch", "torch")
        from upslope.policy.export.module import PolicyModule

        return PolicyModule(self._core)

    def resized(self, rows: int) -> Self:
        """A copy of a policy with entities whose spaces have this many rows, as for an export to a larger plant."""
        if not self._core.entities:
            raise UsageError("only a policy that was trained with entities can take another number of rows")
        return type(self)(self._core.resized(read_as("rows", integer(1), rows)).copy())

    def copy(self) -> Self:
        """An independent copy."""
        return type(self)(self._core.copy())

    def __copy__(self) -> Self:
        return self.copy()

    @classmethod
    def restore(cls, tensors: dict[str, Array], description: dict[str, Any], model: Any = None) -> Self:
        """Only for `pickle`: the policies that 0.1.0 pickled name this method."""
        migrations.policy_3_to_4(tensors, description)
        return cls(PolicyCore.restore(tensors, description, model))

    def __repr__(self) -> str:
        return f"<Policy from {self.observation_space} to {self.action_space}, {self.weights.size:,} weights>"

    def _repr_html_(self) -> str:
        origin, memory = self.origin, [f"{name}={value}" for name, value in self._core.memory().items() if value]
        trained = (
            f"{format_algorithm(origin.algorithm or '')}, for {origin.steps:,} steps"
            + f" on {origin.env}" * bool(origin.env)
        )
        rows = {
            "observation space": textwrap.shorten(str(self.observation_space), _LONGEST_SPACE),
            "action space": textwrap.shorten(str(self.action_space), _LONGEST_SPACE),
            "weights": f"{self.weights.size:,}",
            "trained by": trained if origin.algorithm else "",
            "memory": ", ".join(each for each in memory if each != "frame_stack=1"),
            "rate limit": f"{self.rate_limit:g}" if self.rate_limit else "",
            "acts by": "policy.session().predict(obs)" if self._core.has_memory else "policy.predict(obs)",
        }
        rows |= {each["text"]: format_verdict(each["met"]) for each in self._core.certificate}
        return notebook.table((label, text) for label, text in rows.items() if text)


def load(path: str | os.PathLike[str], model: Any = None) -> Policy:
    """Open a policy file, or a run folder's policy. This runs no code from the file.

    A run's policy is its last, or its best if the last has clearly fallen below that.
    A policy trained with a custom `model` needs it again: a module, or a function of the two spaces.
    """
    return Policy(PolicyCore.load(Path(path), model))


def core_of(policy: Policy | str | os.PathLike[str], model: Any = None) -> PolicyCore:
    """What the rest of upslope works with, for a policy that the user passed or named."""
    return (policy if isinstance(policy, Policy) else load(policy, model))._core
