import copy
import re
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv, VectorWrapper
from toys import Constant, Faulty, Sign, Toy, Walk, one, train

import upslope
from upslope import A2C, PPO, RunError
from upslope.engines.collector import Collector
from upslope.envs.adapters.python import PythonEnvs
from upslope.envs.adapters.vector import VectorEnvs
from upslope.interfaces import FILLER, TRUNCATED
from upslope.kernels import keys


def vector(env, mode, count=3):
    """Behind a wrapper, next-step mode really does spend a step on each reset."""

    def make():  # in same-step mode Gymnasium itself loses a final observation whose buffer reset reuses
        return gymnasium.wrappers.TransformObservation(env(), copy.deepcopy, None)

    return VectorWrapper(SyncVectorEnv([make] * count, autoreset_mode=mode))


def transitions(envs, policy):
    envs.reset([11, 12, 13])
    rollout, _ = Collector(policy._core, envs, 120, keys.spawn(0, 3)).collect(0)
    fields = (rollout.obs, rollout.actions, rollout.rewards, rollout.outcomes, rollout.final_values)
    return [[field[rollout.outcomes[:, n] != FILLER, n][:60].tolist() for field in fields] for n in range(3)]


def test_the_three_modes_give_the_same_transitions():
    policy = train(Walk, "a2c", steps=200).policy
    next_step, same_step, disabled = (transitions(VectorEnvs(vector(Walk, mode)), policy) for mode in AutoresetMode)
    assert next_step == same_step == disabled


@pytest.mark.slow
@pytest.mark.parametrize("kind", [SyncVectorEnv, partial(AsyncVectorEnv, context="spawn")], ids=["sync", "async"])
def test_gymnasiums_own_classes_train_the_same_weights_in_every_mode(kind):
    def weights(mode):
        make = partial(kind, [partial(gymnasium.make, "CartPole-v1")] * 2, autoreset_mode=mode)
        return train(make, A2C(), steps=500).policy.weights.tobytes()

    assert len({weights(mode) for mode in AutoresetMode}) == 1


@pytest.mark.parametrize("mode", [None, *AutoresetMode])
def test_a_time_limit_bootstraps_from_the_real_final_observation(mode):
    class Counter(Walk):
        def advance(self, action):
            self.buffer += 1
            return self.buffer, 0.0, False, self.t == 2, {}

    policy = train(Walk, A2C(normalize_reward=False), steps=200).policy
    envs = VectorEnvs(vector(Counter, mode, 1)) if mode else PythonEnvs([Counter()])
    envs.reset([0])
    rollout, _ = Collector(policy._core, envs, 2, keys.spawn(0, 1)).collect(0)
    assert rollout.outcomes[1, 0] == TRUNCATED
    assert rollout.final_values[1, 0, 0] == policy.value([2, 2]) != policy.value([0, 0])


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", [A2C(n_steps=1), PPO(n_steps=16)], ids=["a2c", "ppo"])
def test_a_filler_row_enters_no_loss_statistic_or_count(algorithm):
    class OneStep(Toy):
        def advance(self, action):
            taken.append(1)
            return one(100), 1.0, True, False, {"score": 7}  # this observation is only ever a filler's

    taken = []
    run = train(vector(OneStep, AutoresetMode.NEXT_STEP), algorithm, steps=3000, learning_rate="linear:1e-2")
    assert run.steps == len(taken) == run.metrics["episodes"]
    assert run.policy._core.normalizer.stats.tolist() == [[0], [0]]
    assert (run.policy.value(one()), run.metrics["info/score"]) == pytest.approx((1, 7), rel=0.02)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_parallel_evaluation_does_not_favour_short_episodes(mode):
    class Uneven(Constant):
        def start(self):
            self.length = self.np_random.choice([1, 30])
            return one()

    policy = train(Uneven, "a2c", steps=1).policy
    alone = upslope.evaluate(policy, Uneven, episodes=22).returns
    assert set(alone) == {1, 30}
    assert upslope.evaluate(policy, vector(Uneven, mode, 4), episodes=22).returns == alone


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["a2c", "ppo", "es"])
@pytest.mark.parametrize("mode", AutoresetMode)
def test_every_algorithm_learns_in_every_mode(algorithm, mode):
    run = train(vector(Sign, mode), algorithm, steps=4000, eval_episodes=20)
    assert (run.mean_return, run.evaluation.info) == (1, {"is_success": 1})


