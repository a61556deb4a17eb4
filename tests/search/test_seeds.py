import signal
import subprocess
import threading
import time
from pathlib import Path

import numba
import pytest
from toys import Sign, train

import upslope


@pytest.fixture(autouse=True)
def two_at_a_time(monkeypatch):
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 2)


def under_way(seed):
    path = Path(f"a/seed-{seed}/metrics.jsonl")
    return path.exists() and path.stat().st_size > 0


@pytest.mark.slow
def test_ctrl_c_saves_the_seeds_where_terminate_cannot_be_caught(monkeypatch):
    """As on Windows."""

    def interrupt():
        while not (under_way(0) and under_way(1)):
            time.sleep(0.02)
        signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(subprocess.Popen, "terminate", subprocess.Popen.kill)
    threading.Thread(target=interrupt, daemon=True).start()
    runs = train("CartPole-v1", "a2c", steps=10**10, seeds=3, out="a")
    assert [run.stop_reason for run in runs] == ["interrupted"] * 2
    assert [upslope.load(run.out).origin.steps for run in runs] == [run.steps for run in runs]


@pytest.mark.slow
def test_one_seeds_failure_lets_the_others_save_themselves(cli):
    def fail(run):
        other = Path("a/seed-1/metrics.jsonl")
        if run.out.name == "seed-0" and other.exists() and other.stat().st_size:
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        train(Sign, "a2c", steps=10**10, seeds=3, out="a", on_iteration=fail)
    assert Path("a/seed-1/checkpoint.safetensors").exists()
    assert not Path("a/seed-2").exists()
    assert "resume one seed's folder" in cli("resume", "a").err


@pytest.mark.slow
def test_the_folder_holds_the_winner(cli):
    """Aim has one episode, so the best final return is that of the best policy."""
    found = cli("train", "ppo", "toys:Aim", "--steps", 300, "--seeds", 3, "--out", "a", "--json").json
    returns = [run["mean_return"] for run in found["runs"]]
    assert found["winner"] == returns.index(max(returns))
    assert cli("eval", "a", "--episodes", 1, "--json").json["mean_return"] == pytest.approx(max(returns))
    assert cli("train", "ppo", "toys:Aim", "--steps", 10, "--init", "a").code == 0
    more = cli("train", "ppo", "toys:Aim", "--steps", 300, "--seed", 3, "--seeds", 1, "--out", "a", "--json")
    assert (more.code, more.json["winner"]) == (0, 3)


@pytest.mark.slow
def test_a_winner_never_replaces_another_runs_policy():
    own = upslope.train("toys:Aim", steps=100, out="a", progress=False).policy.weights.tobytes()
    upslope.train("toys:Aim", steps=300, seeds=1, out="a", resume=True, progress=False)
    assert upslope.load("a").weights.tobytes() == own
