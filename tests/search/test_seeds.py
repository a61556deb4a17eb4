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
