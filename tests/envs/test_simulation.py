"""`from_simulation`: a model that keeps its own loop."""

import ctypes
import ctypes.util
import gc
import os
import random
import threading
import traceback
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import simpy
from gymnasium import spaces

import upslope
from upslope.errors import RunError, UsageError

OBSERVED, ACTED = spaces.Box(-np.inf, np.inf, (2,), np.float32), spaces.Discrete(3)


def server(decide, rng, arrivals=12, pace=2.0):
    """Each job is served at one of three speeds, of which the fastest is not allowed twice in a row."""
    env, queue, cost = simpy.Environment(), [], 0.0

    def serve(times, sizes):
        nonlocal cost
        for arrival, size in zip(times, sizes, strict=True):
            yield env.timeout(max(arrival - env.now, 0))
            mask, info = [True, True, queue[-1:] != [2]], {"cost": cost, "wait": env.now - arrival}
            queue.append(int(decide(np.array([size, info["wait"]], np.float32), -cost, mask, info)))
            yield env.timeout(size / (1 + queue[-1]))
            cost = env.now - arrival + queue[-1]

    env.process(serve(rng.exponential(pace, arrivals).cumsum(), rng.uniform(1, 4, arrivals)))
    env.run()
    return -cost


class Server(gymnasium.Env):
    """The same, turned inside out by hand."""

    observation_space, action_space = OBSERVED, ACTED

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.times, self.sizes = self.np_random.exponential(2.0, 12).cumsum(), self.np_random.uniform(1, 4, 12)
        self.job, self.now, self.last = 0, self.times[0], 0
        return self.observe(), {}

    def step(self, action):
        self.now += self.sizes[self.job] / (1 + action)
        cost, self.job, self.last = self.now - self.times[self.job] + action, self.job + 1, action
        if self.job < 12:
            self.now += max(self.times[self.job] - self.now, 0)
        return self.observe(), -cost, self.job == 12, False, {}

    def action_masks(self):
        return [True, True, self.last != 2]

    def observe(self):
        job = min(self.job, 11)
        if self.job < 12:
            self.seen = np.array([self.sizes[job], self.now - self.times[job]], np.float32)
        return self.seen


make = upslope.from_simulation(server, OBSERVED, ACTED, observation_names=["size", "wait"], action_names=["speed"])


def wrap(simulate):
    return upslope.from_simulation(simulate, OBSERVED, ACTED)()


def test_it_plays_as_a_class_written_by_hand():
    ours, theirs = make(), Server()
    for seed in range(5):
        (obs, info), (expected, _), ended = ours.reset(seed=seed), theirs.reset(seed=seed), False
        while not ended:
            np.testing.assert_array_equal(obs, expected)
            assert info["action_mask"] == theirs.action_masks()
            action = random.choice(np.flatnonzero(info["action_mask"]))
            (obs, *result, info), (expected, *wanted, _) = ours.step(action), theirs.step(action)
            assert result == wanted
            ended = result[1]
    with pytest.raises(gymnasium.error.ResetNeeded):
        ours.step(0)


@pytest.mark.slow
def test_training_workers_and_a_pause_give_the_weights_of_that_class():
    options = {"steps": 2000, "eval_episodes": 0, "progress": False}
    expected = upslope.train(Server, env_backend="gymnasium", **options).policy.weights
    upslope.train(make, out="run", on_iteration=lambda run: run.steps > 700, **options)
    np.testing.assert_array_equal(upslope.resume("run", env=make, workers=2, progress=False).policy.weights, expected)


def test_an_error_shows_the_models_own_line():
    def simulate(decide, rng):
        def process(env):
            decide(np.zeros(2))
            yield env.timeout(1 / 0)

        env = simpy.Environment()
        env.process(process(env))
        env.run()

    with pytest.raises(ZeroDivisionError) as caught:
        upslope.evaluate("random", upslope.from_simulation(simulate, OBSERVED, ACTED), 1)
    assert "yield env.timeout(1 / 0)" in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("how", ["reset", "close", "drop"])
def test_an_episode_that_is_cut_short_is_unwound(how):
    unwound, decisions = [], []

    def simulate(decide, rng):
        def process(env):
            try:
                while True:
                    decisions.append(decide(np.zeros(2)))
                    yield env.timeout(1)
            finally:
                unwound.append("process")

        try:
            env = simpy.Environment()
            env.process(process(env))
            env.run()
        finally:
            unwound.append("model")

    env = wrap(simulate)
    env.reset(), env.step(1)
    getattr(env, how, lambda: None)()
    env = env if how != "drop" else None
    assert (unwound, decisions) == (["process", "model"], [1])


