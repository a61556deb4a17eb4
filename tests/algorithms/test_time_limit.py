"""A time limit is bootstrapped through if the observation hides it, and not if it shows it, whatever the flag."""

from functools import partial

import numpy as np
import pytest
from toys import Toy, one, train

import upslope
from benchmarks.problems import TRAPS
from benchmarks.problems.scoring import returns


class Shift(Toy):
    """Pays 1 for each of 20 steps."""

    def __init__(self, clock, terminated):
        self.clock, self.terminated = clock, terminated

    def start(self):
        return one(-1 if self.clock else self.np_random.uniform(-1, 1))

    def advance(self, action):
        obs, over = one(self.t / 10 - 1) if self.clock else self.start(), self.t == 20
        return obs, 1.0, over and self.terminated, over and not self.terminated, {}


@pytest.mark.slow
@pytest.mark.parametrize("terminated", [False, True])
@pytest.mark.parametrize(("algorithm", "steps"), [("ppo", 20_000), ("dqn", 8000)])
def test_values_go_by_what_is_observed(algorithm, steps, terminated):
    options = {"steps": steps, "gamma": 0.9, "horizon": 100}
    hidden = train(partial(Shift, False, terminated), algorithm, **options).policy
    shown = train(partial(Shift, True, terminated), algorithm, **options).policy
    assert hidden.value(one(0)) == pytest.approx(1 / (1 - 0.9), abs=0.7)  # taken for a chance of ending, it is 7
    assert shown.value(one(0.8)) == pytest.approx(1 + 0.9, abs=1)


@pytest.mark.slow
@pytest.mark.parametrize("normalize_obs", [True, False])
def test_parcels_are_packed_nearly_as_well_as_by_best_fit(normalize_obs):
    problem = TRAPS["trucks"]._replace(episodes=100)
    policy = train(problem.env, steps=60_000, normalize_obs=normalize_obs).policy
    best_fit = returns(problem, lambda obs, mask: np.argmax(mask)).mean()
    assert returns(problem, policy.predict).mean() > best_fit - 0.3  # random play is 2 trucks behind


def test_returns_and_lengths_are_still_the_environments_own():
    run = upslope.train(partial(Shift, False, True), "ppo", steps=2000, progress=False)
    assert run.metrics["episode_return"] == run.metrics["episode_length"] == run.evaluation.mean_return == 20


def test_a_hidden_limit_looks_four_times_as_far_as_a_truncation():
    """A delayed reward would be lost, where the task said that all of the episode counts."""
    run = train(partial(Shift, False, True), upslope.A2C(horizon=0.5, n_steps=20), steps=32_000)
    assert run.metrics["gamma"] == pytest.approx(1 - 1 / (4 * 0.5 * 20), abs=1e-3)


def test_the_hour_of_the_day_is_no_clock():
    class TwoDays(Shift):
        def advance(self, action):
            return one(self.t % 10 / 5 - 1), 1.0, False, self.t == 20, {}

    run = train(partial(TwoDays, True, False), upslope.A2C(horizon=1, n_steps=20), steps=3200)
    assert run.metrics["gamma"] == pytest.approx(1 - 1 / 20)


def test_where_an_episode_can_end_sooner_the_termination_stands():
    class MayFail(Shift):
        def advance(self, action):
            return self.start(), 1.0, self.t == 20 or self.np_random.random() < 0.01, False, {}

    run = train(partial(MayFail, False, True), upslope.A2C(horizon=0.5, n_steps=20, center_values=True), steps=16_000)
    assert run.policy.value(one(0)) == pytest.approx(1 / (1 - 0.99 * (1 - 1 / 18.2)), rel=0.15)  # 18.2 steps on average
