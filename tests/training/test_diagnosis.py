"""A run that did not learn, or lost what it had, says so."""

import logging
from functools import partial

import pytest
from toys import Constant, Gates, Sign, Toy, one, train

from upslope import A2C


class Lottery(Toy):
    def advance(self, action):
        return one(), self.np_random.normal(), True, False, {}


class Turning(Sign):
    """Pays for the right answer, until the tide turns."""

    tide = 1

    def advance(self, action):
        obs, reward, *rest = super().advance(action)
        return obs, reward * self.tide, *rest


@pytest.fixture
def said(caplog):
    caplog.set_level(logging.INFO, "upslope")

    def run(*args, **options):
        caplog.clear()
        train(*args, **options)
        return " ".join(caplog.text.split())

    return run


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["a2c", "ppo", "es"])
@pytest.mark.parametrize("episodes", [0, 10])
def test_learning_gets_no_advice(said, algorithm, episodes):
    text = said(Gates, algorithm, steps=20_000, eval_episodes=episodes)
    assert "Finished" in text
    assert "It ended" not in text


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "algorithm", "steps", "remedy"),
    [
        (Constant, "ppo", 2000, "nothing to climb"),
        (Lottery, "ppo", 2000, "raise --steps"),
        (Lottery, "ppo", 20_000, "the observation holds"),
        (Lottery, A2C(), 4000, "no settings of your own"),
        (Sign, A2C(learning_rate=0), 4000, "rate is zero"),
    ],
)
def test_no_gain_is_told_with_a_remedy(said, env, algorithm, steps, remedy):
    text = said(env, algorithm, steps=steps)
    assert "no better than it began" in text
    assert remedy in text


def test_a_run_that_ends_before_it_learns_says_so(said):
    assert "learning starts after 40,000 steps" in said("MountainCar-v0", "dqn", steps=100)
    assert "learned nothing" not in said("MountainCar-v0", "dqn", steps=100, learning_starts=50, hidden=4)


@pytest.mark.slow
def test_a_fall_in_training_is_told_unless_evaluation_shows_that_the_policy_held(said, monkeypatch):
    def turn(run):
        monkeypatch.setattr(Turning, "tide", 1 if run.steps < 3000 else 0.1)

    text = said(partial(Turning), A2C(), steps=4000, on_iteration=turn)
    assert "ended at 0.0" in text or "ended at 0.1" in text
    assert "well below its best" in text
    assert "--learning-rate linear:0.0002" in text
    monkeypatch.setattr(Turning, "tide", 1)
    assert "below" not in said(partial(Turning), A2C(), steps=4000, on_iteration=turn, eval_episodes=20, eval_every=500)