@pytest.mark.skipif(os.name == "nt", reason="needs the C library")
def test_a_c_callback_may_decide_and_is_played_out_when_cut_short(capfd):
    sorted_ = []

    def simulate(decide, rng):
        @ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.POINTER(ctypes.c_int)] * 2)
        def compare(a, b):
            return int(decide(np.array([a[0], b[0]]), mask=[False, True, True] if sorted_ else None)) - 1

        numbers = (ctypes.c_int * 5)(3, 1, 4, 0, 2)
        try:
            ctypes.CDLL(ctypes.util.find_library("c")).qsort(numbers, 5, 4, compare)
        finally:
            sorted_.append(list(numbers))

    (obs, _), ended = (env := wrap(simulate)).reset(), False
    while not ended:
        obs, _, ended, *_ = env.step(2 * (obs[0] > obs[1]))
    env.reset(), env.close()
    assert sorted_[0] == [0, 1, 2, 3, 4]
    assert len(sorted_) == 2
    assert not capfd.readouterr().err


def test_a_model_that_will_not_be_unwound_is_told_so():
    def simulate(decide, rng):
        while True:
            try:  # noqa: SIM105
                decide(np.zeros(2))
            except BaseException:
                pass

    (env := wrap(simulate)).reset()
    with pytest.raises(RunError, match="not a bare `except`"):
        env.close()


def test_resets_leave_no_model_and_no_thread_behind():
    env, threads = make(), threading.active_count()
    for seed in range(300):
        env.reset(seed=seed), env.step(0)
    gc.collect()
    assert sum(type(thing) is simpy.Environment for thing in gc.get_objects()) < 10
    assert threading.active_count() <= threads


def test_no_reward_is_lost_and_an_episode_with_no_decision_is_passed_over():
    runs = []

    def simulate(decide, rng):
        runs.append(len(runs))
        for reward in (1, 10) * (len(runs) > 2):
            decide(np.zeros(2), reward)
        return 100

    (env := wrap(simulate)).reset()
    assert [env.step(0)[1:3], env.step(0)[1:3]] == [(11, False), (100, True)]


@pytest.mark.parametrize(("last", "expected"), [(None, [24, 8, 12, 5, 7]), ((0, {"x": 4}), [28, 7, 12, 4, 4])])
def test_requirements_count_each_info_once(last, expected):
    def simulate(decide, rng):
        for x in 12, 5, 7:
            decide(rng.random(2), info={"x": x})
        return last

    require = ["sum(x) <= 99", "mean(x) <= 99", "max(x) <= 99", "min(x) <= 99", "x <= 99"]
    result = upslope.evaluate("random", upslope.from_simulation(simulate, OBSERVED, ACTED), 3, require=require)
    assert list(result.figures.values()) == [[x] * 3 for x in expected]


def test_a_lone_decision_counts_once_and_a_recording_does_not_repeat_it():
    def simulate(decide, rng):
        decide(rng.random(2), info={"x": 3})

    once = upslope.from_simulation(simulate, OBSERVED, ACTED)
    result = upslope.evaluate("random", once, 40, require=["sum(x) <= 9", "mean(x) <= 9"], record="steps.csv")
    assert list(result.figures.values()) == [[3] * 40] * 2
    assert "info.x" not in Path("steps.csv").read_text()


def test_a_model_that_draws_from_the_global_generator_repeats():
    def simulate(decide, rng):
        decide(np.zeros(2))
        return random.random()

    first, second = (upslope.evaluate("random", upslope.from_simulation(simulate, OBSERVED, ACTED), 5) for _ in "ab")
    assert first.returns == second.returns
    assert len(set(first.returns)) == 5


def test_keyword_arguments_are_parameters():
    assert upslope.evaluate("random", make, 2, env_kwargs={"arrivals": 5}).lengths == [5, 5]
    assert set(upslope.evaluate("random", make, 40, vary={"arrivals": (3, 5)}).lengths) == {3, 4, 5}
    rows = upslope.stress(lambda obs: 0, make, 20, vary={"pace": (0.5, 8)}).rows
    assert rows[0]["mean_return"] < 2 * rows[-1]["mean_return"] < 0
    for keywords in {"env_kwargs": {"paec": 1}}, {"vary": {"paec": (1, 2)}}:
        with pytest.raises(UsageError, match="Did you mean 'pace'"):
            upslope.evaluate("random", make, **keywords)


def test_check_finds_nothing(cli):
    assert cli("check", "examples.simpy_shop:shop", "--json").json["findings"] == []


def generator(decide, rng):
    yield


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: wrap(generator), "plain function"),
        (lambda: wrap(lambda decide: 0), r"simulate\(decide, rng\)"),
        (lambda: wrap(lambda decide, rng: 0).reset(), "without calling decide"),
        (lambda: upslope.evaluate("random", lambda: wrap(lambda decide, rng: [decide([0, 0]), 1])), "last reward"),
        (lambda: upslope.from_simulation(server, OBSERVED, ACTED, observation_names=["a"]), "must list 2 texts"),
        (lambda: upslope.train(make, env_backend="native"), "runs its own loop"),
    ],
)
def test_misuse_is_named(call, message):
    with pytest.raises((UsageError, RunError), match=message):
        call()
