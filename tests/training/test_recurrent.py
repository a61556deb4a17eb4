"""Training with memory: what it learns, and that it keeps every promise of a run."""

import json
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from toys import MEMORIES, SMALL_RUNS, Cue, Toy, Walk, bits, one, small, train, untimed, workers

import upslope
from upslope import PPO, UsageError
from upslope.engines import choice
from upslope.envs.adapters.memory import seen_by
from upslope.envs.task import Task
from upslope.interfaces import FILLER
from upslope.kernels import keys
from upslope.settings.options import EnvOptions
from upslope.storage import container

ALGORITHMS = ["a2c", "ppo", "es"]


class Promise(Toy):
    """Shows -1 or 1 and then zeros. It pays what it showed at every step, and terminates after three.

    Or it is truncated at a random step, so that a last observation is like any other.
    """

    def __init__(self, terminates):
        self.terminates = terminates

    def start(self):
        self.pay = self.np_random.choice([-1.0, 1.0])
        return one(self.pay)

    def advance(self, action):
        return (
            one(),
            self.pay,
            self.terminates and self.t == 3,
            not self.terminates and self.np_random.random() < 0.25,
            {},
        )


@pytest.mark.slow
@pytest.mark.parametrize(("terminates", "values"), [(True, [1.75, 1.5, 1]), (False, [2, 2, 2])])
@pytest.mark.parametrize("algorithm", ["a2c", "ppo"])
def test_the_critic_learns_values_that_only_memory_can_give(algorithm, terminates, values):
    """A truncated episode goes on being worth 1 / (1 - gamma) only if its last observation is valued with its state."""
    options = {"n_steps": 8, "gamma": 0.5, "learning_rate": "linear:0.01", "hidden": [16], "optimizer": "adam"}
    run = train(partial(Promise, terminates), algorithm, recurrent=8, steps=24_000, no_preset=True, **options)
    for sign in (-1, 1):
        session = run.policy.session()
        for obs, value in zip([sign, 0, 0], values, strict=True):
            assert session.value([obs]) == pytest.approx(sign * value, abs=0.08)
            session.predict([obs])


@pytest.mark.slow
@pytest.mark.parametrize(("memory", "low", "high"), [({"recurrent": 16}, 0.98, 1), ({}, 0.2, 0.45)])
def test_a_cue_is_recalled_after_30_steps_only_with_memory(memory, low, high):
    policy = train(Cue, "ppo", steps=80_000, hidden=[16], **memory).policy
    assert low <= upslope.evaluate(policy, Cue, 150).mean_return <= high


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("memory", [{"recurrent": 16}, {"frame_stack": 3}])
def test_every_algorithm_learns_with_each_form(algorithm, memory):
    steps = {"a2c": 40_000, "ppo": 12_000, "es": 40_000}[algorithm]
    policy = train(partial(Cue, 2), algorithm, steps=steps, **memory).policy
    assert upslope.evaluate(policy, partial(Cue, 2), 50).mean_return == 1


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_workers_a_lost_one_and_a_pause_change_nothing(algorithm):
    def pause(run):
        if run.metrics["iterations"] == 2:
            workers()[0].kill()
        return run.steps >= 1500

    run = partial(small, "Pendulum-v1", algorithm, **MEMORIES["all"])
    whole = run()
    assert bits(run(workers=1)) == bits(whole)
    run(out="a", workers=3, on_iteration=pause)
    resumed = upslope.resume("a", progress=False)
    assert bits(resumed) == bits(whole)
    assert untimed(resumed.history) == untimed(whole.history)


@pytest.mark.slow
def test_kill_9_in_the_middle_of_an_episode():
    options = SMALL_RUNS["ppo"] | MEMORIES["all"] | {"steps": 16_000, "eval_every": 4000, "env_backend": "gymnasium"}
    Path("run.toml").write_text("\n".join(f"{name} = {json.dumps(value)}" for name, value in options.items()))
    command = [sys.executable, "-m", "upslope", "train", "ppo", "Pendulum-v1", "--config", "run.toml", "--out", "a"]
    whole = train("Pendulum-v1", "ppo", **options)
    with subprocess.Popen([*command, "--checkpoint-seconds", "0.01"], stderr=subprocess.DEVNULL) as process:
        while not Path("a/metrics.jsonl").exists() or Path("a/metrics.jsonl").read_text().count("\n") < 12:
            assert process.poll() is None
            time.sleep(0.003)
        process.kill()
    with container.reading_state(Path("a/checkpoint.safetensors"), "checkpoint") as saved:
        assert saved["episodes"]["lengths"].all()
        assert saved["stop_reason"] is None
    assert bits(upslope.resume("a", progress=False)) == bits(whole)


@pytest.mark.parametrize("mode", gymnasium.vector.AutoresetMode)
def test_each_episode_of_a_vector_environment_starts_with_no_memory(mode):
    make = partial(gymnasium.vector.SyncVectorEnv, [Walk] * 3, autoreset_mode=mode)
    policy, task = small(Walk, "a2c", steps=60, **MEMORIES["all"]).policy._core, Task(make, EnvOptions(), None, "auto")
    envs = seen_by(policy, task.open(3))
    envs.reset([1, 2, 3])
    rollout = choice.collector(policy, envs, 40, keys.spawn(0, 3)).collect(0)[0]
    real = rollout.outcomes != FILLER
    first = real & (rollout.obs[:, :, 3] == 0)  # the newest frame's clock
    assert first.sum() > 10
    assert not rollout.hidden_states[first].any()
    assert not rollout.obs[first].any()
    assert np.all(rollout.hidden_states[real & ~first].any(axis=1))


@pytest.mark.slow
def test_init_takes_over_the_memory_or_says_that_it_differs():
    start = small(Walk, "ppo", steps=200, **MEMORIES["all"]).policy
    again = train(Walk, "es", init=start, steps=1, learning_rate=0)
    assert again.settings.recurrent == 5
    np.testing.assert_array_equal(again.policy.weights, start.weights[: len(again.policy.weights)])
    for algorithm, options in ((PPO(recurrent=6), {}), ("ppo", {"recurrent": 6}), ("ppo", {"frame_stack": 1})):
        with pytest.raises(UsageError, match="the init policy decides it"):
            train(Walk, algorithm, init=start, steps=1, **options)
    with pytest.raises(UsageError, match="recurrent must be None, not 5"):
        train(Walk, "ppo", init=train(Walk, "ppo", steps=1).policy, recurrent=5)


@pytest.mark.parametrize("name", ["recurrent", "frame_stack"])
def test_a_memory_too_large_is_refused_at_once(name):
    with pytest.raises(UsageError, match=name):
        train(Walk, "ppo", **{name: 10**10})


def test_the_command_line_trains_evaluates_and_films(cli):
    flags = ["--recurrent", 4, "--frame-stack", 2, "--observe-action", "--steps", 600, "--eval-episodes", 3]
    trained = cli("train", "ppo", "CartPole-v1", *flags, "--out", "a", "--json")
    assert "after a GRU of 4" in trained.err
    assert (
        cli("eval", "a", "--episodes", 3, "--video", "a.gif", "--json").json["mean_return"]
        == trained.json["mean_return"]
    )
    assert Path("a.gif").read_bytes().startswith(b"GIF")
