"""`stress` finds planted failures, and its numbers are those of wrappers written by hand."""

import collections
import shlex
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from rigs import Cart, Derived, calm, sharp
from toys import Gates, train

import upslope
from upslope import UsageError


class Late(gymnasium.Wrapper):
    def __init__(self, env, steps):
        super().__init__(env)
        self.steps = steps

    def reset(self, **options):
        self.waiting = collections.deque([np.zeros(1, np.float32)] * self.steps)
        return self.env.reset(**options)

    def step(self, action):
        self.waiting.append(action)
        return self.env.step(self.waiting.popleft())


class Noisy(gymnasium.ObservationWrapper):
    def __init__(self, env, sigma):
        super().__init__(env)
        self.sigma, self.rng = sigma, np.random.default_rng(0)

    def observation(self, obs):
        return (obs + self.rng.normal(0, self.sigma)).astype(np.float32)


def rows(test, name, controller="sharp"):
    return {row["value"]: row for row in test.rows if (row["name"], row["controller"]) == (name, controller)}


def test_it_finds_a_gain_too_high_for_a_delay():
    test = upslope.stress(sharp, Cart, 20, delay=(0, 3), against=calm)
    for steps, row in rows(test, "delay").items():
        expected = upslope.evaluate(sharp, Late(Cart(), steps), 20)
        assert (row["mean_return"], row["interval"]) == (expected.mean_return, expected.interval)
    assert list(rows(test, "delay", "calm")) == [0, 1, 2, 3]
    assert test.verdicts[0] == "sharp falls behind calm at delay 3."
    assert test.train_with == {"delay": (0, 3)}


def test_it_finds_a_gain_too_high_for_a_light_load():
    test = upslope.stress(sharp, Derived, 100, vary={"load": (-0.88, 1)}, against=calm)
    assert len(rows(test, "load")) == 8
    for load, row in rows(test, "load").items():
        assert row["mean_return"] == upslope.evaluate(sharp, Derived(load), 100).mean_return
    assert test.verdicts[0] == "sharp falls behind calm at load -0.88."
    assert test.train_with["vary"]["load"][0] == -0.88


class Differencing:
    """It takes the speed from two positions, which magnifies their noise."""

    def reset(self):
        self.last = None

    def predict(self, obs):
        speed, self.last = 0 if self.last is None else (obs[0] - self.last) / 0.05, obs[0]
        return [np.clip(-2 * obs[0] - 0.8 * speed, -1, 1)]


def test_it_finds_a_derivative_of_noise():
    test = upslope.stress(Differencing(), Cart, 150, sensor_noise=0.2, against=calm)
    found = rows(test, "sensor_noise", "Differencing")
    assert list(found) == [0, 0.05, 0.1, 0.2]
    for sigma, row in found.items():
        expected = upslope.evaluate(Differencing(), Noisy(Cart(), [sigma] * 2), 150)
        assert row["mean_return"] == pytest.approx(expected.mean_return, abs=np.ptp(expected.interval))
        assert row["action_travel"] == pytest.approx(expected.action_travel, rel=0.05)
    assert test.verdicts[0].startswith("Differencing falls behind calm at sensor_noise 0.")
    assert test.train_with == {"sensor_noise": (0.2,)}


def test_by_default_it_tries_two_delays_and_noise_by_each_features_spread():
    seen = []
    upslope.evaluate(lambda obs: seen.append(obs) or sharp(obs), Cart, 10)
    test = upslope.stress(sharp, Cart, 10)
    assert list(rows(test, "delay")) == [0, 1, 2]
    expected = upslope.evaluate(sharp, Cart, 10, sensor_noise=0.1 * np.std(seen, 0)).mean_return
    assert rows(test, "sensor_noise")[0.1]["mean_return"] == pytest.approx(expected, rel=1e-3)


def test_it_goes_beyond_what_a_policy_trained_on_and_follows_its_requirements():
    options = {"vary": {"mass": (1.5, 2.5)}, "delay": 1, "require": "max(speed) <= 9", "out": "a"}
    train("rigs:Cart", steps=300, **options)
    test = upslope.stress("a", episodes=3)
    assert list(rows(test, "mass", "a")) == [1, 1.5, 2, 2.5, 3]
    assert list(rows(test, "delay", "a")) == [0, 1, 2, 3]
    nominal = upslope.evaluate("a", episodes=3, vary=(), delay=0, require=options["require"])
    assert rows(test, "mass", "a")[1]["requirements"] == [nominal.requirements[0]._asdict()]


