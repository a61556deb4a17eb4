"""Tuning the parameters of a rule."""

import functools
import shlex
from pathlib import Path

import numpy as np
import pytest
from control import Line, Track, line
from searching import in_this_process, journal

import upslope

RANGES = {"slope": (0, 4), "offset": (-2, 2)}


@pytest.fixture(autouse=True)
def quick_worker(monkeypatch):
    in_this_process(monkeypatch)


def tune(rule, search=RANGES, **options):
    return upslope.tune(Track, rule, search=search, **{"workers": 1, "eval_episodes": 4, "progress": False} | options)


@pytest.mark.slow
@pytest.mark.parametrize("rule", [line, Line])
def test_it_finds_the_best_parameters(rule):
    study = tune(rule)
    assert study.improved
    assert study.settings == pytest.approx({"slope": 2, "offset": 1}, abs=0.1)
    assert upslope.evaluate(study.policy, Track).mean_return > -0.1
    assert study.policy.predict(np.ones(1)) == pytest.approx(3, abs=0.2)


def test_a_rule_that_is_already_best_is_kept():
    study = tune(functools.partial(line, slope=2, offset=1), trials=8)
    assert (study.improved, study.settings) == (False, {"slope": 2, "offset": 1})


def test_whole_numbers_and_words():
    study = tune("control:Line(slope=2, offset=1, mode='off')", ["steps=1:9", "mode=on,off"], trials=8)
    assert (study.settings["mode"], type(study.settings["steps"])) == ("on", int)


def test_parameters_that_blow_up_score_worst():
    def fragile(obs, gain=0.0):
        return obs * (gain if gain < 2.5 else np.nan)

    study = tune(fragile, {"gain": (0, 4)}, trials=16)
    assert any(trial.failure for trial in study.trials)
    assert 1 < study.settings["gain"] < 2.5


def test_the_command_gives_a_rule_that_eval_takes_and_a_folder_that_goes_on(cli):
    words = ["tune", "control:Line", "control:Track", "--search", "slope=0:4", "offset=-2:2", "--workers", 1]
    words += ["--eval-episodes", 4, "--out", "a", "--json"]
    first = cli(*words, "--trials", 12)
    suggested = next(text for text in first.err.splitlines() if text.startswith("  upslope eval"))
    settings = first.json["settings"]
    expected = upslope.evaluate(Line(**settings), Track).mean_return
    assert cli(*shlex.split(suggested)[1:], "--json").json["mean_return"] == expected

    kept = journal("a")
    assert (cli(*words, "--trials", 12).json["settings"], journal("a")) == (settings, kept)
    assert cli(*words, "--trials", 14).json["trials"] == 14
    assert "holds another search: its seed" in cli(*words, "--seed", 1).err
    assert cli("report", "a").code == 0
    assert "Tuning Line on" in Path("a/report.html").read_text()


@pytest.mark.parametrize(
    ("rule", "search", "options", "message"),
    [
        (Line, None, {}, "--search slope=LOW:HIGH"),
        (Line, "slop=0:1", {}, "Did you mean 'slope'"),
        (Line(), "slope=0:1", {}, "pass its class"),
        (line, "slope=2:1", {}, "low to high"),
        (Line, "steps=0.5:3", {}, "whole number"),
        (line, "slope=0:1", {"gamma": 0.9}, "not a setting"),
        ("control:Line(2)", "slope=0:1", {}, "by name"),
        ("control:Line(slope=print(1))", "slope=0:1", {}, "runs no code"),
        (lambda obs, gain, other: obs, "gain=0:1", {}, "other"),
    ],
)
def test_bad_input_is_refused_and_leaves_nothing(rule, search, options, message):
    with pytest.raises(upslope.UsageError, match=message):
        tune(rule, search, out="a", **options)
    assert not Path("a").exists()
