"""Centred values, the fitted discount, and persistent noise, against what can be worked out by hand."""

from functools import partial

import numpy as np
import pytest
from gymnasium import spaces
from toy_models import Shared
from toys import Aim, Constant, Delayed, Toy, one, train

import upslope
from upslope import A2C, PPO, UsageError

CENTERED = [
    A2C(gamma=0.9, learning_rate="linear:3e-3", center_values=True),
    PPO(gamma=0.9, n_steps=16, learning_rate="linear:3e-3", center_values=True),
]
each = pytest.mark.parametrize("algorithm", CENTERED, ids=lambda settings: settings.name)


class Invest(Toy):
    """Action 0 pays 1 now, and action 1 pays 3 on the next step. It never terminates."""

    def __init__(self, shift=0.0, unit=1.0):
        self.shift, self.unit = shift, unit

    def start(self):
        self.due = 0
        return one()

    def advance(self, action):
        reward, self.due = 3 * self.due + (action == 0), int(action)
        return one(self.due), self.shift + self.unit * reward, False, self.t == 20, {}


class Quit(Constant):
    """Action 1 ends the episode."""

    def advance(self, action):
        return one(), self.reward, bool(action), self.t >= self.length, {}


class Settlement(Toy):
    """Shows the time, and pays the number of ones chosen only when its time limit comes."""

    def start(self):
        self.ones = 0
        return one()

    def advance(self, action):
        self.ones += action
        return one(self.t / 10), float(self.ones * (self.t == 10)), False, self.t == 10, {}


@each
@pytest.mark.parametrize("reward", [1e-4, 1.0, -1e6])
def test_a_constant_is_valued_from_the_first_update(algorithm, reward):
    ending, endless = partial(Constant, 1, True, False, reward), partial(Constant, 3, reward=reward)
    assert train(ending, algorithm, steps=1).policy.value(one()) == pytest.approx(reward, rel=1e-5)
    assert train(endless, algorithm, steps=1).policy.value(one()) == pytest.approx(reward / (1 - 0.9), rel=1e-5)


@pytest.mark.slow
@each
def test_a_later_reward_is_discounted(algorithm):
    policy = train(Delayed, algorithm, steps=10_000).policy
    assert [policy.value(one(-1)), policy.value(one(1))] == pytest.approx([0.9, 1], abs=0.02)


@each
@pytest.mark.parametrize(("shift", "unit"), [(100, 1), (-100, 1), (100, 1e-3), (0, 1e6)])
def test_the_level_and_units_of_rewards_change_nothing(algorithm, shift, unit):
    plain, moved = (train(env, algorithm, steps=120).policy for env in (Invest, partial(Invest, shift, unit)))
    np.testing.assert_allclose(moved.weights, plain.weights, atol=2e-3)
    assert moved.value(one()) == pytest.approx(shift / (1 - 0.9) + unit * plain.value(one()), abs=0.01 * unit)


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["a2c", "ppo"])
@pytest.mark.parametrize("shift", [-100, 0, 100])
def test_the_automatic_preset_waits_for_the_larger_reward(algorithm, shift):
    policy = train(partial(Invest, shift), algorithm, steps=8000).policy
    assert [policy.predict(one(0)), policy.predict(one(1))] == [1, 1]


@each
@pytest.mark.parametrize(("reward", "action"), [(5, 0), (-5, 1)])
def test_the_level_still_counts_where_episodes_terminate(algorithm, reward, action):
    assert train(partial(Quit, 10, reward=reward), algorithm, steps=3000).policy.predict(one()) == action


def test_rescaling_changes_no_value():
    """With a rate of zero from the second update on, only the offset may move the values."""
    gaps = []

    def note(run):
        gaps.append((run.policy.value(one(1)) - run.policy.value(one(0)), run.policy._core.normalizer.reward_scale))

    options = {"learning_rate": "piecewise:0=0.01,1=0", "normalize_obs": False}
    train(Invest, CENTERED[1], steps=600, on_iteration=note, **options)
    (first, first_scale), (last, last_scale) = gaps[0], gaps[-1]
    assert last == pytest.approx(first, rel=1e-4)
    assert abs(first) > 0.1
    assert last_scale != pytest.approx(first_scale, rel=0.01)


