import functools
import random
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from toys import Aim, Anything, Gates, Sign, Toy, Walk, one, train

import upslope

NESTED = spaces.Dict(
    go=spaces.Discrete(3, start=-1), turn=spaces.Tuple([spaces.Box(2, 5, (2,)), spaces.MultiBinary(2)])
)


def vector(make, mode=AutoresetMode.NEXT_STEP):
    return lambda: SyncVectorEnv([make] * 3, autoreset_mode=mode)


@pytest.mark.parametrize(
    "env",
    [Walk, Gates, lambda: Anything(NESTED, NESTED), *(vector(Walk, mode) for mode in AutoresetMode), vector(Gates)],
)
def test_a_rule_plays_the_very_episodes_that_a_policy_gets(env):
    policy = train(env, upslope.A2C(), steps=80).policy
    theirs = upslope.evaluate(policy, env, 8, seed=3)
    assert upslope.evaluate(lambda obs, mask: policy.predict(obs, mask), env, 8, seed=3) == theirs
    assert len(set(theirs.returns)) == 8


def test_a_rule_sees_what_the_environment_gave():
    class Precise(Toy):
        observation_space = spaces.Dict(clock=spaces.Box(0, 2e9, (1,), np.float64))

        def reset(self, **options):
            return {"clock": np.array([1.7e9 + 1])}, {"action_mask": np.array([0, 1], np.int8)}

        def step(self, action):
            return self.reset()[0], float(action), True, False, {}

    def rule(obs, mask):
        assert obs["clock"][0] == 1.7e9 + 1
        return Precise.action_space.sample(mask)  # which takes int8 alone

    assert upslope.evaluate(rule, Precise, 5).returns == [1] * 5


@pytest.mark.parametrize("env", [Walk, vector(Walk)])
def test_an_object_is_reset_before_each_episode(env):
    class Counting:
        def reset(self):
            self.steps = 0

        def predict(self, obs):
            assert obs[1] == self.steps
            self.steps += 1
            return 0

    assert len(set(upslope.evaluate(Counting(), env, 10).lengths)) > 1


def test_an_object_that_answers_as_stable_baselines_does():
    class Model:
        def predict(self, observation, state=None, episode_start=None, deterministic=False):
            assert deterministic
            assert (state or 0) == observation[1]
            return np.array(1), observation[1] + 1

    assert upslope.evaluate(Model(), Walk, 5) == upslope.evaluate(lambda obs: 1, Walk, 5)


def test_random_is_uniform_over_what_is_legal_and_repeats():
    assert upslope.evaluate("random", Gates, 20) == upslope.evaluate("random", Gates, 20)  # Gates asserts the mask
    assert upslope.evaluate("random", Sign, 400).mean_return == pytest.approx(0.5, abs=0.08)
    assert upslope.evaluate("random", Aim, 1000).mean_return == pytest.approx(-(25 / 12 + 1.5**2), abs=0.45)
    upslope.evaluate("random", lambda: Anything(NESTED, NESTED), 5)
    upslope.evaluate("random", lambda: Anything(NESTED, spaces.Box(0, np.inf, (2,))), 5)


@pytest.mark.parametrize("action", [None, 2, 0.5, [0, 1], "left", np.nan])
def test_what_is_no_action_is_named(action):
    with pytest.raises(upslope.UsageError, match=r"<lambda> returned .* no action of Discrete\(2\)"):
        upslope.evaluate(lambda obs: action, Sign)


def test_a_rule_is_held_to_the_bounds_as_a_policy_is(caplog):
    assert upslope.evaluate(lambda obs: 9, Aim, 3).returns == [-1] * 3
    assert caplog.text.count("beyond the bounds") == 1


RULES = """
def right(obs):
    return int(obs[0] > 0)

class Left:
    def predict(self, obs):
        return 0

def needy(obs, gain):
    return 0
"""


def test_against_on_the_command_line(cli):
    Path("rules.py").write_text(RULES)
    words = "eval", "rules.py:right", "--env", "toys:Sign", "--against", "rules.py:Left", "rules.py:right"
    result = cli(*words, "--episodes", 400, "--json").json
    left, same = result["against"]
    wrong = left["returns"].count(0)
    assert result["mean_return"] == 1
    assert left["difference"]["mean"] == wrong / 400
    assert (left["difference"]["wins"], left["difference"]["losses"]) == (wrong, 0)
    assert np.diff(left["difference"]["interval"])[0] == pytest.approx(2 * 1.96 * 0.5 / 20, abs=0.01)
    assert (same["name"], same["difference"]["mean"]) == ("rules.py:right (2)", 0)
    text = cli(*words).out
    assert "rules.py:right is ahead of rules.py:Left: paired difference +0." in text
    assert "do not tell rules.py:right from rules.py:right (2)" in text
    assert "info/is_success" in text
    assert "it takes 10 episodes" in cli(*words, "--episodes", 3).out


def test_pairing_takes_out_the_luck_of_the_episode():
    class Lucky(Toy):
        def advance(self, action):
            return one(), 100 * self.np_random.normal() + action * self.np_random.uniform(), True, False, {}

    result = upslope.evaluate(lambda obs: 1, Lucky, against={"idle": lambda obs: 0})
    low, high = result.minus(result.against["idle"]).interval
    assert 0.35 < low < high < 0.65
    assert np.diff(result.interval) > 30


def test_a_rule_takes_its_environment_from_the_policy_that_it_meets(cli):
    train("toys:Constant", upslope.A2C(), steps=1, env_kwargs={"length": 7}, out="a")
    assert cli("eval", "random", "--against", "a", "--json").json["mean_return"] == 7
    Path("a").rename("random")  # a folder of that name was always a run
    assert cli("eval", "random", "--json").json["mean_return"] == 7


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("rules.py", "as in rules.py:rule"),
        ("rules.py:rigth", "Did you mean 'right'"),
        ("rules.py:needy", "'gain'"),
        ("toys:UNIT", "is not a policy, a function"),
        ("nothing.py:rule", "no file nothing.py"),
    ],
)
def test_what_cannot_play(cli, name, said):
    Path("rules.py").write_text(RULES)
    code, _, err = cli("eval", name, "--env", "toys:Sign")
    assert code == 2
    assert said in err
    assert "pass --env" in cli("eval", "random").err


def test_episodes_that_a_seed_does_not_fix_are_not_called_the_same(caplog):
    unseeded = functools.partial(
        gymnasium.wrappers.TransformObservation,
        func=lambda obs: obs * random.SystemRandom().random(),
        observation_space=None,
    )
    upslope.evaluate("random", Sign, 3, against="random")
    assert not caplog.text
    upslope.evaluate("random", Sign, 3, against="random", wrapper=unseeded)
    assert "their episodes are not the same" in caplog.text
