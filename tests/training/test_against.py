"""Holding a run against the user's rule."""

from pathlib import Path

import pytest
from control import Track, exact, line
from searching import in_this_process, tune
from toys import bits, train

import upslope

OPTIONS = {"steps": 3000, "eval_every": 1000, "eval_episodes": 12}


def test_the_rule_plays_each_evaluation_and_changes_nothing():
    run, plain = train(Track, against=line, **OPTIONS, out="a"), train(Track, **OPTIONS)
    assert (bits(run), run.evaluation.returns) == (bits(plain), plain.evaluation.returns)
    assert run.evaluation.against["line"].returns == upslope.evaluate(line, Track, episodes=12).returns
    assert ["against_return" in row for row in run.history] == ["eval_return" in row for row in run.history]
    assert upslope.resume("a", env=Track, steps=4000, progress=False).steps >= 4000  # without the rule


def test_the_command_says_who_is_ahead_and_the_report_draws_the_rule(cli):
    result = cli("train", "ppo", "control:Track", "--steps", 500, "--against", "control:exact", "--out", "a", "--json")
    assert "The policy is behind control:exact" in " ".join(result.err.split())
    assert result.json["against"][0]["mean_return"] == pytest.approx(0, abs=1e-9)
    cli("report", "a")
    assert 'id="rule"' in Path("a/report.html").read_text()


@pytest.mark.parametrize(
    "options", [{"against": lambda: 0}, {"against": lambda obs: "left"}, {"against": line, "eval_episodes": 0}]
)
def test_a_rule_that_cannot_play_is_refused_before_training(options):
    with pytest.raises(upslope.UsageError):
        train(Track, **options, out="a")
    assert not Path("a").exists()


def test_a_search_compares_its_winner(monkeypatch):
    in_this_process(monkeypatch)
    study = tune(Track, steps=50, trials=2, eval_episodes=10, against=exact)
    assert study.evaluation.returns == upslope.evaluate(study.policy, Track, episodes=10).returns
    assert study.evaluation.minus(study.evaluation.against["exact"]).losses == 10