@pytest.mark.slow
def test_the_scale_forgets_early_disasters():
    class Recovering(Toy):
        """Every other one of its first 250 episodes is a disaster."""

        played = 0

        def start(self):
            self.played += 1
            self.failed = self.played < 250 and self.played % 2
            return one(self.failed)

        def advance(self, action):
            return one(), -1000.0 if self.failed else 1.0, True, False, {}

    scales = []
    settings = A2C(n_steps=25, learning_rate="linear:3e-3", center_values=True, normalize_obs=False)
    run = train(
        Recovering,
        settings,
        steps=80_000,
        on_iteration=lambda run: scales.append(run.policy._core.normalizer.reward_scale),
    )
    assert scales[0] == pytest.approx(500, rel=0.01)
    assert scales[-1] < 50
    assert run.policy.value(one()) == pytest.approx(1, abs=1)


def test_the_offset_is_saved():
    policy = train(partial(Constant, reward=7), CENTERED[0], steps=1, out="a").policy
    assert upslope.load("a").value(one()) == policy.value(one()) == pytest.approx(70)


def test_a_plain_run_does_not_inherit_a_centred_critic():
    source = train(partial(Constant, reward=7), CENTERED[0], steps=1).policy
    options = {"init": source, "learning_rate": 0, "steps": 1, "gamma": 0.9}
    assert train(partial(Constant, reward=7), CENTERED[0], **options).policy.value(one()) == pytest.approx(70)
    assert train(partial(Constant, reward=7), A2C(), **options).policy._core.normalizer.value_offset == [0]


def test_centring_refuses_a_model():
    with pytest.raises(UsageError, match="center_values"):
        train("Pendulum-v1", CENTERED[0], model=Shared)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "gamma"),
    [
        (partial(Constant, 40), 1 - 1 / (0.5 * 40)),
        (partial(Constant, 3), 0.9),
        (partial(Constant, 400), 0.99),  # never above the gamma that was set
        (partial(Constant, 9, terminated=True, truncated=False), 0.99),  # too short to be a hidden time limit
        (Settlement, 0.99),
    ],
)
def test_the_discount_follows_the_time_limit(env, gamma):
    assert train(env, A2C(horizon=0.5, n_steps=20), steps=6400).metrics["gamma"] == pytest.approx(gamma)


@pytest.mark.slow
def test_a_settlement_at_the_time_limit_is_not_paid_for_ever():
    policy = train(Settlement, "ppo", steps=15_000).policy
    assert [policy.predict(one(t / 10)) for t in range(10)] == [1] * 10
    assert policy.value(one(0.9)) == pytest.approx(10, abs=0.7)


@pytest.mark.slow
@pytest.mark.parametrize("persistence", [0, 0.6])
def test_persistent_noise_is_standard_and_correlated(persistence):
    class Listening(Toy):
        action_space = spaces.Box(-np.inf, np.inf, (1,))

        def advance(self, action):
            heard.append(action[0])
            return one(), 0.0, False, False, {}

    heard = []
    train(Listening, A2C(n_envs=1, n_steps=40_000, log_std_init=0, noise_persistence=persistence), steps=1)
    assert (np.mean(heard), np.std(heard)) == pytest.approx((0, 1), abs=0.05)
    for lag in (1, 8, 64):  # a draw that is held for n steps is shared by 1 - lag / n of the pairs
        shared = np.mean([max(1 - lag / held, 0) for held in (4, 16, 64)])
        assert np.corrcoef(heard[lag:], heard[:-lag])[0, 1] == pytest.approx(persistence * shared, abs=0.04)


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["compiled", "torch"])
def test_the_bound_term_holds_a_mean_near_its_bound(engine):
    def mean(bound_coef):
        settings = A2C(hidden=(), learning_rate="linear:0.1", normalize_advantage=True, bound_coef=bound_coef)
        return train(partial(Aim, 0, 5, 50), settings, steps=6000, engine=engine).policy._core.tensors()[
            "actor.0.bias"
        ][0]

    assert 0.9 < mean(10) < 1.2 < mean(0)


@pytest.mark.slow
def test_persistent_choices_keep_the_policys_odds():
    class Listening(Toy):
        action_space = spaces.Discrete(3)

        def advance(self, action):
            heard.append(action)
            return one(), 0.0, False, False, {}

    heard = []
    policy = train(Listening, A2C(hidden=()), steps=1).policy
    policy._core.tensors()["actor.0.bias"][:], heard[:] = np.log([0.1, 0.3, 0.6]), []
    train(Listening, A2C(n_envs=1, n_steps=40_000, noise_persistence=0.6), steps=1, init=policy)
    assert np.bincount(heard) / len(heard) == pytest.approx([0.1, 0.3, 0.6], abs=0.02)
    assert np.corrcoef(heard[1:], heard[:-1])[0, 1] > 0.3
