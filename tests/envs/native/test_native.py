import copy
import math
import runpy
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.envs.classic_control import CartPoleEnv
from gymnasium.utils.env_checker import check_env
from toys import UNIT, one, train

import upslope
from upslope import A2C, NativeEnv, RunError, UsageError
from upslope.engines import choice
from upslope.engines.collector import Collector
from upslope.engines.player import Player
from upslope.envs.native import classic
from upslope.envs.task import Task
from upslope.interfaces import RUNNING, TERMINATED, TRUNCATED, Members
from upslope.kernels import keys
from upslope.settings.options import EnvOptions

INVENTORY = runpy.run_path(str(Path(__file__).parents[3] / "examples/inventory.py"))


def compiled(env, count=1):
    envs = Task(env, EnvOptions(), backend="native").open(count)
    envs.reset(keys.spawn(0, count).tolist())
    return envs


@pytest.mark.slow
@pytest.mark.parametrize("env_id", classic.IDS)
def test_each_step_matches_gymnasium(env_id):
    real, envs = gymnasium.make(env_id), compiled(env_id)
    real.reset(seed=0)
    real.action_space.seed(0)
    rewards, outcomes, seen = np.zeros(1), np.zeros(1, np.int8), set()
    for t in range(6000):
        state = envs.batch.state[0]
        real.unwrapped.state = state[: len(real.unwrapped.state)].copy()
        action = real.action_space.sample()
        if t % 3000 < 1500 and env_id != "CartPole-v1":  # push with the motion, to reach goals, walls and top speed
            forward = state[3 if env_id == "Acrobot-v1" else 1] > 0
            box = isinstance(real.action_space, spaces.Box)
            action = (real.action_space.high if forward else real.action_space.low) if box else 2 * int(forward)
        obs, reward, terminated, truncated, _ = real.step(action)
        envs.step(np.array(action, float).reshape(1, 1), rewards, outcomes)
        np.testing.assert_allclose(envs.obs[0], obs, atol=1e-6)
        assert rewards[0] == pytest.approx(reward, abs=1e-6)
        assert outcomes[0] == (TERMINATED if terminated else TRUNCATED if truncated else RUNNING)
        seen.add(outcomes[0])
        if terminated or truncated:
            real.reset()
            envs.restart()
    assert (TRUNCATED if env_id == "Pendulum-v1" else TERMINATED) in seen


@pytest.mark.parametrize("env_id", classic.IDS)
def test_first_states_are_spread_as_in_gymnasium(env_id):
    real = gymnasium.make(env_id)
    theirs = np.array([real.reset(seed=seed)[0] for seed in range(4000)])
    levels = [0, 0.25, 0.5, 0.75, 1]
    gap = np.abs(np.quantile(compiled(env_id, 4000).obs, levels, 0) - np.quantile(theirs, levels, 0))
    assert (gap <= 0.05 * np.ptp(theirs, 0)).all()


def backend(env, **options):
    return train(env, A2C(), steps=1, **options).env_backend


def test_auto_takes_a_twin_only_for_the_unmodified_task(monkeypatch):
    assert [backend(env_id) for env_id in classic.IDS] == ["native"] * 5
    assert backend("CartPole-v1", max_episode_steps=9) == "native"
    assert backend("Pendulum-v1", env_kwargs={"g": 9.99}) == "gymnasium"
    assert backend("CartPole-v1", wrapper=gymnasium.wrappers.RecordEpisodeStatistics) == "gymnasium"
    assert backend(lambda: gymnasium.make("CartPole-v1")) == "gymnasium"

    class Mine(CartPoleEnv):
        pass

    with monkeypatch.context() as patch:
        patch.setattr(gymnasium.spec("CartPole-v1"), "entry_point", Mine)
        assert backend("CartPole-v1") == "gymnasium"
    step = CartPoleEnv.step
    monkeypatch.setattr(CartPoleEnv, "step", lambda env, action: step(env, 1 - action))
    assert backend("CartPole-v1") == "gymnasium"


def test_the_final_return_comes_from_the_real_environment(monkeypatch):
    taken, step = [], gymnasium.wrappers.TimeLimit.step
    monkeypatch.setattr(gymnasium.wrappers.TimeLimit, "step", lambda env, action: taken.append(1) or step(env, action))
    run = train("CartPole-v1", A2C(), steps=2000, eval_episodes=4, eval_every=500)
    assert (run.env_backend, len(taken)) == ("native", 4 * run.mean_return)


@pytest.mark.parametrize("env_id", ["CartPole-v1", "Pendulum-v1"])
def test_the_one_kernel_rollout_equals_the_stepwise_one(env_id):
    policy = train(env_id, A2C(), steps=400).policy._core
    fused = choice.collector(policy, compiled(env_id, 5), 450, keys.spawn(1, 5))
    stepwise = Collector(policy, compiled(env_id, 5), 450, keys.spawn(1, 5))
    assert type(fused) is not Collector
    for ours, theirs in zip(fused.collect(0)[0], stepwise.collect(0)[0], strict=True):
        assert np.array_equal(ours, theirs)


