"""A2C's learner, for people who run their own actors."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from gymnasium import spaces

from upslope import schedules
from upslope.agents.model_copies import as_input, in_mode
from upslope.agents.tracking import TrackedParameters
from upslope.engines.torch.losses.a2c import a2c_loss
from upslope.engines.torch.losses.actor_critic import Batch, Distribution, standardized
from upslope.errors import DivergedError, UsageError
from upslope.interfaces import Array
from upslope.optim.torch_rmsprop import RMSprop, RMSpropTF
from upslope.policy.networks.torch.copies import drop_graphs
from upslope.policy.networks.torch.inputs import split_outputs
from upslope.settings import A2C
from upslope.settings.common import SettingsContext
from upslope.settings.fields import integer, optional, read_as
from upslope.spaces.actions import Actions, to_controls


class Losses(NamedTuple):
    total_loss: float
    pi_loss: float
    vf_loss: float  # with the 0.5, without vf_coef
    entropy: float
    lr: float
    ent_coef: float


class A2CAgent:
    """Trains `model`, whose `forward(obs)` returns `(logits, value)`, from batches that you collect.

    With an `action_space`, the outputs are that space's logits or means. Schedules count the rows given to
    `learn`, and `steps` is their length where they give none.
    """

    def __init__(
        self,
        model: torch.nn.Module,
        config: A2C | None = None,
        steps: int | None = None,
        *,
        action_space: spaces.Space[Any] | None = None,
    ) -> None:
        self.model, self.settings, self.step = model, config or A2C(), 0
        if not isinstance(self.settings, A2C) or self.settings.plateau_patience is not None:
            raise UsageError("config must be an upslope.A2C with no plateau_patience: this agent does not evaluate")
        self.settings.refuse_unused(self.settings.given(), A2C.defaults(), SettingsContext())
        if isinstance(action_space, spaces.Dict | spaces.Tuple):
            raise UsageError("A2CAgent takes a Discrete, MultiDiscrete, MultiBinary or Box action space")
        self._steps, self._tracked = read_as("steps", optional(integer(1)), steps), TrackedParameters(model)
        lr, _ = self._coefficients(0)  # a schedule with no length fails here, not later
        self._actions = None if action_space is None else Actions(action_space)
        parameters, continuous = self._tracked.of(model), self._actions.n_continuous if self._actions else 0
        log_std = A2C.defaults()["log_std_init"] if self.settings.log_std_init is None else self.settings.log_std_init
        self.log_std = torch.nn.Parameter(_widened(parameters[0].new_empty(continuous)).fill_(log_std))
        self._parameters = parameters + [self.log_std] * (continuous > 0)
        self.optimizer = _optimizer(self.settings, self._parameters, lr)

    def __getstate__(self) -> dict[str, Any]:
        drop_graphs(self.model)
        return vars(self)

    def learn(self, obs: Any, actions: Any, advantages: Any, target_values: Any) -> Losses:
        """Advance the schedules by the batch's size, and take one step.

        Returns `(total_loss, pi_loss, vf_loss, entropy, lr, ent_coef)`. `vf_loss` has the 0.5, and not `vf_coef`.
        """
        self._follow_model()
        settings, obs = self.settings, as_input(obs, self._parameters[0])
        with in_mode(self.model, training=True):
            result = _widened(self.model(obs))
        rows, codec = _rows(obs), self._codec(result)
        actions = self._checked("actions", actions, (rows, *(codec.space.shape or ()))).reshape(rows, -1)
        offset, scale, low, high = actions.new_tensor(codec.mapping)
        if not codec.n_continuous and ((actions < low) | (actions > high) | (actions != actions.round())).any():
            raise UsageError(f"some actions are not in {codec.space}")
        advantages = self._checked("advantages", advantages, (rows,))
        targets = self._checked("target_values", target_values, (rows,))

        lr, ent_coef = self._coefficients(self.step + rows)
        batch = Batch(
            obs=obs,
            actions=(actions - offset) / scale.clamp_min(1e-30),
            log_probs=None,
            advantages=standardized(advantages) if settings.normalize_advantage else advantages,
            targets=targets,
            masks=None,
            ent_coef=ent_coef,
            vf_coef=settings.vf_coef,
            clip_range=None,
            reduction=settings.reduction,
            sizes=codec.sizes.tolist(),
            log_std=self.log_std,
            bound_coef=settings.bound_coef,
            mean_coef=schedules.over(settings.mean_coef, self._steps)(self.step + rows),
            bounds=actions.new_tensor(codec.raw_bounds()),
        )
        loss, means = a2c_loss(lambda _: result, batch)
        self.optimizer.zero_grad()
        loss.backward()
        if not torch.nn.utils.clip_grad_norm_(self._parameters, settings.max_grad_norm or math.inf).isfinite():
            raise DivergedError("the gradient is not finite, so no step was taken")
        self.step += rows
        self.optimizer.param_groups[0]["lr"] = lr
        self.optimizer.step()
        count = rows if settings.reduction == "sum" else 1
        pi_loss, vf_loss, entropy = (count * means[name].item() for name in ("policy_loss", "value_loss", "entropy"))
        return Losses(loss.item(), pi_loss, vf_loss, entropy, lr, ent_coef)

    def sample(self, obs: Any) -> tuple[Array, Array]:
        """Random actions, and values. Box actions are not clipped: clip for the environment, and learn from these."""
        distribution, values, codec = self._evaluate(obs)
        choices = [torch.multinomial(log_p.exp(), 1) for log_p in distribution.choices]
        raw = torch.cat(
            [*choices, distribution.means + self.log_std.detach().exp() * torch.randn_like(distribution.means)], 1
        )
        return codec.decoder(len(raw))(to_controls(codec.mapping, raw.numpy(force=True), clip=False)), values

    def predict(self, obs: Any) -> Array:
        """The most likely actions."""
        distribution, _, codec = self._evaluate(obs)
        raw = torch.cat([*(log_p.argmax(1, keepdim=True) for log_p in distribution.choices), distribution.means], 1)
        actions: Array = codec.decoder(len(raw))(to_controls(codec.mapping, raw.numpy(force=True)))
        return actions

    def value(self, obs: Any) -> Array:
        """The critic's values."""
        return self._evaluate(obs)[1]

    def state_dict(self) -> dict[str, Any]:
        """A copy of the model, the optimizer and the step."""
        self._follow_model()
        parts = {"model": self.model.state_dict(), "optimizer": self.optimizer.state_dict()}
        return copy.deepcopy(parts | {"log_std": self.log_std.detach(), "step": self.step})

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """A state of another model or optimizer raises, and changes nothing."""
        self._follow_model()
        self._check_fit(state)
        self.optimizer.load_state_dict(copy.deepcopy(state["optimizer"]))  # first, since it may still refuse
        self.model.load_state_dict(state["model"])
        self.log_std.detach().copy_(state["log_std"])
        self.step = state["step"]

    def _check_fit(self, state: dict[str, Any]) -> None:
        """Before anything is loaded: torch's optimizers take any state, and its modules whatever part fits."""
        ours, theirs = (
            {name: getattr(x, "shape", None) for name, x in tensors.items()} | {"log_std": log_std.shape}
            for tensors, log_std in ((self.model.state_dict(), self.log_std), (state["model"], state["log_std"]))
        )
        if differing := sorted(name for name in ours | theirs if ours.get(name) != theirs.get(name)):
            raise RuntimeError(f"this state is of another model or action space: see {', '.join(differing[:5])}")
        own = {"adam": "amsgrad", "sgd": "dampening"}.get(self.settings.optimizer, "centered")
        for group in state["optimizer"]["param_groups"]:
            flavour = self.optimizer.defaults.get("eps_in_sqrt")  # a saved group would bring its own
            if own not in group or group.get("eps_in_sqrt", flavour) != flavour:
                raise RuntimeError(
                    f"this state is of another optimizer than {self.settings.optimizer}: make the agent with that"
                    ' optimizer, or load only the weights, with agent.model.load_state_dict(state["model"])'
                )

    def _coefficients(self, step: int) -> tuple[float, float]:
        lr, ent_coef = (schedules.over(x, self._steps) for x in (self.settings.learning_rate, self.settings.ent_coef))
        return lr(step), ent_coef(step)

    def _follow_model(self) -> None:
        """Hand the optimizer any tensors that have replaced its own."""
        state = self.optimizer.state
        for index, (old, new) in enumerate(zip(self._parameters, self._tracked.of(self.model), strict=False)):
            if new is not old:
                self._parameters[index] = new
                for group in self.optimizer.param_groups:
                    group["params"] = [new if p is old else p for p in group["params"]]
                if old in state and (new.dtype, new.device) == (old.dtype, old.device):
                    state[new] = state[old]
                state.pop(old, None)

    def _codec(self, result: Any) -> Actions:
        if self._actions is None:  # the outputs are the logits of one choice
            first = result[0] if isinstance(result, tuple | list) else result
            self._actions = Actions(spaces.Discrete(first.shape[-1]))
        return self._actions

    def _evaluate(self, obs: Any) -> tuple[Distribution, Array, Actions]:
        obs = as_input(obs, self._tracked.of(self.model)[0])
        with in_mode(self.model, training=False):
            result = _widened(self.model(obs))
            codec = self._codec(result)
            outputs, values = split_outputs(result, _rows(obs), codec.n_outputs, need_value=True)
            _check_finite(obs, outputs, values, codec)
            return Distribution(outputs, codec.sizes.tolist(), self.log_std), values.numpy(force=True), codec

    def _checked(self, name: str, values: Any, shape: tuple[int, ...]) -> torch.Tensor:
        like = _widened(self._parameters[0].new_empty(0))
        tensor = torch.as_tensor(as_input(values, like)).detach().to(like.dtype).to(like.device)
        if tensor.shape != shape:
            raise UsageError(f"{name} must have the shape {shape}, not {tuple(tensor.shape)}")
        return tensor


