"""The number that is printed for a policy comes from episodes that did not choose it."""

import contextlib
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from plants import Flat, Guess, Luck
from toys import Endless, Toy, bits, one

import upslope
from upslope import UsageError
from upslope.engines import choice
from upslope.evaluation import periodic, scoring
from upslope.search.trial import Job, run_trial
from upslope.training.launch import resolve_run
from upslope.training.request import read_request


def train(env, algorithm="ppo", **options):
    return upslope.train(env, algorithm, progress=False, **options)


@pytest.mark.slow
def test_the_best_return_is_unbiased():
    runs = [train(Luck, steps=1500, n_steps=8, n_epochs=1, eval_episodes=10, seed=seed) for seed in range(12)]
    assert abs(np.mean([run.best_return for run in runs])) < 3 / 120**0.5  # the best of its scores is about 0.6
    for run in runs[:3]:
        assert upslope.evaluate(run.best_policy, Luck, 10, seed=runs.index(run)).mean_return == run.best_return


@pytest.mark.slow
def test_a_target_is_not_reached_by_luck():
    options = {"steps": 1500, "n_steps": 8, "n_epochs": 1, "eval_episodes": 10, "target_return": 0.3}
    runs = [train(Luck, seed=seed, **options) for seed in range(12)]
    assert sum(run.stop_reason == "target_return" for run in runs) <= 1
    assert abs(np.mean([run.mean_return for run in runs])) < 3 / 120**0.5
    assert train(Guess, steps=20_000, target_return=4.5).stop_reason == "target_return"


@pytest.mark.slow
def test_episodes_are_as_many_as_are_cheap():
    short, long = (train(partial(Flat, length=length), steps=4000) for length in (5, 500))
    assert (len(short.evaluation.returns), len(long.evaluation.returns)) == (400, 10)
    assert len(train(Flat, steps=4000, eval_episodes=7).evaluation.returns) == 7


def wreck(run):
    """Late in the run, turn the policy into its opposite, and keep it so."""
    if run.steps > 2500 and run.policy.predict(one(1)) == 1:
        for part in ("weight", "bias"):
            run.policy._core.tensors()[f"actor.2.{part}"][:] *= -1


FALLS = {"steps": 3000, "learning_rate": "piecewise:0=0.003,2400=0", "eval_every": 500, "on_iteration": wreck}


@pytest.mark.slow
def test_a_run_that_fell_gives_its_best_policy_everywhere(cli):
    run = train("plants:Guess", out="a", **FALLS)
    assert (run.mean_return, run.best_return, upslope.evaluate(run.last_policy, Guess).mean_return) == (5, 5, 0)
    assert "fell clearly below the best (0 against 5)" in run.diagnosis[0]
    assert upslope.evaluate(run.policy, Guess).mean_return == cli("eval", "a", "--json").json["mean_return"] == 5
    assert upslope.load("a").origin.steps == run.policy.origin.steps < run.steps
    assert [path.name for path in Path("a").glob("policy-*")] == [f"policy-{run.steps}.safetensors"]
    assert np.array_equal(upslope.load(f"a/policy-{run.steps}.safetensors").weights, run.last_policy.weights)

    for command in (["eval", "a"], ["export", "a/policy.safetensors", "p.c"]):
        assert f"best policy, from step {run.policy.origin.steps:,}. The last, at step 3," in cli(*command).err

    Path("a/policy.safetensors").unlink()
    assert bits(upslope.resume("a", progress=False)) == bits(run)
    assert np.array_equal(upslope.load("a").weights, run.policy.weights)
    longer = upslope.resume("a", steps=3500, progress=False)
    assert np.allclose(longer.last_policy.predict(one(1)), run.last_policy.predict(one(1)))  # it went on from the last
    assert longer.mean_return == 5


