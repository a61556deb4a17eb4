"""`solve` and `tune` prefer any controller that meets the requirements to any that does not."""

import functools
from pathlib import Path

import pytest
from limits import Offers, Throttle, steady

import upslope
from upslope.search.results import TrialResult
from upslope.search.verdict import judge
from upslope.solver.results import Candidate
from upslope.solver.standings import champion, ranked

TEXT = "sum(heat) <= 3"


def candidate(slot, level):
    heats = tuple(level + 0.01 * (n % 3) for n in range(30))
    return Candidate(1, slot, "ppo", 0, returns=heats, figures=((TEXT, heats),))


def test_the_order_of_candidates():
    low, near, over, far = (candidate(slot, level) for slot, level in enumerate([1, 2.9, 3.1, 9]))
    assert ranked([far, over, low, near]) == [near, low, over, far]
    assert champion([low, far], holder=far) is low


def test_a_verdict_goes_to_the_side_that_keeps_them():
    def runs(trial, score, violation):
        return [
            TrialResult("verdict", trial, seed, {}, score, score + seed / 9, 0, None, violation) for seed in range(6)
        ]

    assert judge(runs(1, 2, 0), runs(0, 9, 1.5), 0).gain
    assert not judge(runs(1, 9, 1.5), runs(0, 2, 0), 0).gain


@pytest.mark.slow
def test_solve_beats_a_rule_that_earns_more_by_breaking_them(cli):
    flags = "--steps", 400_000, "--require", TEXT, "--against", "limits:steady(level=0.9)", "--out", "a", "--workers", 1
    said = cli("solve", "limits:Throttle", *flags, "--json")
    assert (said.code, said.json["improved"]) == (0, True)
    assert 2.6 < said.json["evaluation"]["mean_return"] < 3.05
    assert said.json["steps"] <= 400_000
    assert f"Your rule breaks {TEXT}" in said.err
    assert list(upslope.load("a").origin.certificate) == said.json["evaluation"]["requirements"]
    assert cli("solve", "limits:Throttle", *flags, "--json").json["evaluation"] == said.json["evaluation"]
    assert cli("report", "a").code == 0
    assert "is met" in Path("a/report.html").read_text()


@pytest.mark.slow
def test_solve_exits_with_1_where_nothing_can_keep_them(cli):
    said = cli("solve", "limits:Throttle", "--steps", 30_000, "--require", "sum(heat) <= -1", "--workers", 1, "--json")
    assert (said.code, said.json["improved"]) == (1, False)
    assert "export" not in said.err
    assert upslope.load(said.json["out"]).predict([0.5])[0] < 0.1


@pytest.mark.slow
def test_a_rule_is_tuned_up_to_its_limit():
    rule = functools.partial(steady, level=0.9)
    study = upslope.tune(Throttle, rule, search={"level": (0, 1)}, require=TEXT, trials=40, workers=1, progress=False)
    assert 0.27 < study.settings["level"] < 0.3
    assert study.improved
    assert study.evaluation.certified


@pytest.mark.slow
def test_a_search_of_settings_ends_with_a_certificate(cli):
    flags = "--trials", 2, "--steps", 6000, "--require", TEXT, "--out", "a", "--workers", 1, "--json"
    said = cli("tune", "ppo", "limits:Throttle", *flags)
    assert (said.code, said.json["requirements"][0]["met"]) == (0, True)
    assert list(upslope.load("a").origin.certificate) == said.json["requirements"]
    assert cli("report", "a").code == 0
    assert "is met" in Path("a/report.html").read_text()


class Hazard(Offers):
    """Each offer that is taken has a small chance of an accident."""

    def step(self, action):
        *step, info = super().step(action)
        return *step, {"accident": info["taken"] * (self.np_random.random() < 0.008)}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_a_rare_hazard_does_not_hide_the_constant_action_that_avoids_it(seed):
    options = {"require": "sum(accident) <= 0 in 97%", "workers": 1, "progress": False}
    assert not upslope.solve(Hazard, steps=100_000, seed=seed, **options).evaluation.against["constant"].mean_return
