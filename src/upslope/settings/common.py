"""The settings that every algorithm has."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from upslope import schedules
from upslope.errors import UsageError
from upslope.schedules import Scheduled
from upslope.settings.fields import Reader, Validated, boolean, choice, integer, number, setting, several

FRACTION, DECAY = number(0, 1), number(0, 1, below=True)
POSITIVE, NOT_NEGATIVE = number(0, above=True), number(0)

# The optimizers that read each setting, and what the others have in its place.
_OPTIMIZER_SETTINGS: dict[str, tuple[tuple[str, ...], dict[str, str]]] = {
    "eps": (("adam", "rmsprop"), {}),
    "beta1": (("adam",), {"rmsprop": "momentum", "sgd": "momentum"}),
    "beta2": (("adam",), {"rmsprop": "alpha"}),
    "alpha": (("rmsprop",), {"adam": "beta2"}),
    "centered": (("rmsprop",), {}),
    "momentum": (("rmsprop", "sgd"), {"adam": "beta1"}),
    "dampening": (("sgd",), {}),
}


def scheduled(read: Reader) -> Reader:
    """A number, or a schedule whose every value passes `read`."""

    def read_scheduled(value: Any) -> Any:
        schedule = value
        if isinstance(value, str) and value.strip()[:1].isalpha():
            schedule = schedules.parse(value)
        if isinstance(schedule, schedules.Schedule):
            several(read)(schedule.values)
            return value
        if callable(value):
            raise UsageError("a function cannot be saved with the run; use a schedule from upslope.schedules")
        return read(value)

    return read_scheduled


class SettingsContext(NamedTuple):
    """What, beside the other settings, decides whether a setting has any effect."""

    mlp: bool = True  # whether the network is upslope's MLP
    continuous: bool = True  # whether any part of the action is
    warm_start: bool = False  # whether training starts from a trained policy
    wide_bounds: bool = True  # whether the actions are one agent's, all continuous, and some have a range of 20 or more
    goals: bool = True  # whether the environment has goals, and compute_reward


@dataclass(frozen=True, kw_only=True)
class Settings(Validated):
    """What every algorithm has: a network, an optimizer and a learning rate.

    A run takes the fields that were given, and the rest from its preset. Until then the rest show their defaults.
    """

    name: ClassVar[str]

    hidden: tuple[int, ...] = setting(
        (64, 64),
        several(integer(1)),
        "widths of the MLP's hidden layers; none for a linear policy",
        nargs="*",
        everyday=True,
    )
    activation: str = setting("tanh", choice("tanh", "relu"), "tanh or relu")
    normalize_obs: bool | None = setting(
        None, boolean, "normalise observations by running statistics (default: for an MLP)", automatic=True
    )
    frame_stack: int = setting(1, integer(1), "stack this many of the last observations", metavar="K", everyday=True)
    observe_action: bool = setting(False, boolean, "add the previous action to each observation")
    narrow_actions: bool = setting(
        False,
        boolean,
        "first find the useful range of Box actions, if their bounds are far wider",
        turned_off_by=("log_std_init",),
    )
    max_episode_steps: int | None = setting(
        None, integer(1), "a time limit to replace the environment's", everyday=True
    )

    optimizer: str = setting("adam", choice("adam", "rmsprop", "rmsprop-tf", "sgd"), "adam, rmsprop, rmsprop-tf or sgd")
    learning_rate: Scheduled = setting(
        3e-4, scheduled(NOT_NEGATIVE), "a number, or a schedule such as linear:3e-4", halts_at_zero=True, everyday=True
    )
    weight_decay: float = setting(0.0, NOT_NEGATIVE, "L2 penalty coefficient")
    decoupled_decay: bool = setting(False, boolean, "decoupled weight decay, as in AdamW")
    eps: float = setting(1e-8, POSITIVE, "Adam and RMSprop: epsilon in the denominator")
    beta1: float = setting(0.9, DECAY, "Adam: decay of the mean gradient")
    beta2: float = setting(0.999, DECAY, "Adam: decay of the mean squared gradient")
    alpha: float = setting(0.99, DECAY, "RMSprop: smoothing constant")
    centered: bool = setting(False, boolean, "RMSprop: divide by the gradient's variance")
    momentum: float = setting(0.0, DECAY, "RMSprop and SGD: momentum")
    dampening: float = setting(0.0, DECAY, "SGD: dampening for momentum")

    plateau_patience: int | None = setting(
        None, integer(0), "reduce the learning rate after more than this many evaluations with no improvement"
    )
    plateau_factor: float = setting(0.1, number(0, 1, above=True, below=True), "the factor of each reduction")
    plateau_threshold: float = setting(1e-4, NOT_NEGATIVE, "the margin that counts as an improvement")
    plateau_threshold_mode: str = setting("rel", choice("rel", "abs"), "rel (a share of the best's size) or abs")
    plateau_cooldown: int = setting(0, integer(0), "evaluations not counted after a reduction")
    plateau_min_lr: float = setting(0.0, NOT_NEGATIVE, "reductions stop at this learning rate")
    plateau_eps: float = setting(1e-8, NOT_NEGATIVE, "a smaller reduction than this is skipped")

    def memory(self) -> dict[str, Any]:
        """The settings that say what the policy remembers."""
        return {"recurrent": None, "frame_stack": self.frame_stack, "observe_action": self.observe_action}

    def unused(self, context: SettingsContext) -> dict[str, str]:
        """The settings that have no effect, each with the reason."""
        family, unused = self.optimizer.partition("-")[0], {}
        for name, (owners, counterparts) in _OPTIMIZER_SETTINGS.items():
            if family not in owners:
                hint = f" Did you mean {counterparts[family]}?" if family in counterparts else ""
                unused[name] = f"it belongs to {' and '.join(owners)}, and the optimizer is {self.optimizer}.{hint}"
        if not self.weight_decay:
            unused["decoupled_decay"] = "weight_decay is 0. Set that too."
        if self.plateau_patience is None:
            rule = [name for name in self.names() if name.startswith("plateau_") and name != "plateau_patience"]
            unused |= dict.fromkeys(rule, "the plateau rule is off. Set plateau_patience too.")
        if context.warm_start:
            unused["narrow_actions"] = "the init policy keeps its own range."
        elif not context.wide_bounds:
            unused["narrow_actions"] = "it is for one agent's Box actions with a range of 20 or more."
        if not context.mlp:
            unused |= dict.fromkeys(("hidden", "activation"), "it shapes the MLP, and this is a CNN or your own model.")
        elif not self.hidden:
            unused["activation"] = "a linear policy has no hidden layer. Set hidden too."
        return unused

    def refuse_unused(self, given: Iterable[str], otherwise: dict[str, Any], context: SettingsContext) -> None:
        """Refuse any `given` setting that has no effect, unless it has the value that it would have had `otherwise`."""
        unused, values = self.unused(context), self.values()
        for name in given:
            if name in unused and values[name] != otherwise[name]:
                raise UsageError(f"{name} would do nothing: {unused[name]}")


@dataclass(frozen=True, kw_only=True)
class Recurrent(Settings):
    """For an algorithm that can train a recurrent network."""

    recurrent: int | None = setting(
        None,
        lambda width: integer(0)(width) or None,
        "add a GRU with a hidden state of this size",
        metavar="WIDTH",
        everyday=True,
    )

    def memory(self) -> dict[str, Any]:
        return super().memory() | {"recurrent": self.recurrent}
