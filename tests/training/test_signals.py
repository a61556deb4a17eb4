"""Signals, sent to real processes at the awkward moments."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from toys import Sign, train

import upslope

pytestmark = pytest.mark.skipif(os.name != "posix", reason="Windows cannot send these to another process")

SIMULATORS = """
import os, pathlib, time
import gymnasium, upslope

def arrive():
    pathlib.Path("arrived").touch()

def slow():
    arrive()
    time.sleep(600)

def deaf():
    while True:
        try:
            slow()
        except BaseException:
            pass

def reset(state, params, rng):
    state[0] = 1

def step(state, action, params, rng):
    if rng.random() < 1e-4:  # not in the first few steps, which are tried during start-up
        while state[0] > 0:
            state[0] += 1
    return 0.0, rng.random() < 0.1

def observe(state, obs, params):
    obs[0] = 0

def endless():
    box, two = gymnasium.spaces.Box(-1, 1, (1,)), gymnasium.spaces.Discrete(2)
    return upslope.NativeEnv(reset, step, observe, state_size=1, observation_space=box, action_space=two)
"""


@contextlib.contextmanager
def started(*words):
    Path("sims.py").write_text(SIMULATORS)
    command = [sys.executable, "-m", "upslope", "train", "a2c", *words, "--steps", "1e10", "--out", "a"]
    with (
        Path("err").open("w") as err,
        subprocess.Popen(command, stderr=err, env=os.environ | {"NUMBA_NUM_THREADS": "2"}) as process,
    ):
        try:
            yield process
        finally:
            process.kill()
    assert "Traceback" not in Path("err").read_text()


def until(process, condition):
    deadline = time.monotonic() + 240
    while not condition():
        assert process.poll() is None, Path("err").read_text()
        assert time.monotonic() < deadline
        time.sleep(0.01)


def has_rows(folder):
    return Path(folder, "metrics.jsonl").exists() and Path(folder, "metrics.jsonl").stat().st_size > 0


@pytest.mark.slow
@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_during_start_up(number, code):
    with started("sims.py:slow") as process:
        until(process, Path("arrived").exists)
        process.send_signal(number)
        assert process.wait(60) == code


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "number", "code"),
    [("deaf", signal.SIGINT, 130), ("endless", signal.SIGINT, 130), ("endless", signal.SIGTERM, 143)],
)
def test_a_second_signal_ends_the_process_wherever_it_is(env, number, code):
    with started(f"sims.py:{env}") as process:
        until(process, Path("arrived" if env == "deaf" else "a/metrics.jsonl").exists)
        spent, began = psutil.Process(process.pid).cpu_times, psutil.Process(process.pid).cpu_times().user
        until(process, lambda: env == "deaf" or spent().user > began + 1.5)
        for _ in range(2):
            process.send_signal(number)
            time.sleep(0.3)
        assert process.wait(60) == code


@pytest.mark.slow
def test_sigterm_as_the_seeds_start():
    with started("CartPole-v1", "--seeds", "3") as process:
        until(process, psutil.Process(process.pid).children)
        process.send_signal(signal.SIGTERM)
        assert process.wait(120) == 143


@pytest.mark.slow
@pytest.mark.parametrize("everyone", [False, True], ids=["the parent", "the whole job"])
def test_each_seed_saves_itself(everyone):
    with started("CartPole-v1", "--seeds", "2") as process:
        until(process, lambda: has_rows("a/seed-0") and has_rows("a/seed-1"))
        for each in [process, *psutil.Process(process.pid).children() * everyone]:
            each.send_signal(signal.SIGTERM)
        assert process.wait(60) == 143
    for seed in ("a/seed-0", "a/seed-1"):
        saved = upslope.load(seed).origin.steps
        assert upslope.resume(seed, progress=False, on_iteration=lambda run: True).steps > saved > 0


def test_sigterm_in_the_last_evaluation_still_ends_the_program():
    class Late(Sign):
        def advance(self, action):
            if finished:
                signal.raise_signal(signal.SIGTERM)
            return super().advance(action)

    finished = []
    with pytest.raises(SystemExit) as caught:
        train(Late, "a2c", steps=40, eval_episodes=1, out="a", on_iteration=finished.append)
    assert (caught.value.code, upslope.load("a").origin.steps) == (143, 40)


@pytest.mark.slow
def test_a_forked_childs_signal_is_not_a_second_one(python):
    script = """
import os, signal, time, upslope
def both(run):
    if not (child := os.fork()):
        try:
            signal.raise_signal(signal.SIGINT)
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    signal.raise_signal(signal.SIGINT)
    time.sleep(4)
print(upslope.train("CartPole-v1", "a2c", progress=False, on_iteration=both).stop_reason, signal.set_wakeup_fd(-1))
"""
    assert python(script) == "interrupted -1"
