"""upslope's side of each comparison."""

import gymnasium
import numpy as np

import upslope
from benchmarks.contender import rate

# What the peers do not do is turned off, so that the settings are the same.
PLAIN = {"normalize_obs": False, "normalize_reward": False}
CONTINUOUS = ("Pendulum-v1", "HalfCheetah-v5")


def train(env, algorithm, steps, **options):
    plain = {} if algorithm == "es" else PLAIN
    if algorithm in ("a2c", "ppo") and env in CONTINUOUS:
        plain = plain | {"log_std_init": 0}

    def measure():
        run = upslope.train(
            env, algorithm, steps=steps, no_preset=True, eval_episodes=0, progress=False, **plain | options
        )
        return run.steps / run.seconds

    return measure


def bare_loop(env, steps):
    """Only the environment, under random actions drawn in advance."""
    env = gymnasium.make(env, disable_env_checker=True)
    actions = [env.action_space.sample() for _ in range(steps)]

    def work():
        env.reset(seed=0)
        for action in actions:
            if any(env.step(action)[2:4]):
                env.reset()

    return lambda: rate(work, steps)


def replay(env, **options):
    """Only the environment, under the very seeds and actions of a training run: what physics costs depends on them."""
    episodes = []

    class Recorded(gymnasium.Wrapper):
        def reset(self, *, seed=None, options=None):
            episodes.append((seed, []))
            return super().reset(seed=seed)

        def step(self, action):
            episodes[-1][1].append(action)
            return super().step(action)

    train(env, wrapper=[Recorded], **options)()
    env = gymnasium.make(env, disable_env_checker=True)

    def work():
        for seed, actions in episodes:
            env.reset(seed=seed)
            for action in actions:
                env.step(action)

    return lambda: rate(work, sum(len(actions) for _, actions in episodes))


def noise(size):
    from upslope.kernels import noise

    x, key, scale = np.zeros(size, np.float32), np.array([1]), np.ones(1)
    return lambda: rate(lambda: [noise.add(x, key, scale) for _ in range(100)], 100 * size)


def predict():
    policy = upslope.train("CartPole-v1", "ppo", no_preset=True, steps=1, progress=False, eval_episodes=0).policy
    obs = np.zeros(4, np.float32)
    return lambda: rate(lambda: [policy.predict(obs) for _ in range(20_000)], 20_000)


def gradient(hidden, rows):
    """GFLOP/s of the matrix products in PPO's gradient, at HalfCheetah's 17 features and 6 actions."""
    from upslope.engines.compiled.learner import CompiledLearner
    from upslope.interfaces import Batch
    from upslope.objectives import PPOObjective

    options = {"hidden": hidden, "no_preset": True, "progress": False, "eval_episodes": 0}
    policy = upslope.train("HalfCheetah-v5", "ppo", steps=1, **options).policy._core
    obs, actions, *columns = (np.random.randn(rows, *shape).astype(np.float32) for shape in ([17], [6], [], [], []))
    arguments = np.arange(rows), PPOObjective(0.0, 1.0, 0.2), 0
    # Three products for each layer, or two for the first, whose input needs no derivative.
    matrices = {name: x.size for name, x in policy.tensors().items() if name.endswith("weight")}
    flops = sum(2 * rows * size * (2 if ".0." in name else 3) for name, size in matrices.items())
    learner = CompiledLearner(policy)
    learner.load(Batch(obs, np.ones((rows, 0), bool), actions, *columns))
    return lambda: rate(lambda: [learner.gradient(*arguments) for _ in range(1000)], 1000 * flops / 1e9)
