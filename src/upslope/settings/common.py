"""The settings that every algorithm has."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

from upslope import schedules
from upslope.errors import UsageError
from upslope.schedules import Scheduled
from upslope.settings.fields import Reader, Validated, boolean, choice, integer, number, setting, several

FRACTION, DECAY = number(0, 1), number(0, 1, below=True)
POSITIVE, NOT_NEGATIVE = number(0, above=True), number(0)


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


@dataclass(frozen=True, kw_only=True)
class Settings(Validated):
    """What every algorithm has: a network, an optimizer and a learning rate."""

    name: ClassVar[str]

    hidden: tuple[int, ...] = setting(
        (64, 64),
        several(integer(1)),
        "widths of the hidden layers; none for a linear policy",
        nargs="*",
        overruled=True,
    )
    activation: str = setting("tanh", choice("tanh", "relu"), "tanh or relu", overruled=True)
    normalize_obs: bool | None = setting(
        None, boolean, "standardise observations (default: for an MLP)", overruled=True
    )
    frame_stack: int = setting(
        1, integer(1), "the network sees this many of the last observations", metavar="K", overruled=True
    )
    observe_action: bool = setting(False, boolean, "it also sees the action that led to each", overruled=True)
    max_episode_steps: int | None = setting(None, integer(1), "a time limit to replace the environment's")

    optimizer: str = setting("adam", choice("adam", "rmsprop", "rmsprop-tf", "sgd"), "adam, rmsprop, rmsprop-tf or sgd")
    learning_rate: Scheduled = setting(
        3e-4, scheduled(NOT_NEGATIVE), "a number or a schedule", halts_at_zero=True, yields_to=("optimizer",)
    )
    weight_decay: float = setting(
        0.0, NOT_NEGATIVE, "this times the weights joins the gradient", yields_to=("optimizer", "learning_rate")
    )
    decoupled_decay: bool = setting(
        False, boolean, "shrink the weights directly instead, as AdamW does", yields_to=("weight_decay",)
    )
    eps: float = setting(1e-8, POSITIVE, "keeps the denominator of Adam and RMSprop from zero")
    beta1: float = setting(0.9, DECAY, "Adam: decay of the mean gradient")
    beta2: float = setting(0.999, DECAY, "Adam: decay of the mean squared gradient")
    alpha: float = setting(0.99, DECAY, "RMSprop: decay of the mean squared gradient")
    centered: bool = setting(False, boolean, "RMSprop: divide by the gradient's variance")
    momentum: float = setting(0.0, DECAY, "RMSprop and SGD: momentum")
    dampening: float = setting(0.0, DECAY, "SGD: the gradient enters the momentum times 1 - dampening")

    plateau_patience: int | None = setting(
        None, integer(0), "cut the learning rate after more than this many evaluations with no gain"
    )
    plateau_factor: float = setting(0.1, number(0, 1, above=True, below=True), "what a cut multiplies by")
    plateau_threshold: float = setting(1e-4, NOT_NEGATIVE, "the margin that counts as a gain")
    plateau_threshold_mode: str = setting("rel", choice("rel", "abs"), "rel (a share of the best's size) or abs")
    plateau_cooldown: int = setting(0, integer(0), "evaluations not counted after a cut")
    plateau_min_lr: float = setting(0.0, NOT_NEGATIVE, "cuts stop at this rate")
    plateau_eps: float = setting(1e-8, NOT_NEGATIVE, "a cut smaller than this is skipped")


@dataclass(frozen=True, kw_only=True)
class Recurrent(Settings):
    """For an algorithm that can train a recurrent network."""

    recurrent: int | None = setting(
        None, lambda width: integer(0)(width) or None, "add a GRU of this width", metavar="WIDTH", overruled=True
    )
