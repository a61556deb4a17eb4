"""Following a user's module as its tensors are replaced, which `load_state_dict(assign=True)` does to them all."""

from __future__ import annotations

import warnings

import torch

from upslope.errors import UsageError


class TrackedParameters:
    """The tensors that were trainable when an agent was made, or those that have since taken their names."""

    def __init__(self, model: torch.nn.Module) -> None:
        if not isinstance(model, torch.nn.Module):
            raise UsageError(f"the model must be a torch.nn.Module, not {model!r:.100}")
        self._named = {name: p for name, p in model.named_parameters() if p.requires_grad}
        if any(map(torch.nn.parameter.is_lazy, model.parameters())):
            raise UsageError("the model has lazy layers: call it once first, so that they take their shapes")
        if not any(p.numel() for p in self._named.values()):
            raise UsageError("the model has no trainable parameters")

    def of(self, model: torch.nn.Module) -> list[torch.nn.Parameter]:
        present = dict(model.named_parameters())
        if len(present) == len(self._named) and all(present.get(name) is p for name, p in self._named.items()):
            return list(self._named.values())
        ids = set(map(id, present.values()))
        for name, old in self._named.items():
            if id(old) not in ids and name in present and present[name].shape == old.shape:
                self._named[name] = present[name]
        ids = set(map(id, self._named.values()))
        if left_out := [name for name, p in present.items() if p.requires_grad and id(p) not in ids]:
            warnings.warn(
                f"the model has changed since its agent was made, so {', '.join(left_out[:5])} will not learn:"
                " make a new agent",
                stacklevel=1,
            )
        return list(self._named.values())
