"""SAC and DQN learn values that can be worked out by hand."""

import math
from functools import partial

import numpy as np
import pytest
from gymnasium import spaces
from toys import Aim, Constant, Delayed, Gates, Sign, Toy, one, train

from upslope import DQN, SAC

QUICK = {"hidden": (16,), "batch_size": 32, "learning_rate": "linear:2e-2:1e-4", "gamma": 0.5, "train_freq": 1}
dqn = partial(DQN, **QUICK, target_update_interval=20, epsilon=0.5)
sac = partial(SAC, **QUICK, tau=0.1)


def with_box(env):
    env.action_space = spaces.Box(-3, 3, (1,))
    return env


class Lure(Toy):
    """State 1 pays 1 for action 0 and 4 for action 1. That is allowed only to episodes that start there."""

    def start(self):
        self.late = self.np_random.random() < 0.5
        return one(self.late)

    def advance(self, action):
        last = self.late or self.t == 2
        return one(1), last * [1.0, 4.0][action], last, False, {}

    def action_masks(self):
        return [True, self.t == 0]


class Cliff(Toy):
    """Shows 0, and pays nothing. Its time limit comes at 1, which another kind of episode shows to be worth 4."""

    def start(self):
        self.late = self.np_random.random() < 0.5
        return one(self.late)

    def advance(self, action):
        return one(1), 4.0 * self.late, self.late, not self.late, {}


@pytest.mark.slow
@pytest.mark.parametrize("n_steps", [1, 3])
@pytest.mark.parametrize(
    ("env", "values"),
    [
        (partial(Constant, 1, terminated=True, truncated=False), {0: 1}),
        (partial(Constant, 1, terminated=True, truncated=True), {0: 1}),
        (partial(Constant, 2), {0: 2}),
        (Delayed, {-1: 0.5, 1: 1}),
        (Cliff, {0: 2, 1: 4}),
    ],
)
@pytest.mark.parametrize("algorithm", ["sac", "dqn"])
def test_known_values(algorithm, env, values, n_steps):
    settings = (partial(sac, ent_coef=0) if algorithm == "sac" else dqn)(n_steps=n_steps, normalize_reward=n_steps > 1)
    policy = train((lambda: with_box(env())) if algorithm == "sac" else env, settings, steps=700).policy
    assert {obs: policy.value(one(obs)) for obs in values} == pytest.approx(values, abs=0.03)


def test_the_maximum_is_over_the_next_states_legal_actions():
    policy = train(Lure, dqn(), steps=1000).policy
    values = [policy.value(one(obs), mask) for obs, mask in [(0, [1, 1]), (1, [1, 0]), (1, [1, 1])]]
    assert values == pytest.approx([0.5, 1, 4], abs=0.03)


def test_sacs_values_hold_the_entropy_to_come():
    """With nothing to gain, actions become uniform on (-1, 1), whose entropy is log 2. A Gaussian gets within 0.01."""
    policy = train(lambda: with_box(Constant(5)), sac(ent_coef=3), steps=1500).policy
    assert policy.value(one()) == pytest.approx(2 + 3 * math.log(2), abs=0.1)


@pytest.mark.slow
def test_the_temperature_holds_the_entropy_at_its_target():
    run = train(Aim, sac(target_entropy=-0.5, hidden=(32,)), steps=3000)
    assert np.mean([row["entropy"] for row in run.history[-5:]]) == pytest.approx(-0.5, abs=0.15)


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-6, 0), (1e6, 0), (1, -1e4)])
def test_sac_learns_whatever_the_scale_of_rewards(scale, shift):
    class Scaled(Aim):
        def advance(self, action):
            return one(), shift + scale * super().advance(action)[1], False, self.t == 10, {}

    assert train(Scaled, sac(hidden=(32,)), steps=1500).policy.predict(one()) == pytest.approx(4, abs=0.25)


@pytest.mark.parametrize("reward", [1e-6, 1e6])
def test_dqn_learns_whatever_the_scale_of_rewards(reward):
    policy = train(partial(Sign, 1e-3, 5, reward), dqn(), steps=500).policy
    assert [policy.predict(one(5 + x)) for x in (-1e-3, 1e-3)] == [0, 1]
    assert policy.value(one(5.001)) == pytest.approx(reward, rel=0.03)


def test_dqn_explores_as_often_as_epsilon_says_and_only_where_it_may():
    policy = train(Gates, dqn(epsilon="linear:1:0.3"), steps=600).policy  # which asserts that each action is legal
    obs, mask = np.float32([0.9, -0.9, 1]), [1, 1, 0]
    counts = np.bincount([policy.sample(obs, mask, seed=seed) for seed in range(2000)], minlength=3)
    assert counts / 2000 == pytest.approx([0.85, 0.15, 0], abs=0.025)


def test_sb3s_three_settings_make_a_linear_schedule():
    ramp = {"exploration_initial_eps": 0.8, "exploration_final_eps": 0.2, "exploration_fraction": 0.5}
    runs = [
        train(Gates, dqn(**own), steps=400) for own in (ramp | {"epsilon": None}, {"epsilon": "linear:0.8:0.2:200"})
    ]
    assert np.array_equal(runs[0].policy.weights, runs[1].policy.weights)


def test_sacs_first_steps_are_uniform():
    taken = []

    class Watched(Aim):
        def advance(self, action):
            taken.append(action[0])
            return super().advance(action)

    train(Watched, sac(learning_starts=2000), steps=2000)
    assert np.quantile(taken, [0.05, 0.25, 0.5, 0.75, 0.95]) == pytest.approx([0.25, 1.25, 2.5, 3.75, 4.75], abs=0.2)


class Investment(Toy):
    """Three days, ended by a time limit. Action 1 on the first costs 1, and pays 5 on the last."""

    observation_space = spaces.Box(0, 3, (2,))

    def start(self):
        self.bought = 0
        return np.zeros(2, np.float32)

    def advance(self, action):
        buying = self.t == 1 and action == 1
        self.bought += buying
        return np.float32([self.t, self.bought]), 5.0 * self.bought * (self.t == 3) - buying, False, self.t == 3, {}

    def action_masks(self):
        return [True, True]


@pytest.mark.parametrize("algorithm", ["dqn", "ppo"])
def test_the_automatic_preset_sees_a_payoff_on_the_last_step_of_a_short_masked_episode(algorithm):
    assert train(Investment, algorithm, steps=2000, eval_episodes=1).mean_return == 4
