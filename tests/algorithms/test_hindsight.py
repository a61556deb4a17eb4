"""Hindsight experience replay."""

from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from toys import train
from traps import Bits, Regulator

import upslope
from upslope.algorithms.dqn import DQNAlgorithm


class Counter(Bits):
    """Achieves 100 * episode + step, and never its goal of -1."""

    def __init__(self):
        number = spaces.Box(-np.inf, np.inf, (1,), np.float32)
        self.observation_space = spaces.Dict(achieved_goal=number, desired_goal=number)
        self.action_space, self.goal = spaces.Discrete(2), np.array([-1], np.float32)

    def reset(self, *, seed=None, options=None):
        self.bits = np.array([100 * (seed % 10_000)], np.float32)
        return self.observe(), {}

    def step(self, action):
        self.bits = self.bits + 1
        return self.observe(), -1.0, False, self.bits[0] % 100 == 8, {}


class OneAtATime(Bits):
    def compute_reward(self, achieved_goal, desired_goal, info):
        return -float((achieved_goal != desired_goal).any())


class NeedsInfo(Bits):
    def compute_reward(self, achieved_goal, desired_goal, info):
        return info["distance"]


def test_goals_come_from_later_in_the_episode_and_rewards_follow(monkeypatch):
    batches, update = [], DQNAlgorithm.update

    def watched(self, *args):
        batches.append([column[1:80].copy() for column in self.batch])
        return update(self, *args)

    monkeypatch.setattr(DQNAlgorithm, "update", watched)
    train(Counter, upslope.DQN(her=True, batch_size=100, gamma=0.5, n_steps=3, normalize_reward=False), steps=400)
    obs, _, returns, discounts, next_obs, _ = map(np.concatenate, zip(*batches, strict=True))
    (here, goal), (there, same_goal) = obs.T, next_obs.T
    assert (there == here + 1).all()
    assert (goal == same_goal).all()
    assert (discounts == 0.5).all()
    assert (goal // 100 == here // 100).all()
    assert set(goal - here) == set(range(1, 9))
    np.testing.assert_array_equal(returns, np.where(goal == there, 0, -1))


@pytest.mark.slow
def test_it_flips_bits_to_a_goal_that_random_play_never_meets():
    run = train(Bits, "dqn", steps=30_000)
    assert run.settings.her
    assert upslope.evaluate(run.policy, Bits, 100).success_rate > 0.8


def test_compute_reward_need_not_take_batches():
    first, second = (train(partial(kind, 3), "dqn", steps=600).policy.weights for kind in (Bits, OneAtATime))
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (
            lambda: gymnasium.wrappers.TransformReward(Bits(), lambda reward: 2 * reward),
            "gave -1 for a step that was paid -2",
        ),
        (NeedsInfo, "raised KeyError"),
    ],
)
def test_it_stops_if_compute_reward_does_not_give_the_rewards(make, cause, caplog):
    assert train(make, "dqn", steps=600).stop_reason == "steps"
    assert caplog.text.count("Hindsight replay is off") == 1
    assert cause in caplog.text


def test_a_resumed_run_is_the_same(tmp_path):
    whole = train(partial(Bits, 4), "dqn", steps=900)
    train(partial(Bits, 4), "dqn", steps=900, out=tmp_path, on_iteration=lambda run: run.steps > 400)
    resumed = upslope.resume(tmp_path, env=partial(Bits, 4), progress=False)
    np.testing.assert_array_equal(resumed.policy.weights, whole.policy.weights)


def test_it_is_refused_where_it_cannot_work():
    with pytest.raises(upslope.UsageError, match=r"her would do nothing: it needs .*compute_reward"):
        train(Regulator, "sac", steps=1, her=True)
    with pytest.raises(upslope.UsageError, match=r"her would do nothing: .*frame_stack"):
        train(Bits, "dqn", steps=1, her=True, frame_stack=2)
    assert not train(Bits, "dqn", steps=1, observe_action=True).settings.her
