"""Both flavours of RMSprop as PyTorch optimizers, on the trainer's own kernel."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any, ClassVar

import torch
from torch import Tensor

from upslope.errors import UsageError
from upslope.kernels.optimizers import Rule
from upslope.kernels.torch import rmsprop
from upslope.optim import momentum_units
from upslope.settings.fields import number, read_as

_HALVES = (torch.float16, torch.bfloat16)
_AVERAGES = ("square_avg", "grad_avg", "momentum_buffer")


class RMSprop(torch.optim.Optimizer):
    """`torch.optim.RMSprop` in one fused pass, with the same arguments and state.

    Four more switches choose the flavour; left as None, they take the class's own::

        eps_in_sqrt          d = sqrt(v + eps) rather than sqrt(v) + eps
        initial_square_avg   where v starts
        lr_in_momentum       b = momentum * b + lr * g / d, so that old steps keep their rate
        decoupled_decay      p *= 1 - lr * weight_decay, rather than g += weight_decay * p
    """

    flavour: ClassVar[dict[str, Any]] = {
        "eps_in_sqrt": False,
        "initial_square_avg": 0.0,
        "lr_in_momentum": False,
        "decoupled_decay": False,
    }

    def __init__(
        self,
        params: Any,
        lr: float | Tensor = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
        *,
        eps_in_sqrt: bool | None = None,
        initial_square_avg: float | None = None,
        lr_in_momentum: bool | None = None,
        decoupled_decay: bool | None = None,
    ) -> None:
        if capturable or differentiable:
            raise UsageError("capturable and differentiable steps are not supported: use torch.optim.RMSprop")
        switches = zip(self.flavour, (eps_in_sqrt, initial_square_avg, lr_in_momentum, decoupled_decay), strict=True)
        defaults: dict[str, Any] = {"lr": lr, "alpha": alpha, "eps": eps, "weight_decay": weight_decay}
        defaults |= {"momentum": momentum, "centered": centered, "maximize": maximize, **self.flavour}
        defaults |= {"capturable": False, "foreach": foreach, "differentiable": False}
        super().__init__(params, defaults | {name: value for name, value in switches if value is not None})

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        for name in ("lr", "alpha", "eps", "weight_decay", "momentum", "initial_square_avg"):
            read_as(name, number(0), param_group.get(name, self.defaults[name]))
        super().add_param_group(param_group)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for group in self.param_groups:  # another library's state lacks our switches
            for name, default in self.defaults.items():
                group.setdefault(name, default)
        for averages in self.state.values():
            if "step" in averages:
                averages["step"] = torch.tensor(float(averages["step"]))

    def state_dict(self) -> dict[str, Any]:
        """Momentum is saved in torch's units, since torch would take one that includes the rate for its own."""
        with self.register_state_dict_post_hook(lambda _, saved: momentum_units.to_torch(saved), prepend=True):
            return super().state_dict()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """As torch's, which would take any rule's state, and round the float32 state of a half-precision parameter."""
        averages: list[tuple[Tensor, str, Tensor]] = []

        def check(_: Any, loading: dict[str, Any]) -> dict[str, Any] | None:
            for group in loading["param_groups"]:
                if missing := [name for name in ("alpha", "momentum", "centered") if name not in group]:
                    raise RuntimeError(
                        f"this state is of another optimizer than RMSprop, since it has no {missing[0]}:"
                        " load only the model's weights, and let this optimizer start afresh"
                    )
            saved, ours = ([group["params"] for group in x] for x in (loading["param_groups"], self.param_groups))
            if list(map(len, saved)) != list(map(len, ours)):
                return None  # torch says so next
            loading = momentum_units.from_saved(loading, [group["lr_in_momentum"] for group in self.param_groups])
            for index, p in zip(itertools.chain(*saved), itertools.chain(*ours), strict=True):
                for name, value in loading["state"].get(index, {}).items():
                    if name in _AVERAGES and isinstance(value, Tensor):
                        if value.shape != p.shape:
                            raise RuntimeError(
                                f"the saved {name} of parameter {index} has the shape {tuple(value.shape)},"
                                f" but the parameter has {tuple(p.shape)}"
                            )
                        averages.append((p, name, value))
            return loading

        def restore(_: Any) -> None:
            for p, name, value in averages:
                self.state[p][name] = _new_average(p).copy_(value)

        with (
            self.register_load_state_dict_pre_hook(check),
            self.register_load_state_dict_post_hook(restore, prepend=True),
        ):
            super().load_state_dict(state_dict)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = None if closure is None else closure()
        grads = [[p.grad for p in group["params"]] for group in self.param_groups]
        if any(grad is not None and grad.layout is not torch.strided for grad in itertools.chain(*grads)):
            raise RuntimeError("RMSprop does not support sparse gradients")
        with torch.no_grad():
            for group, own in zip(self.param_groups, grads, strict=True):
                self._step_group(group, own)
        return loss

    # torch.compile cannot trace a kernel that takes addresses. The public decorator would load the compiler on import.
    @torch._disable_dynamo  # type: ignore[attr-defined]
    def _step_group(self, group: dict[str, Any], grads: list[Tensor | None]) -> None:
        numbers = {name: float(group[name]) for name in ("eps", "weight_decay", "momentum", "alpha")}
        switches = {
            name: bool(group[name]) for name in ("decoupled_decay", "centered", "eps_in_sqrt", "lr_in_momentum")
        }
        rule, lr, gain = Rule(**numbers, **switches), float(group["lr"]), -1.0 if group["maximize"] else 1.0  # type: ignore[arg-type]
        rows, counters = [], []
        for p, grad in zip(group["params"], grads, strict=True):
            if grad is None:
                continue
            state = self.state[p]
            if "square_avg" not in state:
                state.update(step=torch.tensor(0.0), square_avg=_new_average(p, group["initial_square_avg"]))
            v = state["square_avg"]
            m = _average(state, "grad_avg", p) if rule.centered else v
            b = _average(state, "momentum_buffer", p) if rule.momentum > 0 else v
            rows.append((p, grad, v, m, b))
            counters.append(state["step"])
        rmsprop.step(rows, rule, lr, gain)
        if counters:
            torch._foreach_add_(counters, torch.tensor(1.0), alpha=1.0)


class RMSpropTF(RMSprop):
    """RMSprop as TensorFlow 1 has it, which the published A2C and many vision results depend on.

    `eps` goes inside the root, the average starts at one, and the rate goes into the momentum.
    With `lr_in_momentum=False` it is Stable-Baselines3's `RMSpropTFLike`.
    """

    flavour: ClassVar[dict[str, Any]] = RMSprop.flavour | {
        "eps_in_sqrt": True,
        "initial_square_avg": 1.0,
        "lr_in_momentum": True,
    }


def _new_average(p: Tensor, value: float = 0.0) -> Tensor:
    fill = complex(value, value) if p.is_complex() else value
    return torch.full_like(p, fill, dtype=torch.float32 if p.dtype in _HALVES else p.dtype)


def _average(state: dict[str, Tensor], name: str, p: Tensor) -> Tensor:
    if name not in state:  # a scheduler may turn momentum on at any step
        state[name] = _new_average(p)
    return state[name]
