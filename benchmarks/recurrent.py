"""Tasks that need memory, with each form of it: `python -m benchmarks.recurrent [TASK ...]`."""

import argparse
import statistics
from functools import partial

import gymnasium
import numpy as np

import upslope
from benchmarks.contender import rate


def without(name, velocities):
    """The velocities read zero, as in RL Baselines3 Zoo's NoVel tasks."""
    env = gymnasium.make(name)
    kept = np.isin(np.arange(env.observation_space.shape[0]), velocities, invert=True)
    return gymnasium.wrappers.TransformObservation(env, lambda obs: obs * kept, env.observation_space)


def popgym(name):
    from popgym import envs

    return getattr(envs, name)()


# The task, its steps and the published return: the Zoo's RecurrentPPO, and POPGym's GRU at 15M steps.
TASKS = {
    "CartPoleNoVel": (partial(without, "CartPole-v1", [1, 3]), 100_000, 500),
    "PendulumNoVel": (partial(without, "Pendulum-v1", [2]), 100_000, -218),
    "MountainCarContinuousNoVel": (partial(without, "MountainCarContinuous-v0", [1]), 300_000, 91.5),
    "RepeatPreviousEasy": (partial(popgym, "RepeatPreviousEasy"), 500_000, 1.0),
    "RepeatFirstEasy": (partial(popgym, "RepeatFirstEasy"), 500_000, 1.0),
}
# Nothing is learned until the car first reaches the flag. The Zoo, too, gives this task noise that lasts.
EXPLORING = {"MountainCarContinuousNoVel": {"noise_persistence": 0.8, "log_std_init": 0}}
FORMS = {"stack": {"frame_stack": 4}, "gru": {"recurrent": 64}}


def mean_return(task, seed, **settings):
    (make, steps, _), settings = TASKS[task], settings | EXPLORING.get(task, {})
    run = upslope.train(make, "ppo", steps=steps, seed=seed, eval_episodes=0, progress=False, **settings)
    return upslope.evaluate(run.policy, make, episodes=50).mean_return


def recurrent_ppo(env, steps, threads, n_envs, width, **settings):
    """The peer of the speed row: sb3-contrib's LSTMs, one for the actor and one for the critic."""
    import torch
    from sb3_contrib import RecurrentPPO
    from stable_baselines3.common.env_util import make_vec_env

    torch.set_num_threads(threads)
    network = {"lstm_hidden_size": width, "net_arch": [width]}
    model = RecurrentPPO("MlpLstmPolicy", make_vec_env(env, n_envs), policy_kwargs=network, **settings)
    return lambda: rate(lambda: model.learn(steps), steps)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", metavar="TASK", help=f"of {', '.join(TASKS)} (default: all)")
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=list(FORMS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    flags = parser.parse_args()
    for task in flags.tasks or TASKS:
        cells = ([mean_return(task, seed, **FORMS[form]) for seed in flags.seeds] for form in flags.forms)
        shown = (f"{statistics.fmean(x):.3g} ({min(x):.3g} to {max(x):.3g})" for x in cells)
        print(f"| {task} | {TASKS[task][1]:,} | {' | '.join(shown)} | {TASKS[task][2]} |", flush=True)
