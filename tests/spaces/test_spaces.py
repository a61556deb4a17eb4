from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence
from hypothesis import given
from hypothesis import strategies as st
from toys import Anything, Sign, Toy, Walk, one, train

import upslope
from upslope import A2C, ES, PPO, RunError, UsageError

SHAPES = st.lists(st.integers(1, 3), max_size=2).map(tuple)
BOUNDS = [(0, 5), (-1, 1), (3, 3), (-0.1, 0.7), (2, np.inf), (-np.inf, -2), (-np.inf, np.inf), (-6e4, 6e4)]
LEAVES = st.one_of(
    st.builds(spaces.Discrete, st.integers(1, 5), start=st.integers(-3, 3)),
    st.builds(spaces.MultiBinary, st.sampled_from([1, 3, (3, 2)])),
    st.builds(
        lambda shape, start: spaces.MultiDiscrete(np.full((*shape, 2), [2, 3]), start=np.full((*shape, 2), start)),
        SHAPES,
        st.integers(-2, 2),
    ),
    st.builds(
        lambda bounds, shape, dtype: spaces.Box(*np.array(bounds, dtype).tolist(), shape, dtype),
        st.sampled_from(BOUNDS),
        SHAPES,
        st.sampled_from([np.float16, np.float32, np.float64]),
    ),
    st.builds(
        lambda shape, dtype: spaces.Box(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype),
        SHAPES,
        st.sampled_from([np.uint8, np.int8, np.int32, np.int64]),
    ),
    st.builds(lambda shape: spaces.Box(0, 1, shape, bool), SHAPES),
)
SPACES = st.recursive(
    LEAVES,
    lambda parts: (
        st.lists(parts, min_size=1, max_size=3).map(spaces.Tuple)
        | st.dictionaries(st.sampled_from("zab"), parts, min_size=1).map(lambda named: spaces.Dict(list(named.items())))
    ),
    max_leaves=5,
)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*precision lowered", "ignore:.*Casting input")
@given(SPACES, SPACES, st.sampled_from([A2C.complete(log_std_init=3), PPO(n_steps=4), ES(population=4, sigma=30)]))
def test_every_action_is_valid_in_any_space(tmp_path_factory, observation_space, action_space, algorithm):
    env = partial(Anything, observation_space, action_space)
    policy = train(env, algorithm, steps=50, eval_episodes=1).policy
    path = tmp_path_factory.mktemp("spaces") / "p.safetensors"
    policy.save(path)
    loaded, obs = upslope.load(path), env().start()
    assert (loaded.observation_space, loaded.action_space) == (observation_space, action_space)
    assert action_space.contains(loaded.sample(obs, seed=0))
    assert data_equivalence(loaded.predict(obs), policy.predict(obs), exact=True)


def f32(*values):
    return np.array(values, np.float32)


# A space, and two of its members: the cue for each case when observed, and its answer when acted in.
KINDS = {
    "discrete": (spaces.Discrete(3, start=-1), -1, 1),
    "multi-discrete": (
        spaces.MultiDiscrete([[2], [3]], start=[[0], [5]]),
        np.array([[0], [7]]),
        np.array([[1], [5]]),
    ),
    "multi-binary": (
        spaces.MultiBinary([2, 2]),
        np.eye(2, dtype=np.int8),
        np.array([[0, 1], [1, 1]], np.int8),
    ),
    "scalar": (spaces.Box(0, 5, (), np.float64), np.array(1.0), np.array(4.0)),
    "integer grid": (
        spaces.Box(0, 4, (1, 1, 2), np.uint8),
        np.array([[[1, 4]]], np.uint8),
        np.array([[[3, 0]]], np.uint8),
    ),
    "nested": (
        spaces.Dict(move=spaces.Box(-2, 2, (1,)), use=spaces.Tuple([spaces.Discrete(2), spaces.Discrete(3)])),
        {"move": f32(1), "use": (0, 2)},
        {"move": f32(-1), "use": (1, 1)},
    ),
}


class Echo(Toy):
    """Pays for answering a member of a space with that member."""

    def __init__(self, space, *members):
        self.observation_space = self.action_space = space
        self.members = members

    def start(self):
        self.shown = self.members[self.np_random.integers(2)]
        return self.shown

    def advance(self, action):
        flat = partial(spaces.flatten, self.action_space)
        return self.shown, -np.abs(flat(action).astype(float) - flat(self.shown)).sum(), True, False, {}


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "algorithm",
    [
        A2C(learning_rate="linear:7e-4"),
        PPO(n_steps=32, learning_rate="linear:3e-4"),
        ES(learning_rate="linear:0.03"),
    ],
    ids=lambda settings: settings.name,
)
def test_each_kind_of_space_is_learned(kind, algorithm):
    assert train(partial(Echo, *KINDS[kind]), algorithm, steps=25_000, eval_episodes=20).mean_return > -0.2