def _widened(x: Any) -> Any:
    """Half-precision tensors in float32, where losses and actions are worked out: bfloat16 cannot count to 257."""
    if isinstance(x, tuple | list):
        return tuple(map(_widened, x))
    return x.float() if isinstance(x, torch.Tensor) and x.dtype in (torch.float16, torch.bfloat16) else x


def _check_finite(obs: Any, outputs: torch.Tensor, values: torch.Tensor, codec: Actions) -> None:
    """A logit of -inf is a mask, and so then may be a -inf in the observation."""
    logits, means = outputs[:, : codec.n_logits], outputs[:, codec.n_logits :]
    for name, x in _float_parts("obs", obs):
        if not x.isfinite().all() and not ((x < math.inf).all() and logits.isneginf().any()):
            place = (~x.isfinite()).nonzero()[0].tolist()
            raise UsageError(f"{name}{place} is {x[tuple(place)].item()}: observations must be finite")
    best = [part.amax(1) for part in logits.split(codec.sizes.tolist(), 1)] if codec.n_logits else []
    if not all(x.isfinite().all() for x in (*best, means, values)):
        raise UsageError("the model's output for these observations is not finite")


def _float_parts(name: str, x: Any) -> Iterator[tuple[str, torch.Tensor]]:
    if isinstance(x, dict | tuple | list):
        for key, part in x.items() if isinstance(x, dict) else enumerate(x):
            yield from _float_parts(f"{name}[{key!r}]", part)
    elif isinstance(x, torch.Tensor) and x.is_floating_point() and x.layout is torch.strided:
        yield name, x


def _rows(obs: Any) -> int:
    if isinstance(obs, dict | tuple):
        return _rows(next(iter(obs.values() if isinstance(obs, dict) else obs)))
    return len(obs)


def _optimizer(settings: A2C, parameters: list[torch.nn.Parameter], lr: float) -> torch.optim.Optimizer:
    common: dict[str, Any] = {"params": parameters, "lr": lr, "weight_decay": settings.weight_decay}
    if settings.optimizer == "adam":
        adam = torch.optim.AdamW if settings.decoupled_decay else torch.optim.Adam
        return adam(**common, betas=(settings.beta1, settings.beta2), eps=settings.eps)
    if settings.optimizer == "sgd":
        if settings.decoupled_decay:
            raise UsageError("A2CAgent has decoupled_decay for Adam and RMSprop only")
        return torch.optim.SGD(**common, momentum=settings.momentum, dampening=settings.dampening)
    names = ("alpha", "eps", "momentum", "centered", "decoupled_decay")
    rmsprop = RMSpropTF if settings.optimizer == "rmsprop-tf" else RMSprop
    return rmsprop(**common, **{name: getattr(settings, name) for name in names})
