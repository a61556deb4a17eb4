"""A run names what a user would otherwise ship unawares, and nothing else."""

from functools import partial

import numpy as np
import pytest
from gymnasium import spaces
from plants import Guess
from toys import Toy, one

import upslope


def said(env, algorithm="ppo", **options):
    return " ".join(upslope.train(env, algorithm, progress=False, **{"steps": 3000} | options).diagnosis)


class Fee(Guess):
    """Action 1 always costs, whatever is shown."""

    def advance(self, action):
        return self.start(), -float(action), False, self.t >= 5, {}


class Idle(Toy):
    """Shows noise, and pays best for doing nothing."""

    action_space = spaces.Box(-1, 1, (1,), np.float32)

    def start(self):
        return one(self.np_random.uniform(-1, 1))

    def advance(self, action):
        return self.start(), -abs(float(action[0])), False, self.t >= 10, {}


class Motor(Toy):
    """Every step costs. Action 1 heats it, and it trips at 4 degrees, which costs a little more."""

    observation_space = spaces.Box(0, 9, (1,), np.float32)

    def __init__(self, last_reward=-3.0):
        self.last_reward = last_reward

    def start(self):
        self.heat = 0
        return one()

    def advance(self, action):
        self.heat += int(action)
        return one(self.heat), self.last_reward if self.heat > 3 else -1.0, self.heat > 3, self.t >= 50, {}


@pytest.mark.slow
def test_a_constant_action_is_named_and_export_is_not_suggested(cli):
    result = cli("train", "ppo", f"{__file__}:Fee", "--steps", 3000, "--json")
    assert "always takes the same action, 0," in result.json["diagnosis"][0]
    assert "always takes the same action" in result.err
    assert "upslope export" not in result.err
    assert "upslope export" in cli("train", "ppo", "plants:Guess", "--steps", 3000).err


def test_a_policy_no_better_than_a_constant_is_named():
    assert "no better than always taking the action [0.]" in said(Idle, "es", steps=200)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_a_small_lead_in_a_noisy_game_is_not_called_none(seed):
    """Always sticking returns about -0.18 in blackjack, and the best play about -0.04."""
    run = upslope.train("Blackjack-v1", "ppo", steps=120_000, seed=seed, progress=False)
    assert run.mean_return > -0.12
    assert "no better than" not in " ".join(run.diagnosis)


@pytest.mark.slow
def test_ending_episodes_on_purpose_is_told_from_reaching_a_goal():
    assert "ends its episodes on purpose, after 4 steps" in said(Motor)
    for last_reward in (-1.0, 0.0):
        assert "on purpose" not in said(partial(Motor, last_reward))


@pytest.mark.slow
def test_overfitting_is_not_called_being_stuck():
    text = said(Guess, eval_env_kwargs={"sense": -1}, eval_every=10**6)
    assert "It returns 5 where it trained, but 0 in the evaluation environment" in text
    assert "overfitting" in text
    assert "stuck" not in text


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "steps"),
    [("CartPole-v1", 50_000), ("Pendulum-v1", 100_000), ("Acrobot-v1", 200_000), ("MountainCar-v0", 500_000)],
)
def test_a_policy_that_learned_gets_none(env, steps):
    assert said(env, steps=steps) == ""


@pytest.mark.parametrize("each_step", [0.0, -1.0])
def test_a_cost_that_is_due_at_a_fixed_end_is_not_quitting(each_step):
    class WriteOff(Guess):
        def advance(self, action):
            return self.start(), -30.0 if self.t == 30 else each_step, self.t == 30, False, {}

    assert "on purpose" not in said(WriteOff, max_episode_steps=1000, steps=1000)