@pytest.mark.slow
def test_a_custom_space_is_refused_by_key_and_class():
    class MissionSpace(spaces.Space):
        pass

    observations = spaces.Dict(image=spaces.Box(0, 1), mission=MissionSpace())
    with pytest.raises(UsageError, match=r"observation\['mission'\] is a MissionSpace.*FilterObservation"):
        train(partial(Anything, observations, spaces.Discrete(2)))
    with pytest.raises(UsageError, match=r"action\[1\] is a Text"):
        train(partial(Anything, spaces.Box(0, 1), spaces.Tuple([spaces.Discrete(2), spaces.Text(3)])))


@pytest.mark.parametrize("obs", [-2, 2, 0.5])
def test_a_discrete_observation_out_of_range_is_refused(obs):
    policy = train(partial(Echo, *KINDS["discrete"]), "a2c", steps=1).policy
    with pytest.raises(UsageError, match="does not fit"):
        policy.predict(obs)


def test_a_nan_is_named_by_its_field():
    space = spaces.Dict(gear=spaces.Discrete(3), speed=spaces.Box(-1, 1, (2,)))
    with pytest.raises(RunError, match=r"environment 0, the reset after step 0: observation\['speed'\]\[1\] is nan"):
        train(partial(Echo, space, *[{"gear": 0, "speed": f32(0, np.nan)}] * 2))


def test_the_raw_sample_is_what_is_learned_from():
    """Nearly every sample is clipped. Were the clipped action learned from, the first ratio would not be 1."""
    env = partial(Anything, spaces.Box(0, 1), spaces.Box(0, 5, (2,)))
    assert train(env, PPO(log_std_init=3, n_epochs=1, n_steps=8), steps=1).metrics["approx_kl"] < 1e-9


class OldStep(Sign):
    def step(self, action):
        return one(), 0.0, False, {}


class OldReset(Sign):
    def reset(self, seed=None, options=None):
        return one()


class OldSignature(Sign):
    def reset(self):
        return one()


@pytest.mark.parametrize("env", [OldStep, OldReset, OldSignature])
@pytest.mark.parametrize("limit", [None, 5])
def test_the_old_gym_api_is_named(env, limit):
    with pytest.raises(UsageError, match=r"old Gym API.*\(obs, reward, terminated, truncated, info\)"):
        train(env, max_episode_steps=limit)


def test_an_instance_trains_as_it_is(caplog):
    env = gymnasium.make("CartPole-v1", max_episode_steps=4)
    env.unwrapped._sutton_barto_reward = True  # which rebuilding it from its spec would lose
    env.close = lambda: pytest.fail("the caller's environment was closed")
    run = train(env, "a2c", steps=40, eval_episodes=2)
    assert (run.settings.n_envs, run.metrics["episode_return"], run.mean_return) == (1, 0, 0)
    assert "pass a function" in caplog.text


def test_a_factory_must_make_new_environments():
    env = Walk()
    with pytest.raises(UsageError, match="same environment each time"):
        train(lambda: env, "a2c")
    with pytest.raises(UsageError, match="same environment each time"):
        train(lambda: env, A2C(n_envs=1), eval_episodes=1, eval_every=1, steps=100)


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["a2c", "ppo", "es"])
def test_numbers_in_the_last_info_become_metrics(algorithm):
    run = train(Sign, algorithm, steps=6000, eval_episodes=5)
    assert all(row["info/is_success"] == pytest.approx(row["episode_return"]) for row in run.history)
    assert run.metrics["eval_info/is_success"] == 1
    assert "info/note" not in run.metrics


@pytest.mark.slow
@pytest.mark.parametrize(("env", "steps", "floor"), [("FrozenLake-v1", 150_000, 0.5), ("Blackjack-v1", 40_000, -0.12)])
def test_toy_text_trains_from_the_command_line(cli, env, steps, floor):
    assert cli("train", "ppo", env, "--steps", steps, "--out", "a").code == 0
    assert cli("eval", "a", "--episodes", 3000, "--json").json["mean_return"] > floor
