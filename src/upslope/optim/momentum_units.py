"""Converting a saved RMSprop's momentum, which in one flavour includes the learning rate and in the other does not."""

from __future__ import annotations

from typing import Any

_BUFFER = "momentum_buffer"
_EXACT = "momentum_buffer_with_lr"  # dividing by the rate rounds, and a resumed run must repeat bit for bit


def _without_lr(buffer: Any, lr: float) -> Any:
    return buffer / lr if lr else buffer * 0


def _copied(saved: dict[str, Any]) -> dict[str, Any]:
    """The tensors are shared, but not the dicts that hold them, which may be a live optimizer's."""
    state = {index: dict(entry) if isinstance(entry, dict) else entry for index, entry in saved["state"].items()}
    return saved | {"state": state, "param_groups": list(map(dict, saved["param_groups"]))}


def _with_momentum(saved: dict[str, Any], group: dict[str, Any]) -> list[dict[str, Any]]:
    entries = (saved["state"].get(index, {}) for index in group["params"])
    return [entry for entry in entries if entry.get(_BUFFER) is not None]


def to_torch(saved: dict[str, Any]) -> dict[str, Any]:
    """A state that means the same to torch, which ignores `lr_in_momentum`, and to timm, which reads it."""
    saved = _copied(saved)
    for group in saved["param_groups"]:
        for entry in _with_momentum(saved, group) if group["lr_in_momentum"] else ():
            entry[_EXACT], entry[_BUFFER] = entry[_BUFFER], _without_lr(entry[_BUFFER], float(group["lr"]))
            group["lr_in_momentum"] = False
    return saved


def from_saved(saved: dict[str, Any], own_flavours: list[bool]) -> dict[str, Any]:
    """A group keeps the `lr_in_momentum` that it was saved from. One that names none takes its own flavour."""
    saved = _copied(saved)
    for group, own in zip(saved["param_groups"], own_flavours, strict=True):
        entries, lr = _with_momentum(saved, group), float(group["lr"])
        if any(_EXACT in entry for entry in entries) or (own and "lr_in_momentum" not in group):
            group["lr_in_momentum"] = True
            for entry in entries:
                buffer, exact = entry[_BUFFER], entry.pop(_EXACT, None)
                # Another optimizer may have stepped since, and carried the exact one along unchanged.
                current = exact is not None and exact.shape == buffer.shape
                current = current and _without_lr(exact, lr).allclose(buffer, rtol=1e-6, atol=1e-30)
                entry[_BUFFER] = exact if current else buffer * lr
        group.setdefault("lr_in_momentum", own)
    return saved
