"""The checks on logs and Zoo files, and the limits on counts, from the commands that reach them."""

from pathlib import Path

import pytest
from toys import Aim, resolved

import upslope


def test_the_way_past_each_check():
    Path("log.csv").write_text("obs,action\n" + "0,80\n" * 30)
    with pytest.raises(upslope.UsageError, match="--skip-check log-bounds"):
        upslope.imitate("log.csv", Aim)
    assert upslope.imitate("log.csv", Aim, updates=1, eval_episodes=0, skip_check="log-bounds").steps == 30
    Path("a.yml").write_text("default:\n  n_steps: 128\nCartPole-v0:\n  n_steps: 64")
    assert resolved("CartPole-v1", "ppo", {"config": "a.yml", "skip_check": "zoo-heading"}).settings.n_steps == 128


def test_too_many_episodes_are_refused_before_any_is_played(monkeypatch):
    def never(obs):
        raise AssertionError

    with pytest.raises(upslope.UsageError, match="lower eval_episodes"):
        upslope.imitate(never, Aim, eval_episodes=1e12)
    monkeypatch.setattr("psutil.virtual_memory", lambda: type("Memory", (), {"total": 10**9}))
    with pytest.raises(upslope.UsageError, match="leave out record"):
        upslope.evaluate(never, Aim, 10**6, record="a.csv")