@pytest.mark.slow
def test_nested_spaces_in_a_vector():
    class Nested(Toy):
        observation_space = action_space = spaces.Dict(a=spaces.Discrete(2), b=spaces.Tuple([spaces.Box(0, 1, (2, 2))]))

        def start(self):
            return {"a": 1, "b": (np.eye(2, dtype=np.float32),)}

        def advance(self, action):
            assert self.action_space.contains(action)
            return self.start(), float(action["a"]), False, True, {}

    assert train(vector(Nested, AutoresetMode.SAME_STEP), "a2c", steps=600, eval_episodes=3).mean_return == 1


def test_a_nan_in_a_vector_is_named():
    envs = SyncVectorEnv([Sign, partial(Faulty, "obs", 4)], autoreset_mode=AutoresetMode.SAME_STEP)
    with pytest.raises(RunError, match="environment 1, step 4: observation is nan"):
        train(envs, "a2c")


@pytest.mark.slow
def test_cartpoles_own_vector_class():
    assert train(partial(gymnasium.make_vec, "CartPole-v1", 8), "ppo", steps=40_000, eval_episodes=10).mean_return > 300


@pytest.mark.slow
@pytest.mark.filterwarnings("error:EnvPool seeds")
@pytest.mark.parametrize("algorithm", ["ppo", "es"])
def test_envpool(algorithm):
    pytest.importorskip("envpool")
    first, again = (train("CartPole-v1", algorithm, env_backend="envpool", eval_episodes=10) for _ in range(2))
    assert (first.env_backend, first.mean_return > 400) == ("envpool", True)
    assert np.array_equal(first.policy.weights, again.policy.weights)


@pytest.mark.parametrize("wrap", [lambda env: env, VectorWrapper], ids=["bare", "wrapped"])
def test_an_auto_reset_that_outlives_reset_adds_no_step(wrap):
    env = wrap(AsyncVectorEnv([Constant] * 2, shared_memory=False))
    run = train(env, A2C(n_steps=3), steps=60, eval_episodes=6)
    env.close()
    assert (run.metrics["episode_length"], run.evaluation.lengths) == (3, [3] * 6)


class Batched(VectorEnv):
    """Two copies with 3-step episodes. It resets in the same step, and does not say so."""

    num_envs, single_observation_space, single_action_space = 2, spaces.Box(0, 3, (3,)), spaces.Discrete(2)

    def __init__(self, key="final_obs", shape=(2, 3)):
        self.key, self.shape = key, shape
        self.metadata = {}  # ale-py writes its own mode into the dict that every VectorEnv inherits

    def reset(self, seed=None, options=None):
        self.t = 0
        return np.zeros(self.shape), {}

    def step(self, actions):
        self.t = (self.t + 1) % 3
        info = {self.key: np.full((2, 3), 3)} if self.t == 0 else {}
        return np.full(self.shape, self.t), np.ones(2), np.full(2, self.t == 0), np.zeros(2, bool), info


@pytest.mark.parametrize("key", ["final_obs", "final_observation"])
def test_same_step_mode_is_known_by_its_final_observations(key, caplog):
    assert train(partial(Batched, key), "a2c", steps=100).metrics["episode_length"] == 3
    assert caplog.messages == []


@pytest.mark.parametrize(("options", "expected"), [({"key": "x"}, "autoreset_mode"), ({"shape": (3, 2)}, "(3, 2)")])
def test_a_vector_that_is_not_as_it_declares(options, expected):
    with pytest.raises(upslope.UsageError, match=re.escape(expected)):
        train(partial(Batched, **options), "a2c", steps=100)
