import re
from pathlib import Path

import gymnasium
import numpy as np
import pandas
import pytest
from gymnasium import spaces
from limits import Offers, Throttle, steady
from scipy import stats

import upslope
from upslope.errors import RunError, UsageError
from upslope.evaluation import bounds, certificate, requirements


def only(result):
    (one,) = result.requirements
    return one


def test_every_figure_agrees_with_a_recording():
    forms = ["total", "sum(heat)", "mean(heat)", "max(heat)", "min(heat)", "return", "length", "action_travel"]
    wide = gymnasium.wrappers.RescaleAction(Throttle(), np.float32([-2]), np.float32([2]))
    result = upslope.evaluate("random", wide, 7, require=[f"{form} <= 1" for form in forms], record="steps.csv")
    steps = pandas.read_csv("steps.csv").groupby("episode")
    heat, travel = steps["info.heat"], steps["action"].apply(lambda actions: actions.diff().abs().sum() / 4)
    expected = [steps["info.total"].last(), heat.sum(), heat.mean(), heat.max(), heat.min(), steps["reward"].sum()]
    assert np.allclose(list(result.figures.values()), [*expected, steps.size(), travel], atol=1e-5)


@pytest.mark.parametrize(("events", "count"), [(0, 299), (3, 1000), (40, 50), (50, 50), (2500, 5000)])
def test_the_bound_on_a_share_is_clopper_and_pearsons(events, count):
    expected = stats.binomtest(events, count, alternative="less").proportion_ci(0.975).high
    assert bounds.upper_rate(events, count, 0.025) == pytest.approx(expected, abs=1e-9)


def test_the_bound_on_a_mean_is_students_or_for_a_flag_the_exact_one():
    values = stats.norm.ppf(np.linspace(0.002, 0.998, 400))
    student = stats.ttest_1samp(values, 0, alternative="less").confidence_interval(0.95).high
    assert student <= bounds.upper_mean(values, 0.05, values.max()) < 1.1 * student
    flags = 1.0 * (np.arange(400) < 2)
    assert bounds.upper_mean(flags, 0.05, 1) == pytest.approx(stats.beta.ppf(0.95, 3, 398), rel=0.01)


@pytest.mark.parametrize(
    ("episodes", "others", "met"), [(298, 0, None), (299, 0, True), (367, 1, None), (368, 1, True)]
)
def test_clean_episodes_show_a_share_and_requirements_split_the_risk(episodes, others, met):
    require = ["max(heat) <= 2 in 99%", *["return >= 0"] * others]
    result = upslope.evaluate(steady, Throttle, episodes, require=require).requirements[0]
    assert (result.met, result.value, result.needed) == (met, 1, None if met else episodes + 1)


@pytest.mark.parametrize(
    ("text", "met", "value"),
    [
        ("sum(heat) <= 5.1", True, 5),
        ("sum(heat) >= 5.1", False, 5),
        ("max(heat) <= 0.6 in 70%", True, stats.norm.cdf(2) ** 10),
        ("min(heat) >= 0.4 in 90%", False, stats.norm.cdf(2) ** 10),
    ],
)
def test_a_pilot_finds_enough_episodes_for_a_verdict(text, met, value):
    result = only(upslope.evaluate(steady, Throttle, require=text))
    assert result.met is met
    assert result.interval[0] < value < result.interval[1]


def test_what_is_not_shown_says_how_many_episodes_settle_it():
    result = only(upslope.evaluate(steady, Throttle, 40, require="sum(heat) <= 5.02"))
    assert result.met is None
    assert only(upslope.evaluate(steady, Throttle, max(result.needed, 1000), 1, require=result.text)).met


def test_the_pilot_shares_no_episode_with_the_test():
    seeds = []

    class Noted(Throttle):
        def reset(self, *, seed=None, options=None):
            seeds.append(seed)
            return super().reset(seed=seed)

    episodes = only(upslope.evaluate(steady, Noted, require="sum(heat) <= 6")).episodes
    assert len(seeds) > episodes + 30
    assert set(seeds[-episodes:]).isdisjoint(seeds[:-episodes])


@pytest.mark.parametrize(
    ("text", "draw"),
    [
        ("x <= 0 in 95%", lambda rng, n: 1.0 * (rng.random(n) < 0.0501)),
        ("x <= 0.999", lambda rng, n: rng.exponential(size=n)),
        ("x <= 9.99", lambda rng, n: 1000.0 * (rng.random(n) < 0.01)),
        ("x >= 4.97", lambda rng, n: 5.0 - 4 * (rng.random(n) < 0.01)),
        ("x >= 5", lambda rng, n: 5.0 - 4 * (rng.random(n) < 0.01)),
    ],
)
def test_a_controller_that_just_fails_is_seldom_certified(text, draw):
    rng = np.random.default_rng(0)

    def play(count, first=0):
        return upslope.Evaluation([0.0] * count, [1] * count, 0, {}, figures={text: draw(rng, count).tolist()})

    tests = (play(certificate.episodes_after(certificate.run_pilot(play).figures)) for _ in range(400))
    certified = sum(requirements.judge(test.figures)[0].met is True for test in tests)
    assert certified <= stats.binom.ppf(0.999, 400, 0.05)