def test_a_case_in_which_the_simulator_fails_is_a_finding():
    test = upslope.stress(sharp, Cart, 2, vary={"mass": (0, 2)})
    assert "ZeroDivisionError" in rows(test, "mass")[0]["failure"]
    assert test.verdicts[0] == "sharp cannot finish its episodes at mass 0."


def test_a_loss_is_told_though_the_rule_shares_it_or_the_episodes_are_few():
    shared = upslope.stress(calm, Cart, 30, vary={"mass": 30}, against={"same": calm})
    assert shared.verdicts[0] == "calm loses over a tenth of its return, and is not alone in that, at mass 30."
    assert "too few episodes to tell" in upslope.stress(calm, Cart, 2, vary={"mass": 30}).verdicts[0]


def test_a_policy_keeps_its_ranges_and_requirements_in_an_environment_that_is_passed():
    policy = train(Cart, steps=300, vary={"mass": (2, 3)}, require="max(speed) <= 9", eval_episodes=2).policy
    test = upslope.stress(policy, Cart, 2)
    assert {row["name"] for row in test.rows} == {"delay", "sensor_noise", "mass"}
    assert all(len(row["requirements"]) == 1 for row in test.rows)


@pytest.mark.slow
@pytest.mark.parametrize("order", [1, -1])
def test_the_command_that_it_gives_runs(cli, order):
    upslope.imitate(sharp, "rigs:Cart", steps=3000, updates=500, out="student", progress=False)
    train("rigs:Cart", steps=300, init="student", env_schedule="mass=1.1", skip_check="vary", out="a")
    first, second = ["a", "rigs:sharp"][::order]
    words = shlex.split(cli("stress", first, "--against", second, "--delay", 4, "--json").json["command"])
    assert cli(*words[1:], "--steps", 300, "--out", "b").code == 0
    origin = upslope.load("b").origin
    assert (list(origin.delay), list(origin.env_schedule)) == ([0, 4], ["mass=1.1"])


def test_the_command_prints_a_table_draws_a_page_and_says_how_to_train(cli):
    flags = "--env", "rigs:Cart", "--delay", "0:3", "--require", "max(speed) <= 2 in 50%", "--episodes", 20
    said = cli("stress", "rigs:sharp", "--against", "rigs:calm", *flags)
    assert said.code == 0
    assert "rigs:sharp falls behind rigs:calm at delay 3" in said.out
    page = Path("stress.html").read_text()
    assert (page.count("<svg"), page.count("<circle"), page.count('class="limit"')) == (3, 24, 1)
    assert "max(speed) &lt;= 2" in page
    assert "<script" not in page
    words = shlex.split(said.out.splitlines()[-1])
    assert words[:5] == ["upslope", "solve", "rigs:Cart", "--delay", "0:3"]
    Path("mine.html").write_text("notes")
    assert cli("stress", "rigs:sharp", *flags, "--out", "mine.html").code == 2
    assert len(cli("stress", "rigs:sharp", *flags, "--json").json["rows"]) == 4


def test_what_does_not_apply_is_left_out_or_refused():
    assert {row["name"] for row in upslope.stress("random", "FrozenLake-v1", 2).rows} == {"delay"}
    with pytest.raises(UsageError, match="action masks"):
        upslope.stress("random", Gates, 2, delay=1)
    with pytest.raises(UsageError, match="identical episodes"):
        upslope.stress(calm, lambda: Derived(), 2, vary="load=0:1")


@pytest.mark.slow
def test_solve_trains_under_disturbances_and_ends_with_a_line_on_stress(cli, monkeypatch):
    monkeypatch.setattr("upslope.solver.race._MOST_OFF_POLICY", 2500)  # SAC is slow
    flags = "--steps", 400_000, "--against", "rigs:calm", "--vary", "mass=1:2", "--rate-limit", 0.5, "--workers", 1
    said = cli("solve", "rigs:Cart", *flags, "--out", "a", "--json")
    assert said.json["stress"].startswith("Stress test, on ")
    assert said.json["steps"] <= 400_000
    assert "Stress test, on " in said.err
    policy = upslope.load("a")
    assert (policy.rate_limit, list(policy.origin.vary)) == (0.5, ["mass=1:2"])
    assert cli("solve", "rigs:Cart", *flags, "--out", "a", "--json").json["stress"] == said.json["stress"]
    assert cli("solve", "rigs:Cart", *flags, "--delay", 1, "--out", "a").code == 2
