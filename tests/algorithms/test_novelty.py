"""The exploration bonus, and when it is paid."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from toys import train
from traps import Lock

import upslope
from upslope.algorithms.advantage_floor import AdvantageFloor
from upslope.algorithms.novelty import Novelty
from upslope.interfaces import TERMINATED, TRUNCATED


def episodes(rewards, count=10, outcome=TRUNCATED):
    """`count` side by side, in which the observation is the step."""
    rewards = np.tile(np.array(rewards, float)[:, None], count)
    outcomes = np.zeros(rewards.shape, np.int8)
    outcomes[-1] = outcome
    return SimpleNamespace(rewards=rewards, outcomes=outcomes, obs=np.indices(rewards.shape, "f")[0, :, :, None] % 2)


def after(*rollouts, step=0):
    novelty = Novelty(1_000_000)
    for rollout in rollouts:
        novelty.see(rollout, step)
    return novelty


def test_the_bonus_falls_with_the_root_of_the_visits():
    bonus = np.zeros(2)
    after(episodes([-4] * 50)).add_bonus(np.array([[1], [7]], "f"), bonus)
    gap = 2 - 2 / 250**0.5  # a first visit is worth half of what a step costs
    np.testing.assert_allclose(bonus, [-gap / 2, gap / 2])


@pytest.mark.parametrize(
    "rollouts",
    [
        [episodes([1] * 50)],  # it has something to lose
        [episodes([0] * 499 + [-1])],  # the reward comes at the end
        [episodes([-1] * 50, 40, TERMINATED)],  # it knows the way out
        [episodes([-1, -2] * 25)],
        [episodes([0] * 50), episodes([0] * 49 + [1], 30)],  # the prize is found
    ],
)
def test_there_is_none_where_rewards_lead_the_way(rollouts):
    assert after(*rollouts).unit == 0


def test_there_is_none_late_in_a_run():
    assert after(episodes([0] * 50), step=290_000).unit > 0 == after(episodes([0] * 50), step=300_000).unit


def test_a_quiet_rollout_is_not_scaled_up():
    floor, rows = AdvantageFloor(), np.arange(2)
    loud, quiet = np.array([13, 7], "f"), np.array([3e-3, -3e-3], "f")
    floor.standardize(loud, rows, 1.0, 0)
    floor.standardize(quiet, rows, 1.0, 2)
    np.testing.assert_allclose(
        [loud, 1000 * quiet], [[1, -1], [2**0.5, -(2**0.5)]], rtol=1e-3
    )  # the variances average 4.5


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algorithm", "steps", "cost"), [("ppo", 60_000, 0), ("ppo", 100_000, 1e-3), ("dqn", 20_000, 0)]
)
def test_it_opens_a_lock_that_random_play_opens_once_in_five_million_steps(algorithm, steps, cost):
    """With the default evaluation, which keeps the best policy. The last may have one wrong digit, and so earn 0."""
    run = upslope.train(partial(Lock, cost=cost), algorithm, steps=steps, progress=False)
    assert run.evaluation.mean_return == pytest.approx(1 - 17 * cost)


@pytest.mark.slow
def test_a_search_that_overrides_the_costs_and_finds_nothing_is_undone(tmp_path):
    make = partial(Lock, cost=1, prize=-1)
    run = train(make, steps=40_000)
    searching = [row["steps"] for row in run.history if "novelty_bonus" in row]
    returns = {row["steps"]: row["episode_return"] for row in run.history}
    assert returns[searching[-1]] < -5
    assert min(x for steps, x in returns.items() if steps > searching[-1] + 2000) > -1

    stopped = train(make, steps=40_000, out=tmp_path, on_iteration=lambda run: run.steps >= searching[-5])
    assert upslope.evaluate(stopped.policy, make, 1).mean_return == 0
    assert upslope.evaluate(upslope.load(tmp_path), make, 1).mean_return == 0
    np.testing.assert_array_equal(upslope.resume(tmp_path, env=make, progress=False).policy.weights, run.policy.weights)
