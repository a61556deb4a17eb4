"""A program that reads its environments, or changes what they read, sees under `auto` what it would in Python."""

import collections
import functools
import json
import pickle
import sys
import time
import types
import weakref
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from toys import train

from upslope import A2C, DQN, ES
from upslope.envs.native import auto, choice
from upslope.envs.task import Task
from upslope.settings.options import EnvOptions

GAIN, GAINS = 1.0, {"level": 1.0}


@pytest.fixture(autouse=True)
def eager(monkeypatch):
    """Any run is long enough."""
    monkeypatch.setattr(choice, "FEWEST_STEPS", 0)
    monkeypatch.setattr(auto, "_STEP", 1e6)
    monkeypatch.setattr(auto, "_COMPARED_STEPS", 0)


class Logbook:
    def __init__(self):
        self.rows = []

    def close(self):
        pass

    def save(self):
        with Path("rows.jsonl").open("a") as file:
            file.writelines(f"{row}\n" for row in self.rows)


class Tank(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (2,), np.float32)
    action_space = gymnasium.spaces.Discrete(3)
    scale = 1.0

    def __init__(self, given=None):
        self.given, self.book, self.count, self.latest = given, Logbook(), 0, {"x": 0.0}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.x = 0, self.np_random.uniform(-1, 1)
        return np.array([self.x, 0], np.float32), {}

    def gain(self):
        return 1.0

    def step(self, action):
        self.t, self.x = self.t + 1, self.x + 0.125 * (action - 1)
        self.count += 1
        self.book.rows.append(self.t)
        self.latest["x"] = self.x
        obs = np.array([self.x * self.gain(), self.t / 50], np.float32)
        return obs, -self.gain() * abs(self.x), False, self.t >= 50, {}


def with_gain(gain):
    return type("Tank", (Tank,), {"gain": gain})


def chosen(env):
    return Task(env, EnvOptions(), backend="auto", steps=10**7)


def test_tallies_that_nothing_can_read_are_left_out_in_silence(caplog):
    assert train(Tank, A2C(), steps=400).env_backend == "native"
    assert not [record for record in caplog.records if record.levelname == "WARNING"]


@pytest.mark.parametrize(
    ("keep", "count"),
    [
        (lambda env, kept: env, lambda env: env.count),
        (lambda env, kept: None if kept else env, lambda env: 2 * env.count),
        (lambda env, kept: env.book, lambda book: len(book.rows)),
        (lambda env, kept: env.book.rows, len),
        (lambda env, kept: lambda: env.count, lambda read: read()),
        (lambda env, kept: weakref.ref(env), lambda ref: ref().count if ref() else 0),
    ],
    ids=["each", "the first", "a part", "a list", "a closure", "weakly"],
)
def test_a_caller_reads_the_tallies_of_the_copies_that_it_keeps(keep, count):
    kept, counts = [], []

    def make():
        env = Tank()
        kept.append(keep(env, kept))
        return env

    def watch(run):
        counts.append(sum(count(each) for each in kept if each is not None))

    run = train(make, A2C(n_envs=2), steps=400, eval_episodes=0, on_iteration=watch)
    assert counts[-1] == run.steps
    assert len(kept) == 2


def test_a_curriculum_reaches_the_parameters_that_a_caller_keeps():
    cls, kept = with_gain(lambda self: self.given[0]), {}

    def make():
        kept[len(kept)] = gains = np.ones(1)
        return cls(gains)

    assert chosen(make).reason == "something else keeps each copy's self.given, and could read or change it"


def test_a_slow_run_is_not_advised_to_compile_where_that_would_lose_data():
    assert Task(Tank, EnvOptions()).would_gain_by_compiling()
    assert not chosen(type("Saving", (Tank,), {"close": save_book})).would_gain_by_compiling()


@pytest.mark.slow
@pytest.mark.parametrize("gains", [[0, 1, 2, 3], [1, 1, 1, 2]])
def test_a_factory_deals_its_data_as_it_would_in_python(gains):
    cls, shards, left, count = with_gain(lambda self: self.given), iter(gains), gains[::-1], 0

    def counting():
        nonlocal count
        count += 1
        return cls(gains[count - 1])

    for factory in (lambda: cls(next(shards)), lambda: cls(left.pop()), counting):
        assert [env.given for env in chosen(factory).open(4).envs] == gains


def save_book(env):
    env.book.save()


@pytest.mark.parametrize("close", [save_book, lambda self: save_book(self)], ids=["a method", "a function"])
def test_a_log_that_a_helper_saves_on_closing_has_every_step(close):
    run = train(type("Saving", (Tank,), {"close": close}), A2C(n_envs=2), steps=400, eval_episodes=0)
    assert len(Path("rows.jsonl").read_text().split()) == run.steps


@pytest.mark.parametrize(
    ("name", "method", "read"),
    [
        ("close", lambda self: json.dumps(self.latest), "self.latest"),
        ("close", lambda self: getattr(self, "t", 0) and self.x, "self.x"),
        ("close", lambda self: repr(vars(self)), "self."),
        ("close", lambda self: pickle.dumps(self.book), "self.book"),
        ("__del__", lambda self: self.count, "self.count"),
    ],
)
def test_whatever_closing_reads_is_kept(name, method, read):
    assert chosen(type("Saving", (Tank,), {name: method})).reason.startswith(f"close reads {read}")