@pytest.mark.parametrize(("env_id", "hidden"), [("CartPole-v1", (9, 6)), ("Pendulum-v1", ()), ("Acrobot-v1", (32,))])
def test_episodes_in_lanes_equal_episodes_one_by_one(env_id, hidden):
    policy = train(env_id, A2C(hidden=hidden), steps=400).policy._core
    members = Members(keys.spawn(1, 37), np.linspace(-1, 1, 37), keys.spawn(2, 74).reshape(37, 2))
    fused, _ = choice.player(policy, compiled(env_id), 500, observing=True).score(members)
    stepwise, _ = Player(policy, compiled(env_id), None, observing=True).score(members)
    for ours, theirs in zip(fused, stepwise, strict=True):
        assert np.array_equal(ours, theirs)


def start(state, params, rng):
    state[0] = rng.integers(2)


def show(state, obs, params):
    obs[0] = state[0]


def native(step, action_space=None, **options):
    action_space = action_space or spaces.Discrete(2)
    return NativeEnv(start, step, show, state_size=2, observation_space=UNIT, action_space=action_space, **options)


def match(state, action, params, rng):
    return params.prize * (action == state[0] + 3), True


def match_vector(state, action, params, rng):
    return -abs(action[0] - state[0]) - abs(action[1] - params.targets[1]), True


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["a2c", "ppo", "es"])
def test_a_users_native_env_is_learned(algorithm):
    run = train(
        native(match, spaces.Discrete(2, start=3), params={"prize": 2.5}),
        algorithm,
        steps=8000,
        eval_episodes=9,
    )
    assert (run.env_backend, run.mean_return) == ("native", 2.5)


@pytest.mark.slow
@pytest.mark.parametrize("space", [spaces.Box(0, 2, (2,)), spaces.MultiDiscrete([2, 3]), spaces.Box(0, 2, (2,), int)])
def test_native_vector_actions(space):
    policy = train(native(match_vector, space, params={"targets": [0, 2]}), "ppo", steps=60_000).policy
    np.testing.assert_allclose([policy.predict(one(0)), policy.predict(one(1))], [[0, 2], [1, 2]], atol=0.15)


@pytest.mark.slow
def test_the_random_source_has_numpys_distributions():
    def draw(state, action, params, rng):
        state[0] = rng.poisson(3.0)
        return rng.normal(1.0, 2.0), False

    envs, rewards = compiled(native(draw), 20_000), np.zeros(20_000)
    assert envs.obs.mean() == pytest.approx(0.5, abs=0.02)
    envs.step(np.zeros((20_000, 1)), rewards, np.zeros(20_000, np.int8))
    assert [envs.obs.mean(), envs.obs.var(), rewards.mean(), rewards.std()] == pytest.approx([3, 3, 1, 2], rel=0.05)


@pytest.mark.slow
def test_a_changed_global_takes_effect():
    def pay(state, action, params, rng):
        return prize, True

    for prize in (1.0, 2.0):
        assert train(native(pay), A2C(), steps=1).metrics["episode_return"] == prize


@pytest.mark.filterwarnings("ignore:.*render modes")
def test_it_is_an_ordinary_gymnasium_environment():
    env, plain = INVENTORY["native_inventory"](), INVENTORY["Inventory"]()
    check_env(env)
    assert np.array_equal(env.reset(seed=3)[0], plain.reset(seed=3)[0])
    for day in range(100):
        ours, theirs = env.step(day % 11), plain.step(day % 11)
        assert np.array_equal(ours[0], theirs[0])
        assert ours[1:] == theirs[1:]


def test_a_wrapped_native_env_runs_as_python():
    env = native(match, params={"prize": 1})
    assert backend(lambda: gymnasium.wrappers.ClipReward(copy.deepcopy(env), 0, 1)) == "gymnasium"


def spell(x):
    return len(repr(copy.copy(x)))


@pytest.mark.slow
def test_code_that_cannot_compile_is_named():
    with pytest.raises(
        UsageError,
        match=rf"cannot compile spell \(.*test_native.py, line {spell.__code__.co_firstlineno + 1}\)",
    ):
        train(native(lambda state, action, params, rng: (spell(1.0), True)), "a2c")


def test_an_index_out_of_bounds_is_caught_before_training():
    def overreach(state, action, params, rng):
        return state[action + 1], False

    with pytest.raises(UsageError, match=r"out of bounds in overreach .*\n.*state\[action \+ 1\]"):
        train(native(overreach), "a2c")


def test_an_index_that_the_trial_missed_is_still_caught():
    def late(state, action, params, rng):
        state[1] += 1
        return state[int(state[1]) // 1500 * 2], False

    with pytest.raises(IndexError) as caught:
        train(native(late), "a2c")
    assert caught.value.__notes__ == ["Raised in environment 0, step 1500."]


def test_a_native_nan_is_named():
    with pytest.raises(RunError, match="environment 0, step 1: the reward is nan"):
        train(native(lambda state, action, params, rng: (math.nan, False)), "a2c")


def test_an_endless_native_episode_is_refused():
    with pytest.raises(upslope.UsageError, match="still going after 1,000,000 steps"):
        train(native(lambda state, action, params, rng: (1.0, False)), upslope.ES(population=2), steps=1)
