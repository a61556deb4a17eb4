"""Both flavours of RMSprop as PyTorch optimizers, on the trainer's own kernel."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any, ClassVar, TypeAlias

import numpy as np
import torch
from torch import Tensor

from upslope.errors import UsageError
from upslope.fields import number, read_as
from upslope.kernels import threads
from upslope.kernels.scattered import rmsprop_scattered
from upslope.kernels.steps import Rule

# A parameter, its gradient, square_avg, grad_avg and momentum_buffer. An unused average repeats square_avg.
Row: TypeAlias = tuple[Tensor, Tensor, Tensor, Tensor, Tensor]

_KERNEL_TYPES = {torch.float32: np.empty(0, np.float32), torch.float64: np.empty(0, np.float64)}
_PLAIN = (Tensor, torch.nn.Parameter)
_HALVES = (torch.float16, torch.bfloat16)
_GRAIN = 1 << 17  # elements that repay waking a thread


class RMSprop(torch.optim.Optimizer):
    """`torch.optim.RMSprop` in one fused pass, with the same arguments and state.

    Four more switches choose the flavour; left as None, they take the class's own:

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
        defaults = {"lr": lr, "alpha": alpha, "eps": eps, "weight_decay": weight_decay, "momentum": momentum}
        defaults |= {"centered": centered, "maximize": maximize, **self.flavour}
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

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """As torch's, which would round the float32 state of a half-precision parameter to half."""
        seen: list[dict[str, Any]] = []

        def restore(_: Any) -> None:
            saved = itertools.chain.from_iterable(group["params"] for group in seen[0]["param_groups"])
            ours = itertools.chain.from_iterable(group["params"] for group in self.param_groups)
            for index, p in zip(saved, ours, strict=True):
                for name, value in seen[0]["state"].get(index, {}).items():
                    if name != "step" and isinstance(value, Tensor):
                        self.state[p][name] = _new_average(p).copy_(value.view(p.shape))

        with (
            self.register_load_state_dict_pre_hook(lambda _, loading: seen.append(loading)),
            self.register_load_state_dict_post_hook(restore, prepend=True),
        ):
            super().load_state_dict(state_dict)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = None if closure is None else closure()
        grads = [[p.grad for p in group["params"]] for group in self.param_groups]
        if any(grad is not None and grad.is_sparse for grad in itertools.chain(*grads)):
            raise RuntimeError("RMSprop does not support sparse gradients")
        with torch.no_grad():
            for group, own in zip(self.param_groups, grads, strict=True):
                self._step_group(group, own)
        return loss

    def _step_group(self, group: dict[str, Any], grads: list[Tensor | None]) -> None:
        numbers = {name: float(group[name]) for name in ("eps", "weight_decay", "momentum", "alpha")}
        switches = {
            name: bool(group[name]) for name in ("decoupled_decay", "centered", "eps_in_sqrt", "lr_in_momentum")
        }
        rule, lr, gain = Rule(**numbers, **switches), float(group["lr"]), -1.0 if group["maximize"] else 1.0  # type: ignore[arg-type]
        tables: dict[torch.dtype, list[int]] = {dtype: [] for dtype in _KERNEL_TYPES}
        others: list[Row] = []
        written, counters = [], []
        for p, grad in zip(group["params"], grads, strict=True):
            if grad is None:
                continue
            state = self.state[p]
            if "square_avg" not in state:
                state.update(step=torch.tensor(0.0), square_avg=_new_average(p, group["initial_square_avg"]))
            v = state["square_avg"]
            m = _average(state, "grad_avg", p) if rule.centered else v
            b = _average(state, "momentum_buffer", p) if rule.momentum > 0 else v
            row: Any = (p, grad, v, m, b)
            if (dtype := p.dtype).is_complex:
                row, dtype = tuple(map(torch.view_as_real, row)), dtype.to_real()
            if dtype in tables and (addresses := _addresses(row)):
                tables[dtype] += addresses
                written.append(p)
            else:
                others.append(row)
            counters.append(state["step"])

        for dtype, table in tables.items():
            if table:
                _fused_step(table, _KERNEL_TYPES[dtype], rule, lr, gain)
        torch.autograd.graph.increment_version(written)  # autograd did not see those writes
        if others:
            _foreach_step(others, rule, lr, gain)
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


def _addresses(row: Row) -> tuple[int, ...] | None:
    """A row of the kernel's table, if all five are like blocks of CPU memory with their elements in one order."""
    p, grad, v, m, b = row
    if type(p) not in _PLAIN or not p.is_cpu or grad.dtype is not p.dtype:
        return None
    size, stride = p.nbytes, None if p.is_contiguous() else p.stride()
    if stride and not p.permute(sorted(range(p.ndim), key=stride.__getitem__, reverse=True)).is_contiguous():
        return None
    for x in (grad, m, b) if m is v or b is v else row[1:]:
        if x.nbytes != size or not x.is_cpu or not (x.stride() == stride if stride else x.is_contiguous()):
            return None
    return size, p.data_ptr(), grad.data_ptr(), v.data_ptr(), m.data_ptr(), b.data_ptr()


def _fused_step(addresses: list[int], like: Any, rule: Rule, lr: float, gain: float) -> None:
    table = np.array(addresses, np.int64).reshape(-1, 6)
    table[:, 0] //= like.itemsize
    threads.split(
        int(table[:, 0].sum()),
        lambda part: rmsprop_scattered(table, like, part.start, part.stop, rule, lr, gain),
        _GRAIN,
        most=torch.get_num_threads(),
    )


def _foreach_step(rows: list[Row], rule: Rule, lr: float, gain: float) -> None:
    """The same step as kernels.steps.rmsprop, for any device, type and layout."""
    params, grads, v, m, b = map(list, zip(*rows, strict=True))
    p = [x.to(like.dtype) for x, like in zip(params, v, strict=True)]  # a half is stepped in float32
    g = torch._foreach_mul([x.to(like.dtype) for x, like in zip(grads, v, strict=True)], gain)
    if rule.decoupled_decay:
        torch._foreach_mul_(p, 1 - lr * rule.weight_decay)
    elif rule.weight_decay:
        torch._foreach_add_(g, p, alpha=rule.weight_decay)

    torch._foreach_mul_(v, rule.alpha)
    torch._foreach_addcmul_(v, g, g, value=1 - rule.alpha)
    if rule.centered:
        torch._foreach_lerp_(m, g, 1 - rule.alpha)
    d = torch._foreach_addcmul(v, m, m, value=-1) if rule.centered else v
    d = torch._foreach_clamp_min(d, 0)
    torch._foreach_add_(d, rule.eps if rule.eps_in_sqrt else 0)
    torch._foreach_sqrt_(d)
    torch._foreach_add_(d, 0 if rule.eps_in_sqrt else rule.eps)

    if rule.momentum > 0:
        torch._foreach_mul_(b, rule.momentum)
        torch._foreach_addcdiv_(b, g, d, value=lr if rule.lr_in_momentum else 1)
        torch._foreach_add_(p, b, alpha=-1 if rule.lr_in_momentum else -lr)
    else:
        torch._foreach_addcdiv_(p, g, d, value=-lr)
    for parameter, stepped in zip(params, p, strict=True):
        if stepped is not parameter:
            parameter.copy_(stepped)
