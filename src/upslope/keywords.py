"""The keywords of `train`, `resume`, `tune`, `solve` and `imitate`, typed so that an editor completes and checks them.

The `setting` fields of the same names say what each means. A test holds the two together.
"""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict

from upslope.schedules import Scheduled

FilePath: TypeAlias = str | os.PathLike[str]
Count: TypeAlias = int | float  # a whole number, which may be written as 1e6


class _Plant(TypedDict, total=False):
    vary: Mapping[str, float | tuple[float, float]] | str | Sequence[str] | None
    sensor_noise: float | Sequence[float] | None
    delay: int | tuple[int, int] | None
    rate_limit: float | None
    entities: str | bool | None


class _Shared(_Plant, total=False):
    env_kwargs: Mapping[str, Any] | None
    wrapper: Any
    skip_check: str | Sequence[str] | None
    steps: Count
    seed: int
    out: FilePath | None
    eval_episodes: int | None
    hidden: int | Sequence[int]
    activation: Literal["tanh", "relu"]
    frame_stack: int
    observe_action: bool
    recurrent: int | None
    max_episode_steps: Count | None


class ImitateKeywords(_Shared, total=False):
    updates: Count


class _Run(_Shared, total=False):
    config: FilePath | None
    no_preset: bool
    env_schedule: Mapping[str, Scheduled] | Sequence[str] | None
    require: str | Sequence[str] | None
    model: Any
    loss: Any
    init: Any
    against: Any
    env_backend: Literal["auto", "native", "gymnasium", "envpool"]
    engine: Literal["auto", "compiled", "torch"]
    device: Literal["cpu", "cuda"]
    schedule_steps: Count | None
    eval_env: Any
    eval_env_kwargs: Mapping[str, Any] | None
    eval_every: Count | None
    workers: int | Literal["auto"] | None
    ray: str | None
    worker_timeout: float
    max_restarts: int

    # Every algorithm
    normalize_obs: bool | None
    narrow_actions: bool
    optimizer: Literal["adam", "rmsprop", "rmsprop-tf", "sgd"]
    learning_rate: Scheduled
    weight_decay: float
    decoupled_decay: bool
    eps: float
    beta1: float
    beta2: float
    alpha: float
    centered: bool
    momentum: float
    dampening: float
    plateau_patience: int | None
    plateau_factor: float
    plateau_threshold: float
    plateau_threshold_mode: Literal["rel", "abs"]
    plateau_cooldown: int
    plateau_min_lr: float
    plateau_eps: float

    # All but ES
    n_envs: int
    n_steps: int
    gamma: float
    max_grad_norm: float | None
    normalize_reward: bool
    clip_reward: float | None
    scale_outliers: bool
    novelty_bonus: bool
    horizon: float | None
    noise_persistence: float

    # A2C and PPO, and in part SAC and DQN
    gae_lambda: float
    ent_coef: Scheduled
    vf_coef: float
    normalize_advantage: bool
    advantage_floor: bool
    log_std_init: float | None
    center_values: bool
    bound_coef: float
    mean_coef: Scheduled
    reduction: Literal["mean", "sum"]
    n_epochs: int
    batch_size: int
    clip_range: Scheduled
    steady_inputs: bool
    target_kl: float | None
    critic_warmup: Count | None
    kl_step: Scheduled | None

    # ES
    population: int
    sigma: Scheduled
    mirrored: bool
    episodes_per_member: int
    fitness_transform: Literal["centered-rank", "z-score"]
    top_k: int | None
    alive_bonus_offset: float

    # SAC and DQN
    train_freq: int | tuple[int, Literal["step"]]
    gradient_steps: int
    buffer_size: Count
    learning_starts: Count
    tau: float
    her: bool
    eval_share: float | None
    one_step_warmup: bool
    target_entropy: float | Literal["auto"]
    target_update_interval: Count
    exploration_initial_eps: float
    exploration_final_eps: float
    exploration_fraction: float
    epsilon: Scheduled | None


class TrainKeywords(_Run, total=False):
    target_return: float | None
    max_seconds: float | None
    resume: bool
    checkpoint_seconds: float
    tensorboard: bool


class TuneKeywords(_Run, total=False):
    trials: int | None
    tune_seconds: float | None
    search: Mapping[str, Any] | Sequence[str] | None


class SolveKeywords(_Plant, total=False):
    seconds: float | None
    steps: Count | None
    against: Any
    require: str | Sequence[str] | None
    search: Mapping[str, Any] | Sequence[str] | None
    seed: int
    out: FilePath | None
    env_kwargs: Mapping[str, Any] | None
    wrapper: Any
    skip_check: str | Sequence[str] | None
    max_episode_steps: Count | None
    env_backend: Literal["auto", "native", "gymnasium", "envpool"]
    eval_env: Any
    eval_env_kwargs: Mapping[str, Any] | None
    eval_episodes: int | None
    workers: int | Literal["auto"] | None
    ray: str | None
    worker_timeout: float
    max_restarts: int


class ResumeKeywords(TypedDict, total=False):
    steps: Count
    target_return: float | None
    max_seconds: float | None
    checkpoint_seconds: float
    device: Literal["cpu", "cuda"]
    workers: int | Literal["auto"] | None
    ray: str | None
    worker_timeout: float
    max_restarts: int
    tensorboard: bool
    against: Any

    # What the run's config could not hold, if it was a Python object
    env_kwargs: Mapping[str, Any] | None
    wrapper: Any
    skip_check: str | Sequence[str] | None
    model: Any
    loss: Any
    init: Any
    eval_env: Any
    eval_env_kwargs: Mapping[str, Any] | None
