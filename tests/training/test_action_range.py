"""Bounds that are far wider than the useful actions."""

import logging
from functools import partial

import numpy as np
import pytest
from gymnasium import spaces
from toys import Toy, one, train
from traps import Regulator, proportional

import upslope
from upslope.policy.policy import core_of

WIDE = partial(Regulator, bound=1e4)


def ranges(env, algorithm="ppo", **options):
    """(centre, half of the width) for each action, as a long run would find them."""
    policy = train(env, algorithm, steps=1, schedule_steps=100_000, **options).policy
    return core_of(policy, None).actions.mapping[:2].T


class Shop(Toy):
    """Sells up to 20 a day at 3, having paid 1 for each that it ordered."""

    action_space = spaces.Box(0, 1e5, (1,), np.float32)

    def advance(self, action):
        return one(), 3 * min(action[0], 20) - action[0], False, self.t == 30, {}


class Trader(Toy):
    """Trades a little of its stock for nothing but the fee, and pays a very small rent."""

    action_space = spaces.Box(-500, 500, (1,), np.float32)

    def start(self):
        self.stock = self.np_random.uniform(-1, 1)
        return one(self.stock)

    def advance(self, action):
        self.stock = np.clip(self.stock + action[0] / 1000, -1, 1)
        return one(self.stock), -abs(action[0]) - 1e-4, False, self.t == 30, {}


class Kiln(Toy):
    """Fuel costs, and only a hot kiln earns."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,), np.float32)

    def __init__(self, low):
        self.action_space = spaces.Box(low, 5000, (1,), np.float32)

    def start(self):
        self.heat = 0.0
        return one()

    def advance(self, action):
        self.heat += 0.2 * (action[0] - self.heat) + self.np_random.normal()
        return one(self.heat), 8 * (self.heat > 2000) - 0.1 - 1e-3 * abs(action[0]), False, self.t == 100, {}


class ThreeActions(Regulator):
    """The second has a thousandth of the first's effect, and the third has none."""

    def __init__(self):
        super().__init__()
        self.action_space = spaces.Box(np.float32([-1e4, -1e4, 0]), np.float32([1e4, 1e4, 5]))

    def step(self, action):
        return super().step([action[0] + action[1] / 1000])


class Overflows(Regulator):
    def step(self, action):
        if abs(action[0]) > 100:
            raise OverflowError("the solver failed")
        return super().step(action)


@pytest.mark.slow
@pytest.mark.parametrize(("algorithm", "steps"), [("ppo", 40_000), ("a2c", 60_000), ("es", 100_000), ("sac", 6000)])
def test_a_regulator_learns_with_bounds_of_ten_thousand_and_a_penalty_of_a_million(algorithm, steps):
    policy = train(partial(WIDE, penalty=1e6), algorithm, steps=steps).policy
    ours, rule = upslope.evaluate(policy, WIDE, 100), upslope.evaluate(proportional, Regulator, 100)
    assert ours.mean_return > 1.5 * rule.mean_return


def test_orders_are_centred_near_the_demand():
    ((centre, half),) = ranges(Shop)
    assert 5 < centre < 40
    assert 10 < half < 200


@pytest.mark.parametrize("env", [Trader, partial(Regulator, bound=10), partial(Kiln, 0), partial(Kiln, -5000)])
def test_bounds_that_are_of_use_are_kept(env):
    (low,), (high,) = env().action_space.low, env().action_space.high
    assert ranges(env).tolist() == [[(low + high) / 2, (high - low) / 2]]


def test_each_action_gets_its_own_range():
    first, second, third = ranges(ThreeActions)[:, 1]
    assert 0.1 < first < 10
    assert second > 50 * first
    assert third == 2.5


def test_a_simulator_may_fail_under_large_actions():
    assert 0.1 < ranges(partial(Overflows, bound=1e4))[0, 1] < 10


def test_the_range_is_told_saved_and_inherited(tmp_path, caplog):
    with caplog.at_level(logging.INFO, "upslope"):
        whole = train(WIDE, steps=3000, schedule_steps=50_000)
    assert "actions  narrowed to -" in caplog.text
    assert "(of -10,000.0 to 10,000.0)" in caplog.text
    train(WIDE, steps=3000, schedule_steps=50_000, out=tmp_path, on_iteration=lambda run: True)
    resumed = upslope.resume(tmp_path, env=WIDE, progress=False).policy
    np.testing.assert_array_equal(resumed.weights, whole.policy.weights)
    refined = train(WIDE, steps=1, init=tmp_path, learning_rate=0).policy
    for policy in (resumed, upslope.load(tmp_path), refined):
        np.testing.assert_allclose(policy.predict(one(1)), whole.policy.predict(one(1)), rtol=0.2)


def test_a_given_deviation_is_still_a_share_of_the_whole_range():
    assert ranges(WIDE, log_std_init=-9).tolist() == [[0, 1e4]]


@pytest.mark.slow
def test_sac_says_when_it_reaches_the_edge():
    class Surge(Regulator):
        """Late in each episode, further than the search looks, the larger the action the better."""

        def step(self, action):
            if self.t < 25:
                return super().step(action)
            self.t += 1
            return one(9), float(action[0]), False, self.t == 50, {}

    run = train(partial(Surge, bound=1e4), "sac", steps=4000, eval_episodes=3)
    assert any("--no-narrow-actions" in text for text in run.diagnosis)
