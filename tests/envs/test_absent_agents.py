"""Games that pay an agent who did not act, and games whose rewards cancel."""

from functools import partial

import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo import ParallelEnv
from toys import Constant, bits, small, train, untimed

import upslope
from upslope import A2C
from upslope.envs.multi_agent.zero_sum import rewards_cancel
from upslope.envs.task import Task
from upslope.settings.options import EnvOptions


class Game(ParallelEnv):
    """Each agent sees who it is."""

    possible_agents, metadata = ["a", "b"], {}

    def observation_space(self, agent):
        return spaces.Discrete(2)

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.t, self.agents = 0, ["a", "b"]
        return {"a": 0, "b": 1}, {}

    def step(self, actions):
        self.t += 1
        self.agents, rewards, ended = self.advance(actions)
        return {"a": 0, "b": 1}, rewards, dict.fromkeys(ended, True), {}, {}


class Errands(Game):
    """b earns 1 now, or is away for a round and earns 5 as it comes back. Five errands pay 25."""

    def advance(self, actions):
        agents = [] if self.t == 10 else ["a"] if actions.get("b") == 1 else ["a", "b"]
        return agents, {"a": 0, "b": 1 - actions["b"] if "b" in actions else 5}, () if agents else "ab"


class Pension(Game):
    """b finishes at once. It takes 1 then, or 3 when the game ends, eleven rounds on."""

    def advance(self, actions):
        self.saved = actions.get("b", getattr(self, "saved", 0))
        rewards = {"b": 1 - self.saved} if self.t == 1 else {"b": 3 * self.saved} if self.t == 12 else {}
        return ["a"] * (self.t < 12), rewards, "b" if self.t == 1 else "a" if self.t == 12 else ()


@pytest.mark.parametrize(("game", "expected"), [(Errands, 25 / 2), (Pension, 3 / 2)])
def test_evaluation_counts_it(game, expected):
    assert upslope.evaluate(lambda obs: 1, game, 2).returns == [expected] * 2


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["ppo", "es"])
@pytest.mark.parametrize(("game", "best"), [(Errands, 25 / 2), (Pension, 3 / 2)])
def test_a_policy_learns_to_wait_for_it(game, best, algorithm):
    assert train(game, algorithm, steps=12_000, eval_episodes=1).mean_return == best


@pytest.mark.slow
@pytest.mark.parametrize("n_steps", [1, 2, 5])
@pytest.mark.parametrize(("game", "value", "mean"), [(Errands, 25, 12.5), (Pension, 3, 1.5)])
def test_it_reaches_the_step_that_earned_it_in_an_earlier_rollout(game, value, mean, n_steps):
    class Forced(game):
        """b must wait, and sees how many rounds have gone."""

        def observation_space(self, agent):
            return spaces.Discrete(14)

        def reset(self, **options):
            return super().reset(**options)[0], {"b": {"action_mask": [0, 1]}}

        def step(self, actions):
            return {"a": 0, "b": 1 + self.t + 1}, *super().step(actions)[1:4], {"b": {"action_mask": [0, 1]}}

    settings = A2C(n_envs=2, n_steps=n_steps, gamma=1, learning_rate="linear:0.01", optimizer="adam", hidden=())
    run = train(Forced, settings, steps=6000 * n_steps)
    assert run.policy.value(1) == pytest.approx(value, rel=0.03)
    assert run.metrics["episode_return"] == pytest.approx(mean, rel=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("game", [Errands, Pension])
def test_workers_and_a_pause_change_nothing(game):
    small(game, "a2c", out="a", workers=2, on_iteration=lambda run: run.steps >= 1500)
    resumed, whole = upslope.resume("a", env=game, progress=False), small(game, "a2c")
    assert bits(resumed) == bits(whole)
    assert untimed(resumed.history) == untimed(whole.history)


class Paying(Game):
    def __init__(self, pay):
        self.pay = pay

    def advance(self, actions):
        over = self.t == 3
        return [] if over else ["a", "b"], dict(zip("ab", self.pay(*actions.values()), strict=True)), "ab" * over


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        (partial(Paying, lambda a, b: (a - b, b - a)), True),
        (partial(Paying, lambda a, b: (np.float32(0.1 * a), np.float32(1 - 0.1 * a))), True),
        (partial(Paying, lambda a, b: (a + b, a + b)), False),
        (partial(Paying, lambda a, b: (a, b)), False),
        (partial(Paying, lambda a, b: (0, 0)), False),
        (Constant, False),
    ],
)
def test_rewards_that_cancel(env, expected):
    assert rewards_cancel(Task(env, EnvOptions())) == expected


def test_a_zero_sum_game_is_not_said_to_have_learned_nothing():
    run = train(partial(Paying, lambda a, b: (a - b, b - a)), "ppo", steps=20_000)
    assert [text for text in run.diagnosis if "rewards cancel" in text]
    assert not [text for text in run.diagnosis if "no better" in text]
