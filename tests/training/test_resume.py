import errno
import json
import os
import random
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from toys import SMALL_RUNS, Constant, Sign, Walk, bits, small, train, untimed

import upslope
from upslope import RunError, UsageError
from upslope.workers import episode_log

ALGORITHMS = ["a2c", "ppo", "es"]
resume = partial(upslope.resume, progress=False)


def halfway(run):
    return run.steps >= 1500


def rows_in(folder):
    return [json.loads(line) for line in Path(folder, "metrics.jsonl").read_text().splitlines()]


def files_in(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1", "LunarLander-v3", "Taxi-v4"])
def test_stopping_halfway_leaves_no_trace(algorithm, env):
    whole = small(env, algorithm, out="whole")
    assert small(env, algorithm, out="parts", on_iteration=halfway).steps < whole.steps
    resumed = resume("parts")
    assert bits(resumed) == bits(whole)
    assert untimed(rows_in("parts")) == untimed(whole.history) == untimed(resumed.history)
    assert files_in("parts")["best.safetensors"] == files_in("whole")["best.safetensors"]


@pytest.mark.slow
def test_the_number_of_workers_may_change():
    small("Hopper-v5", "ppo", out="a", workers=3, on_iteration=halfway)
    assert bits(resume("a", workers=2)) == bits(small("Hopper-v5", "ppo"))


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_kill_9_at_random_moments(algorithm):
    options = SMALL_RUNS[algorithm] | {"steps": 40_000, "eval_every": 2000, "env_backend": "gymnasium"}
    Path("run.toml").write_text("\n".join(f"{name} = {json.dumps(value)}" for name, value in options.items()))
    command = [sys.executable, "-m", "upslope", "train", algorithm, "Pendulum-v1", "--config", "run.toml"]
    command += ["--out", "a", "--resume", "--checkpoint-seconds", "0.01"]
    whole, chance = train("Pendulum-v1", algorithm, **options), random.Random(0)
    for reached in sorted(chance.sample(range(1, len(whole.history) * 3 // 4), 3)):
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            while not Path("a/metrics.jsonl").exists() or Path("a/metrics.jsonl").read_text().count("\n") < reached:
                assert process.poll() is None
                time.sleep(0.003)
            process.kill()
    subprocess.run(command, check=True, stderr=subprocess.DEVNULL)
    assert upslope.load("a").weights.tobytes() == whole.policy.weights.tobytes()
    assert untimed(rows_in("a")) == untimed(whole.history)


def test_a_finished_run_is_left_alone(cli):
    first = cli("train", "a2c", "CartPole-v1", "--steps", 400, "--out", "a", "--resume", "--json").json
    before = files_in("a")
    for command in (["resume", "a"], ["train", "a2c", "CartPole-v1", "--steps", 400, "--out", "a", "--resume"]):
        again = cli(*command, "--json")
        assert (again.code, files_in("a")) == (0, before)
        assert again.json | {"seconds": 0} == first | {"seconds": 0}
        assert "has finished" in again.err


def test_extending_keeps_the_schedules_and_says_so(cli):
    flags = ["--no-preset", "--learning-rate", "linear:1e-3", "--ent-coef", "linear:0.1:0:800"]
    cli("train", "a2c", "CartPole-v1", "--steps", 400, "--out", "a", *flags)
    weights = upslope.load("a").weights
    extended = cli("resume", "a", "--steps", 800, "--json")
    assert extended.json["steps"] == 800
    assert "learning_rate has reached zero" in extended.err
    assert "ent_coef goes from 0.05 to 0" in extended.err
    assert np.array_equal(upslope.load("a").weights, weights)
    assert [row["steps"] for row in rows_in("a")] == list(range(40, 801, 40))
    assert "has finished" in cli("resume", "a").err


def test_an_extended_run_equals_a_long_one():
    small("CartPole-v1", "ppo", learning_rate=0.01, steps=1500, out="a")
    assert bits(resume("a", steps=3000)) == bits(small("CartPole-v1", "ppo", learning_rate=0.01))


def test_a_resumed_runs_best_file_is_its_best_policy():
    """The pause's own evaluation is the best so far, and the resumed run never sees it."""
    options = {"steps": 400, "eval_every": 80, "eval_episodes": 1, "out": "a"}
    pay = [0.0]  # as at the resume, or the simulator would count as edited

    class Fickle(Constant):
        def advance(self, action):
            self.reward = pay[0]
            return super().advance(action)

    def pause(run):
        pay[0] = 5.0 if run.steps == 120 else 1.0
        return run.steps == 120

    paused = train(Fickle, "a2c", **options, on_iteration=pause)
    assert paused.best_policy.origin.steps == upslope.load("a/best.safetensors").origin.steps == 120
    pay[0], seen = 0.0, []

    def watch(run):
        seen.append((run.best_policy.origin.steps, upslope.load("a/best.safetensors").origin.steps))

    resumed = resume("a", env=Fickle, on_iteration=watch)
    assert set(seen) == {(80, 80)}
    assert np.array_equal(upslope.load("a/best.safetensors").weights, resumed.best_policy.weights)


def test_another_run_is_not_continued():
    small("CartPole-v1", "a2c", out="a", on_iteration=halfway)
    before = files_in("a")
    for change in ({"gamma": 0.5}, {"seed": 1}, {"n_envs": 3}, {"hidden": [3]}):
        with pytest.raises(UsageError, match=next(iter(change))):
            small("CartPole-v1", "a2c", out="a", resume=True, **change)
    with pytest.raises(UsageError, match="env is CartPole-v1 there and Acrobot-v1 here"):
        small("Acrobot-v1", "a2c", out="a", resume=True)
    assert files_in("a") == before


@pytest.mark.slow
def test_a_factory_is_passed_again():
    small(Walk, "a2c", out="a", on_iteration=halfway)
    with pytest.raises(UsageError, match="env="):
        resume("a")
    assert bits(resume("a", env=Walk)) == bits(small(Walk, "a2c"))


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["a2c", "ppo"])
def test_a_torch_model_resumes_with_its_dropout(algorithm):
    import torch

    class Net(torch.nn.Linear):
        def forward(self, obs):
            return super().forward(torch.nn.functional.dropout(obs, 0.3, self.training)).split([2, 1], 1)

    def model(observation_space, action_space):
        return Net(4, 3)

    small("CartPole-v1", algorithm, model=model, hidden=(64, 64), out="a", on_iteration=halfway)
    assert bits(resume("a", model=model)) == bits(small("CartPole-v1", algorithm, model=model, hidden=(64, 64)))


@pytest.mark.slow
@pytest.mark.parametrize(
    "env", ["BipedalWalker-v3", partial(gymnasium.make_vec, "CartPole-v1", 8)], ids=["walker", "vector"]
)
def test_what_replay_cannot_restore_starts_anew_and_says_so(env, caplog):
    small(env, "a2c", out="a", max_episode_steps=100 if isinstance(env, str) else None, on_iteration=halfway)
    assert resume("a", env=env).stop_reason == "steps"
    assert "not exactly what it would have been" in caplog.text


def test_the_replay_log_is_bounded(monkeypatch, caplog):
    monkeypatch.setattr(episode_log, "MAX_STEPS", 12)
    env = partial(Constant, 20)
    train(env, "a2c", steps=120, out="a")
    run = resume("a", env=env, steps=400)
    assert "could not restore 8 of 8" in caplog.text
    assert (run.metrics["episodes"], run.metrics["episode_return"]) == (8, 20)  # the lost 15 steps are not added in


@pytest.mark.slow
def test_two_processes_cannot_write_one_folder():
    def intrude(run):
        with pytest.raises(UsageError, match="another process is training in a"):
            resume("a", env=Sign)
        return True

    train(Sign, "a2c", out="a", on_iteration=intrude)


def test_a_full_disk_leaves_the_last_checkpoint_whole(monkeypatch):
    def fail(descriptor):
        if os.fstat(descriptor).st_ino != os.stat("a/metrics.jsonl").st_ino:
            raise OSError(errno.ENOSPC, "No space left on device")

    def fill(run):
        if halfway(run):
            patch.setattr(os, "fsync", fail)

    with monkeypatch.context() as patch, pytest.raises(RunError, match="No space left"):
        small("CartPole-v1", "a2c", out="a", checkpoint_seconds=0, on_iteration=fill)
    assert not list(Path("a").glob(".*.partial"))
    assert bits(resume("a")) == bits(small("CartPole-v1", "a2c"))


def test_a_damaged_or_newer_checkpoint_is_refused(cli):
    small("CartPole-v1", "a2c", out="a", on_iteration=halfway)
    data = Path("a/checkpoint.safetensors").read_bytes()
    for changed, message in [(data[:-4], "damaged"), (data.replace(b'format\\": 6', b'format\\": 7'), "format 7")]:
        Path("a/checkpoint.safetensors").write_bytes(changed)
        result = cli("resume", "a")
        assert result.code == 2
        assert message in result.err
