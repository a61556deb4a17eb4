"""What to say of the names that Stable-Baselines3, its Zoo and CleanRL use, where a near spelling would mislead."""

from __future__ import annotations

import re

# Our names stand in braces, to be spelt as keywords or as flags.
_ADVICE = {
    "n_timesteps total_timesteps timesteps num_timesteps total_steps n": "Use {steps}, the length of the whole run.",
    "callback callbacks": "Evaluation and checkpoints are built in. For more, pass on_iteration= to upslope.train.",
    "policy": "The network follows from the observation space. Shape it with {hidden}, or pass your own {model}.",
    "policy_kwargs": "Use {hidden}, {activation} and {log_std_init}, or pass your own {model}.",
    "net_arch": "Use {hidden}.",
    "activation_fn": "Use {activation}.",
    "features_extractor_class features_extractor_kwargs share_features_extractor": "Pass your own {model}.",
    "optimizer_class optimizer_kwargs use_rms_prop": "Use {optimizer}.",
    "rms_prop_eps": "Use {eps}.",
    "ortho_init": "Weights always start orthogonal.",
    "use_sde sde_sample_freq": "upslope has no state-dependent exploration: leave it out.",
    "clip_range_vf clip_vloss": "upslope does not clip the value loss: leave it out.",
    "normalize normalize_kwargs": "Normalisation is on by default: see {normalize_obs} and {normalize_reward}.",
    "norm_obs": "Use {normalize_obs}.",
    "norm_reward": "Use {normalize_reward}.",
    "clip_obs": "Normalised observations are always clipped to 10.",
    "env_wrapper wrapper_class": "Use {wrapper}.",
    "vec_env vec_env_cls vec_env_class vec_env_wrapper": "upslope makes {n_envs} copies, on {workers} if you ask.",
    "n_stack": "Use {frame_stack}.",
    "lstm_hidden_size n_lstm_layers enable_critic_lstm shared_lstm": "Use {recurrent}, the width of a GRU.",
    "eval_freq": "Use {eval_every}, which counts the steps of all environments together.",
    "n_eval_episodes": "Use {eval_episodes}.",
    "n_eval_envs": "Evaluation has one environment of its own: leave it out.",
    "reward_threshold": "Use {target_return}.",
    "save_freq": "Use {checkpoint_seconds}.",
    "tensorboard_log tb_log_name": "Use {tensorboard}, which writes in {out}.",
    "log_folder log_dir log_path save_path best_model_save_path f": "Use {out}.",
    "verbose progress_bar log_interval": "Progress is shown by default, and upslope.train takes progress=False.",
    "stats_window_size monitor_kwargs": "Episodes are always recorded, in the run's metrics: leave it out.",
    "reset_num_timesteps": "Use {resume} to continue a run, or {init} to start from its policy.",
    "trained_agent i": "Use {init}.",
    "conf_file conf": "Use {config}.",
    "hyperparams params": "Give each setting under its own name, such as {gamma}.",
    "algo env_id": "The algorithm and the environment come first, as in: upslope train ppo CartPole-v1",
    "gym_packages": "Name a package's environment as module:Id-v0.",
    "replay_buffer_class replay_buffer_kwargs optimize_memory_usage": "The replay buffer is uniform, and keeps each"
    " observation once: leave it out.",
    "buffer_size learning_starts tau train_freq gradient_steps target_update_interval target_entropy"
    " exploration_fraction exploration_initial_eps exploration_final_eps": "It belongs to SAC or DQN.",
    "action_noise noise_type noise_std": "SAC explores by its own noise, which {noise_persistence} correlates in time.",
    "policy_delay target_policy_noise target_noise_clip": "It belongs to TD3, which upslope lacks: leave it out.",
    "exploration_rate exploration_schedule start_e end_e": "Use DQN's {epsilon}, a number or a schedule.",
    "train_frequency": "Use {train_freq}.",
    "target_network_frequency": "Use {target_update_interval}.",
    "lr": "Use {learning_rate}.",
    "anneal_lr": "Give {learning_rate} a schedule, such as linear:3e-4.",
    "num_envs": "Use {n_envs}.",
    "num_steps": "Use {n_steps} for the length of a rollout, or {steps} for that of the run.",
    "update_epochs": "Use PPO's {n_epochs}.",
    "num_minibatches": "Use PPO's {batch_size}, the rows in each.",
    "clip_coef": "Use PPO's {clip_range}.",
    "norm_adv": "Use {normalize_advantage}.",
}


def advice(name: str, flag: bool = False) -> str:
    """A sentence on what stands for `name` here, or nothing."""
    text = next((f" {text}" for names, text in _ADVICE.items() if name in names.split()), "")
    return re.sub(r"\{(\w+)\}", lambda ours: "--" + ours[1].replace("_", "-") if flag else ours[1], text)