@pytest.mark.slow
def test_closing_may_read_what_never_changes():
    assert chosen(type("Tidy", (Tank,), {"close": lambda self: self.given})).backend == "native"
    assert chosen(type("Tidy", (Tank,), {"close": lambda self: self.book.close()})).backend == "native"


def test_no_number_in_the_info_is_lost():
    class Timed(Tank):
        def step(self, action):
            return *super().step(action)[:4], {"wall": time.time()}

    assert train(Timed, A2C(n_envs=2), steps=400).metrics["info/wall"] > 0


def a_global(patch):
    return with_gain(lambda self: GAIN), functools.partial(patch.setattr, sys.modules[__name__], "GAIN")


def a_global_dict(patch):
    return with_gain(lambda self: GAINS["level"]), functools.partial(patch.setitem, GAINS, "level")


def a_class_attribute(patch):
    return with_gain(lambda self: self.scale), functools.partial(patch.setattr, Tank, "scale")


def a_closure(patch):
    level = 1.0

    def change(value):
        nonlocal level
        level = value

    return with_gain(lambda self: level), change


def an_argument(given, gain, change):
    def case(patch):
        shared = given()
        return functools.partial(with_gain(gain), shared), functools.partial(change, shared)

    return case


def a_config_that_init_reads_too(patch):
    config = types.SimpleNamespace(level=1.0)

    class Configured(Tank):
        def __init__(self):
            super().__init__(config)
            self.at_first = config.level

        def gain(self):
            return self.given.level + self.at_first

    return Configured, functools.partial(setattr, config, "level")


an_array = an_argument(lambda: np.ones(2), lambda self: self.given[1], np.ndarray.fill)
a_deque = an_argument(lambda: collections.deque([1.0]), lambda self: self.given[-1], collections.deque.append)
CHANGES = [a_global, a_global_dict, a_class_attribute, a_closure, a_config_that_init_reads_too, an_array, a_deque]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "settings", "when"),
    [
        *((case, A2C(n_envs=2), 170) for case in CHANGES),
        (a_global, A2C(n_envs=2), 600),
        (a_global, ES(population=4), 170),
        pytest.param(a_global, DQN(learning_starts=100, train_freq=16, gradient_steps=1), 170, marks=pytest.mark.slow),
    ],
)
def test_a_change_by_on_iteration_takes_effect_at_once(case, settings, when, caplog):
    def played(**options):
        with pytest.MonkeyPatch.context() as patch:
            (env, change), seen = case(patch), []

            def curriculum(run):
                seen.append((run.steps, run.env_backend))
                if run.steps >= when:
                    change(2.0)

            run = train(env, settings, steps=600, eval_episodes=2, on_iteration=curriculum, **options)
            return run, *zip(*seen, strict=True)

    (ours, steps, backends), (pythons, their_steps, _) = played(out="run"), played(env_backend="gymnasium")
    assert backends[0] == "native"
    assert (steps, ours.stop_reason) == (their_steps, "steps")
    assert np.array_equal(ours.last_policy.weights, pythons.last_policy.weights)
    assert [record.getMessage()[:20] for record in caplog.records if record.levelname == "WARNING"] == [
        "on_iteration changed"
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        A2C(n_envs=8, plateau_patience=1),
        pytest.param(DQN(learning_starts=100, train_freq=64, gradient_steps=1), marks=pytest.mark.slow),
    ],
    ids=["a2c", "dqn"],
)
def test_the_evaluations_are_pythons_and_so_is_what_they_decide(settings):
    ours, pythons = (train(Tank, settings, steps=12_000, eval_episodes=2, env_backend=x) for x in ("auto", "gymnasium"))
    scores = [[(x["steps"], x["eval_return"]) for x in run.history if "eval_return" in x] for run in (ours, pythons)]
    assert ours.env_backend == "native"
    assert scores[0] == scores[1]
    assert np.array_equal(ours.policy.weights, pythons.policy.weights)


@pytest.mark.slow
def test_a_change_to_a_frame_is_seen_at_once():
    frame, backends = pytest.importorskip("pandas").DataFrame({"price": [1.0, 2.0]}), []
    cls = with_gain(lambda self: self.given["price"].iloc[self.t % 2])

    def reprice(run):
        backends.append(run.env_backend)
        if len(backends) == 2:
            frame["price"] = [3.0, 4.0]

    train(lambda: cls(frame), A2C(n_envs=2), steps=400, on_iteration=reprice)
    assert backends[:3] == ["native", "native", "gymnasium"]


def test_a_callback_may_change_what_the_class_does_not_read():
    config, cls = types.SimpleNamespace(level=1.0, best=0), with_gain(lambda self: self.given.level)

    def note(run):
        config.best, config.level = run.steps, run.steps / run.steps

    assert train(lambda: cls(config), A2C(), steps=400, on_iteration=note).env_backend == "native"