def test_one_episode_played_again_proves_nothing_of_a_share(cli):
    texts = ["max(heat) <= 1 in 90%", "sum(heat) <= 5.1", "max(heat) <= 0.4 in 90%"]
    result = upslope.evaluate(steady, Throttle, env_kwargs={"noise": 0}, require=texts)
    assert [each.met for each in result.requirements] == [None, True, False]
    flags = "--env", "limits:Throttle", "--env-kwargs", '{"noise": 0}', "--require", texts[0]
    said = cli("eval", "limits:steady", *flags)
    assert said.code == 1
    assert "--vary" in said.out


def test_a_few_episodes_that_are_all_alike_do_not_show_a_mean():
    """A rare fault may be all that is random."""
    result = only(upslope.evaluate(steady, Throttle, 10, env_kwargs={"noise": 0}, require="sum(heat) <= 6"))
    assert (result.met, result.identical) == (None, True)


def test_a_file_keeps_a_certificate_only_with_the_weights_that_were_tested():
    policy = upslope.train(Throttle, steps=500, require="length >= 5", progress=False).policy
    policy.save("tested.safetensors")
    loaded = upslope.load("tested.safetensors")
    assert loaded.origin.certificate[0]["met"]
    for each in (policy, loaded):
        each.weights[0] += 1
        each.save("changed.safetensors")
        assert not upslope.load("changed.safetensors").origin.certificate


def test_episodes_that_only_score_the_same_do_prove_a_share():
    assert only(upslope.evaluate(lambda obs: 0, Offers, require="length >= 10 in 95%")).met


def test_a_flag_that_never_rose_does_not_show_a_mean_of_zero():
    never = {"policy": lambda obs: 0, "env": Offers}
    assert only(upslope.evaluate(**never, episodes=100, require="max(taken) <= 0.01")).met is None
    assert only(upslope.evaluate(**never, require="max(taken) <= 0.01")).met
    assert "in 99%" in requirements.explained(only(upslope.evaluate(**never, require="max(taken) <= 0")))


@pytest.mark.parametrize("mode", list(gymnasium.vector.AutoresetMode))
def test_a_vector_environment_gives_the_same_figures(mode):
    options = {"episodes": 7, "require": ["max(heat) <= 1", "total <= 1"]}
    vector = gymnasium.vector.SyncVectorEnv([Throttle] * 3, autoreset_mode=mode)
    assert upslope.evaluate(steady, vector, **options).figures == upslope.evaluate(steady, Throttle, **options).figures


def test_rivals_are_judged_on_the_same_episodes_and_the_first_decides_the_exit_code(cli):
    rest = "--env", "limits:Throttle", "--require", "sum(heat) <= 6", "--against"
    kept, broken = "limits:steady", "limits:steady(level=0.9)"
    said = cli("eval", kept, *rest, broken)
    assert said.code == 0
    assert re.search(r"sum\(heat\) <= 6 +met \(.*\) +broken \(", said.out)
    said = cli("eval", broken, *rest, kept, "--json")
    assert (said.code, said.json["requirements"][0]["met"]) == (1, False)
    assert said.json["against"][0]["requirements"][0]["met"] is True


def test_a_page_shows_the_worst_episode_with_its_limit():
    class Marked(Throttle):
        def step(self, action):
            *step, info = super().step(action)
            return *step, {"a&b": info["heat"]}

    text = "max(a&b) <= 0.7 in 90%"
    result = upslope.evaluate(steady, Marked, require=text, against="random", record="page.html")
    page = Path("page.html").read_text()
    assert f"<h2>Episode {np.argmax(result.figures[text])}, the worst for steady under max(a&amp;b)" in page
    assert page.count('<line class="limit"') == page.count("<section>") == 2
    assert "a&b" not in page


class Sparse(Throttle):
    def step(self, action):
        *step, info = super().step(action)
        return *step, {"first": 1.0} if self.t == 1 else {"total": np.array([info["total"]])} if step[3] else {}


@pytest.mark.parametrize(
    ("env", "text", "cause"),
    [
        (Throttle, "max(heet) <= 1", "Did you mean 'heat'.*are heat, total. Built in are return"),
        (Throttle, "max(HEAT) <= 1", "Did you mean 'heat'"),
        (Throttle, "note <= 1", "no finite number named 'note'"),
        (Throttle, "max(return) <= 1", "without max"),
        (Sparse, "sum(total) <= 1", "every step's info.*without sum"),
        (Sparse, "totl <= 1", "are first, total"),
        (Offers, "action_travel <= 1", "continuous actions"),
    ],
)
def test_a_figure_that_is_not_there_is_refused(env, text, cause):
    with pytest.raises(UsageError, match=cause):
        upslope.evaluate("random", env, require=text)


def test_a_figure_may_come_only_with_the_last_step():
    assert only(upslope.evaluate(steady, Sparse, require="total <= 6")).value == pytest.approx(5, abs=0.1)
    with pytest.raises(RunError, match=r"step 2: info\['first'\] is missing"):
        upslope.evaluate(steady, Sparse, require="max(first) <= 6")


def test_travel_is_that_of_the_continuous_actions_alone():
    class Mixed(Throttle):
        def __init__(self):
            super().__init__()
            self.action_space = spaces.Tuple([spaces.Discrete(2), spaces.Box(0, np.float32([1, 10]))])

        def step(self, action):
            return super().step(action[1])

    def swing(obs):
        odd = round(10 * obs[0]) % 2
        return odd, [odd / 2, 10 * odd]

    assert only(upslope.evaluate(swing, Mixed, 3, require="action_travel <= 1")).value == 9 * (0.5 + 1)
