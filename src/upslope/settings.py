"""The settings of each algorithm. Flags, config keys and help text all come from these classes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

from upslope import schedules
from upslope.errors import UsageError
from upslope.fields import Checked, Reader, boolean, choice, integer, number, optional, setting, several
from upslope.schedules import Scheduled

_FRACTION, _DECAY = number(0, 1), number(0, 1, below=True)
_POSITIVE, _NOT_NEGATIVE = number(0, above=True), number(0)


def _scheduled(read: Reader) -> Reader:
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


def _entropy_bonus(value: Any) -> float:
    x: float = number()(value)
    if x < 0:
        raise UsageError(f"a positive value rewards entropy (PARL writes it negative): use {-x:g}, not {x:g}")
    return x


@dataclass(frozen=True, kw_only=True)
class Settings(Checked):
    """What every algorithm has: a network, an optimizer and a learning rate."""

    name: ClassVar[str]

    hidden: tuple[int, ...] = setting(
        (64, 64), several(integer(1)), "widths of the hidden layers; none for a linear policy", nargs="*"
    )
    activation: str = setting("tanh", choice("tanh", "relu"), "tanh or relu")
    normalize_obs: bool | None = setting(None, boolean, "standardise observations (default: for a perceptron)")
    max_episode_steps: int | None = setting(None, integer(1), "a time limit to replace the environment's")

    optimizer: str = setting("adam", choice("adam", "rmsprop", "rmsprop-tf", "sgd"), "adam, rmsprop, rmsprop-tf or sgd")
    learning_rate: Scheduled = setting(3e-4, _scheduled(_NOT_NEGATIVE), "a number or a schedule")
    weight_decay: float = setting(0.0, _NOT_NEGATIVE, "this times the weights joins the gradient")
    decoupled_decay: bool = setting(False, boolean, "shrink the weights directly instead, as AdamW does")
    eps: float = setting(1e-8, _POSITIVE, "keeps the denominator of Adam and RMSprop from zero")
    beta1: float = setting(0.9, _DECAY, "Adam: decay of the mean gradient")
    beta2: float = setting(0.999, _DECAY, "Adam: decay of the mean squared gradient")
    alpha: float = setting(0.99, _DECAY, "RMSprop: decay of the mean squared gradient")
    centered: bool = setting(False, boolean, "RMSprop: divide by the gradient's variance")
    momentum: float = setting(0.0, _DECAY, "RMSprop and SGD: momentum")
    dampening: float = setting(0.0, _DECAY, "SGD: the gradient enters the momentum times 1 - dampening")

    plateau_patience: int | None = setting(
        None, integer(0), "cut the learning rate after more than this many evaluations with no gain"
    )
    plateau_factor: float = setting(0.1, number(0, 1, above=True, below=True), "what a cut multiplies by")
    plateau_threshold: float = setting(1e-4, _NOT_NEGATIVE, "the margin that counts as a gain")
    plateau_threshold_mode: str = setting("rel", choice("rel", "abs"), "rel (a share of the best's size) or abs")
    plateau_cooldown: int = setting(0, integer(0), "evaluations not counted after a cut")
    plateau_min_lr: float = setting(0.0, _NOT_NEGATIVE, "cuts stop at this rate")
    plateau_eps: float = setting(1e-8, _NOT_NEGATIVE, "a cut smaller than this is skipped")


def _default(owner: type[Checked], name: str, value: Any) -> Any:
    """An inherited setting with another default."""
    metadata = next(field.metadata for field in owner.fields() if field.name == name)
    return setting(value, metadata["read"], metadata["help"], **metadata["flag"])


@dataclass(frozen=True, kw_only=True)
class ActorCritic(Settings):
    """What A2C and PPO share."""

    n_envs: int = setting(8, integer(1), "environments stepped together")
    n_steps: int = setting(256, integer(1), "steps of each environment between updates")
    gamma: float = setting(0.99, _FRACTION, "discount")
    gae_lambda: float = setting(0.95, _FRACTION, "0 trusts the critic, 1 trusts the rewards")
    ent_coef: Scheduled = setting(0.0, _scheduled(_entropy_bonus), "entropy bonus: a number or a schedule")
    vf_coef: float = setting(1.0, _NOT_NEGATIVE, "weight of 0.5 * (value - target)^2; SB3's 0.5 is 1 here")
    max_grad_norm: float | None = setting(0.5, optional(_POSITIVE), "clip the gradient to this norm, or none")
    normalize_advantage: bool = setting(True, boolean, "standardise advantages in each batch")
    normalize_reward: bool = setting(True, boolean, "divide rewards by the typical size of the return")
    clip_reward: float | None = setting(None, _POSITIVE, "learn from rewards clipped to this size")
    log_std_init: float = setting(-1.0, number(-20, 20), "initial log standard deviation of Box actions")


@dataclass(frozen=True, kw_only=True)
class A2C(ActorCritic):
    """Advantage actor-critic: one gradient step on each short rollout."""

    name = "a2c"

    optimizer: str = _default(ActorCritic, "optimizer", "rmsprop")
    learning_rate: Scheduled = _default(ActorCritic, "learning_rate", 7e-4)
    eps: float = _default(ActorCritic, "eps", 1e-5)
    n_steps: int = _default(ActorCritic, "n_steps", 5)
    gae_lambda: float = _default(ActorCritic, "gae_lambda", 1.0)
    normalize_advantage: bool = _default(ActorCritic, "normalize_advantage", False)
    reduction: str = setting("mean", choice("mean", "sum"), "mean or sum of the loss over the batch")


@dataclass(frozen=True, kw_only=True)
class PPO(ActorCritic):
    """Proximal policy optimisation: several epochs of clipped steps on each rollout."""

    name = "ppo"

    eps: float = _default(ActorCritic, "eps", 1e-5)
    n_epochs: int = setting(10, integer(1), "passes over each rollout")
    batch_size: int = setting(64, integer(1), "rows in a minibatch")
    clip_range: Scheduled = setting(
        0.2, _scheduled(_NOT_NEGATIVE), "how far the probability ratio may move: a number or a schedule"
    )
    target_kl: float | None = setting(None, _POSITIVE, "end an update when KL passes 1.5 times this")


@dataclass(frozen=True, kw_only=True)
class ES(Settings):
    """Evolution strategies: follow the episode scores of randomly perturbed policies."""

    name = "es"

    hidden: tuple[int, ...] = _default(Settings, "hidden", (32,))
    learning_rate: Scheduled = _default(Settings, "learning_rate", 0.03)
    population: int = setting(32, integer(2), "members (not pairs) in each generation")
    sigma: Scheduled = setting(
        0.1, _scheduled(_NOT_NEGATIVE), "standard deviation of the noise: a number or a schedule"
    )
    mirrored: bool = setting(True, boolean, "try each noise with both signs, on the same episodes")
    episodes_per_member: int = setting(1, integer(1), "episodes that a member's fitness averages")
    fitness_transform: str = setting("centered-rank", choice("centered-rank", "z-score"), "centered-rank or z-score")
    top_k: int | None = setting(None, integer(1), "learn only from the best k pairs (members, unmirrored)")
    alive_bonus_offset: float = setting(0.0, number(), "added to each step's reward, for fitness only")
    max_staleness: int = setting(4, integer(0), "ESAgent only: how many versions old a key may be")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.sigma == 0:
            raise UsageError("sigma: must be above 0, or every member is the same")
        if self.mirrored and self.population % 2:
            raise UsageError(f"population: mirrored members come in pairs, so {self.population} must be even")
        low, high = (1, self.population // 2) if self.mirrored else (2, self.population)
        if self.top_k is not None and not low <= self.top_k <= high:
            raise UsageError(f"top_k: must be from {low} to {high} with this population, not {self.top_k}")


ALGORITHMS: dict[str, type[Settings]] = {kind.name: kind for kind in (A2C, PPO, ES)}