@pytest.mark.slow
def test_a_run_that_wrecks_its_start_gives_that_back():
    start = train(Guess, steps=1500).policy
    run = train(partial(Guess, sense=-1), init=start, eval_env=Guess, learning_rate=0.01, steps=3000, eval_every=10**6)
    assert upslope.evaluate(run.last_policy, Guess).mean_return < 4
    assert np.array_equal(run.policy.weights, start.weights)
    assert "the one that it started from" in run.diagnosis[0]


@pytest.mark.slow
def test_a_run_that_did_not_fall_gives_its_last_policy():
    run = train(Guess, steps=3000)
    assert run.policy is run.last_policy
    assert (run.mean_return, run.best_return, run.diagnosis) == (5, 5, [])


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["ppo", "es"])
def test_a_long_episode_is_played_to_its_end(algorithm):
    year = partial(Flat, length=17_520)
    run = train(year, algorithm, steps=64, eval_episodes=1, **{"population": 2} if algorithm == "es" else {})
    assert run.mean_return == upslope.evaluate("random", year, episodes=1).mean_return == 17_520


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(scoring, "MOST_STEPS", 300)
    monkeypatch.setattr(periodic, "MOST_STEPS", 300)
    monkeypatch.setattr(choice.player, "__defaults__", (*choice.player.__defaults__[:-1], 300))


@pytest.mark.slow
def test_an_episode_that_never_ends_has_no_number(impatient):
    run = train(Endless, steps=500)
    assert (run.mean_return, run.best_return) == (None, None)
    assert "--max-episode-steps" in run.diagnosis[0]
    for controller in (run.policy, "random"):
        with pytest.raises(UsageError, match="still going after 300 steps"):
            upslope.evaluate(controller, Endless)
    with pytest.raises(UsageError, match="--max-episode-steps"):
        train(Endless, "es")
    assert train(Endless, "es", steps=100, max_episode_steps=40).mean_return == 40


def test_a_greedy_policy_that_is_stuck_at_first_does_not_stop_the_run():
    class Door(Toy):
        def advance(self, action):
            return one(), -1.0, action == 1, False, {}

    assert train(Door, "a2c", steps=2000, eval_every=100).mean_return == -1


class Series(Luck):
    """Every policy is worth 0, as in `Luck`. With `fixed`, every episode is the same one."""

    def __init__(self, fixed=False):
        self.fixed = fixed

    def advance(self, action):
        self.np_random = np.random.default_rng(0) if self.fixed else self.np_random
        return super().advance(action)


@pytest.mark.slow
def test_one_held_out_series_does_not_both_choose_and_score():
    options = {"steps": 1500, "n_steps": 8, "n_epochs": 1, "eval_episodes": 10, "eval_env_kwargs": {"fixed": True}}
    runs = [train(Series, seed=seed, **options) for seed in range(12)]
    assert abs(np.mean([run.mean_return for run in runs])) < 3 / 12**0.5  # the best of its scores is about 1.7
    for run in runs:
        assert run.best_return in (None, run.mean_return)
        assert (run.policy is not run.last_policy) == ("replays one episode" in " ".join(run.diagnosis))
    assert "replays one episode" in " ".join(train(Series, target_return=0, **options).diagnosis)


@pytest.mark.slow
def test_a_policy_keeps_its_whole_origin_in_memory():
    options = {"steps": 600, "eval_every": 200, "eval_episodes": 2, "env_kwargs": {"db_url": "secret"}}
    train("plants:Flat", out="a", **options)
    for run in (upslope.resume("a", progress=False), *train("plants:Flat", seeds=1, **options)):
        assert run.policy.origin.env_kwargs == run.best_policy.origin.env_kwargs == {"db_url": "secret"}


def test_a_trial_whose_episodes_never_end_fails_alone(impatient):
    config = resolve_run(read_request(Endless, "ppo", {"steps": 64}), None, contextlib.ExitStack())[0]
    assert "did not end" in run_trial(Job(config, [0], False, False, preset=True)).failure
