"""The peers that live beside PyTorch. `threads` is PyTorch's thread count."""

import runpy

import numpy as np
import torch

from benchmarks.contender import rate


def _model(env, algorithm, n_envs, **settings):
    import stable_baselines3
    from stable_baselines3.common.env_util import make_vec_env

    file, _, name = env.rpartition(":")
    envs = make_vec_env(runpy.run_path(file)[name] if file else env, n_envs)
    return getattr(stable_baselines3, algorithm.upper())("MlpPolicy", envs, **settings)


def sb3(env, algorithm, steps, threads, n_envs=8, relu=False, **settings):
    torch.set_num_threads(threads)
    network = {"activation_fn": torch.nn.ReLU if relu else torch.nn.Tanh}
    model = _model(env, algorithm, n_envs, policy_kwargs=network, **settings)
    return lambda: rate(lambda: model.learn(steps), steps)


def sb3_replaying(env, algorithm, hidden, steps, threads, **settings):
    """SAC or DQN. Each call goes on with the same model and buffer."""
    torch.set_num_threads(threads)
    model = _model(env, algorithm, 1, policy_kwargs={"net_arch": hidden}, learning_starts=0, **settings)
    return lambda: rate(lambda: model.learn(steps, reset_num_timesteps=False), steps)


def sb3_pong(steps, threads):
    """RL Baselines3 Zoo's A2C for Atari."""
    import ale_py  # noqa: F401 (it registers the games)
    from stable_baselines3 import A2C
    from stable_baselines3.common.env_util import make_atari_env
    from stable_baselines3.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike
    from stable_baselines3.common.vec_env import VecFrameStack

    torch.set_num_threads(threads)
    envs = VecFrameStack(make_atari_env("PongNoFrameskip-v4", 16), 4)
    optimizer = {"optimizer_class": RMSpropTFLike, "optimizer_kwargs": {"eps": 1e-5}}
    model = A2C("CnnPolicy", envs, ent_coef=0.01, vf_coef=0.25, policy_kwargs=optimizer)
    return lambda: rate(lambda: model.learn(steps, reset_num_timesteps=False), steps)


def sb3_predict(threads):
    torch.set_num_threads(threads)
    model, obs = _model("CartPole-v1", "ppo", 1), np.zeros(4, np.float32)
    return lambda: rate(lambda: [model.predict(obs, deterministic=True) for _ in range(2000)], 2000)


def evotorch_swimmer(threads):
    """PGPE on a linear policy with no actors, which would start Ray."""
    from evotorch.algorithms import PGPE
    from evotorch.neuroevolution import GymNE

    torch.set_num_threads(threads)
    problem = GymNE("Swimmer-v5", "Linear(obs_length, act_length)", observation_normalization=True)
    searcher = PGPE(problem, popsize=8, center_learning_rate=0.02, stdev_learning_rate=0.1, stdev_init=0.1)
    return lambda: rate(searcher.step, 8000)


def randn(size, threads):
    torch.set_num_threads(threads)
    x = torch.empty(size)
    return lambda: rate(lambda: [torch.randn(size, out=x) for _ in range(100)], 100 * size)


def rmsprop(ours, tensors, size, threads, foreach=None):
    """Steps a second with momentum."""
    import upslope.optim

    torch.set_num_threads(threads)
    parameters = [torch.nn.Parameter(torch.randn(size)) for _ in range(tensors)]
    for parameter in parameters:
        parameter.grad = torch.randn(size)
    optimizer = (upslope.optim if ours else torch.optim).RMSprop(parameters, momentum=0.9, foreach=foreach)
    count = 5 if size > 1e6 else 100
    return lambda: rate(lambda: [optimizer.step() for _ in range(count)], count)


def sgemm(library, threads):
    """GFLOP/s of a large float32 product: the practical peak."""
    import threadpoolctl

    torch.set_num_threads(threads)
    threadpoolctl.threadpool_limits(threads)
    module, x = {"torch": (torch, torch.randn(2048, 2048)), "numpy": (np, torch.randn(2048, 2048).numpy())}[library]
    y, out = x + 1, x + 2
    return lambda: rate(lambda: [module.matmul(x, y, out=out) for _ in range(5)], 5 * 2 * 2048**3 / 1e9)
