"""What a run refuses in its environment, and what it only mentions."""

import collections
import os
import re
import threading
import types
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv
from toys import Constant, Sign, Toy, Walk, bits, one, train

from upslope import A2C, RunError, UsageError, evaluate
from upslope.policy.core import PolicyCore


@pytest.fixture
def told(caplog):
    """Train briefly, and give the warnings."""

    def run(env, algorithm="a2c", **options):
        caplog.clear()
        train(env, algorithm, **{"steps": 400, "eval_episodes": 2, "eval_every": 100} | options)
        return caplog.messages

    return run


@pytest.fixture
def refusal(told):
    """Train briefly, and give the refusal. The check that it names can be skipped."""

    def run(env, *args, **options):
        with pytest.raises(UsageError, match="--skip-check") as caught:
            told(env, *args, **options)
        told(env, *args, **options, skip_check=str(caught.value).split()[-1].rstrip("."))
        return str(caught.value)

    return run


def showing(space, value):
    """An environment that declares `space`, and shows `value(its generator)`."""

    class Showing(Toy):
        observation_space = space

        def start(self):
            return value(self.np_random)

        def advance(self, action):
            return self.start(), 0.0, self.t == 3, False, {}

    return Showing


def pendulum():
    return gymnasium.make("Pendulum-v1", max_episode_steps=10)


class HomeMade(gymnasium.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.running_mean, self.running_var, self.count = 0.0, 1.0, 0

    def observation(self, obs):
        self.count += 1
        self.running_mean += (obs - self.running_mean) / self.count
        return 0.1 * (obs - self.running_mean)


class MinMax(gymnasium.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.obs_min, self.obs_max = -1e-3, 1e-3

    def observation(self, obs):
        self.obs_min, self.obs_max = np.minimum(self.obs_min, obs), np.maximum(self.obs_max, obs)
        return (obs - self.obs_min) / (self.obs_max - self.obs_min)


class Scaler:
    def __init__(self):
        self.n_samples_seen_, self.center_ = 0, 0.0

    def partial_fit(self, x):
        self.n_samples_seen_ += 1
        self.center_ += (x - self.center_) / self.n_samples_seen_
        return self

    def transform(self, x):
        return x - self.center_


class Scaled(gymnasium.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.scaler, self.lock = Scaler(), threading.Lock()

    def observation(self, obs):
        return self.scaler.partial_fit(obs).transform(obs)


class Sums(gymnasium.Wrapper):
    k = total = squares = 1

    def step(self, action):
        obs, reward, *rest = self.env.step(action)
        self.k, self.total, self.squares = self.k + 1, self.total + reward, self.squares + reward**2
        return obs, reward / (self.squares / self.k) ** 0.5, *rest


class Located(gymnasium.vector.VectorObservationWrapper):
    loc, scale = 0.0, 1.0

    def observations(self, obs):
        self.loc = 0.99 * self.loc + 0.01 * obs.mean(0)
        return (obs - self.loc) / self.scale


def in_a_closure():
    env, scaler = pendulum(), Scaler()
    return wrappers.TransformObservation(env, lambda obs: scaler.partial_fit(obs).transform(obs), None)


def normalized():
    return wrappers.NormalizeObservation(pendulum())


@pytest.mark.parametrize(
    ("env", "name"),
    [
        (normalized, "NormalizeObservation"),
        (lambda: wrappers.ClipAction(wrappers.TimeLimit(wrappers.NormalizeReward(pendulum()), 9)), "NormalizeReward"),
        (lambda: wrappers.vector.NormalizeObservation(SyncVectorEnv([pendulum] * 2)), "NormalizeObservation"),
        (lambda: wrappers.vector.NormalizeReward(SyncVectorEnv([pendulum] * 2)), "NormalizeReward"),
        (lambda: SyncVectorEnv([normalized] * 2), "NormalizeObservation"),
        (lambda: AsyncVectorEnv([normalized]), "NormalizeObservation"),
        (lambda: HomeMade(pendulum()), "HomeMade"),
        (lambda: MinMax(pendulum()), "MinMax"),
        (lambda: Scaled(pendulum()), "Scaled"),
        (Scaled(pendulum()), "Scaled"),
        (lambda: SyncVectorEnv([lambda: Scaled(pendulum())] * 2), "Scaled"),
        (lambda: Sums(pendulum()), "Sums"),
        (lambda: Located(SyncVectorEnv([pendulum] * 2)), "Located"),
        (in_a_closure, "TransformObservation"),
    ],
)
def test_a_wrapper_that_keeps_running_statistics(refusal, env, name):
    message = refusal(env)
    assert f"{name} keeps running statistics" in message


def test_frozen_statistics_are_no_fault(told):
    def frozen():
        env = normalized()
        env.update_running_mean = False
        return env

    class Fixed(HomeMade):
        def observation(self, obs):
            self.count += 1
            return (obs - self.running_mean) / self.running_var

    class EachEpisode(HomeMade):
        def reset(self, **options):
            self.running_mean, self.count = 0.0, 0
            return super().reset(**options)

    assert told(frozen) == told(lambda: Fixed(pendulum())) == told(lambda: EachEpisode(pendulum())) == []


def test_a_wrapper_that_logs_statistics_or_adds_noise_or_follows_a_schedule_is_no_fault(told):
    rows = []

    class Logs(HomeMade):
        def observation(self, obs):
            rows.append(super().observation(obs))
            return obs

    class ScalesAndLogs(HomeMade):
        def observation(self, obs):
            super().observation(obs)
            return obs / 8

    class Noisy(HomeMade):
        def observation(self, obs):
            self.count += 1
            return 0.5 * obs + np.random.normal(0, 0.01 / self.count) + 0.01 * self.np_random.random()

    class Delayed(HomeMade):
        def observation(self, obs):
            before, self.running_mean = self.running_mean, obs
            return 0 * obs + before

    for wrapper in (Logs, ScalesAndLogs, Noisy, Delayed):
        assert not [message for message in told(pendulum, wrapper=wrapper) if "one seed" not in message]
    rows.clear()
    run = train(pendulum, A2C(n_envs=1), wrapper=Logs, steps=100)
    assert len(rows) == run.steps + run.metrics["episodes"] + 1


GRID, IMAGE = spaces.Box(0, 1, (5, 12)), spaces.Box(0, 255, (36, 40, 3), np.uint8)
WIDE = spaces.Box(-np.inf, np.inf, (2,), np.float64)
MISFITS = {
    "transposed": (GRID, np.zeros((12, 5)), "shape (12, 5), but its space declares (5, 12)"),
    "transposed list": (GRID, np.zeros((12, 5)).tolist(), "shape (12, 5)"),
    "channels first": (IMAGE, np.zeros((3, 36, 40), np.uint8), "shape (3, 36, 40)"),
    "fractions of a pixel": (IMAGE, np.full((36, 40, 3), 0.5), "whole numbers from 0 to 255"),
    "nested": (spaces.Dict(map=GRID), {"map": np.zeros((12, 5))}, "observation['map'] has the shape"),
    "categories": (spaces.MultiDiscrete(np.full((2, 3), 4)), np.zeros((3, 2), int), "shape (3, 2)"),
    "fraction": (spaces.MultiDiscrete([3, 3]), np.array([0.5, 1]), "holds 0.5"),
}
ODDITIES = {
    "units": (GRID, np.full((5, 12), 255.0), "observation[0, 0] reached 255"),
    "undeclared key": (spaces.Dict(a=spaces.Discrete(2)), {"a": 0, "b": 1}, "observation['b'] is not in"),
}


@pytest.mark.slow
@pytest.mark.parametrize("misfit", MISFITS)
def test_a_value_that_would_be_misread(refusal, misfit):
    space, value, expected = MISFITS[misfit]
    assert expected in refusal(showing(space, lambda rng: value), steps=40, engine="compiled", hidden=())

    policy = PolicyCore(space, spaces.Discrete(2), {"hidden": (), "activation": "tanh", "critic": False})
    for call in (policy.predict, lambda obs: policy.predict_batch([obs])):
        with pytest.raises(UsageError, match=re.escape(expected)):
            call(value)


@pytest.mark.parametrize("oddity", ODDITIES)
def test_a_value_that_is_read_as_it_is_though_its_space_says_otherwise(told, caplog, oddity):
    space, value, expected = ODDITIES[oddity]
    (message,) = told(showing(space, lambda rng: value), steps=40, engine="compiled", hidden=())
    assert expected in message

    caplog.clear()
    policy = PolicyCore(space, spaces.Discrete(2), {"hidden": (), "activation": "tanh", "critic": False})
    for obs in (space.sample(), value, value):
        policy.predict(obs)
    assert caplog.messages == [message]


@pytest.mark.parametrize("value", [[0.5] * 60, np.zeros(60), np.zeros((1, 5, 12)), np.full((5, 12), 1.01)])
def test_a_flat_list_or_a_slight_overshoot_is_no_fault(told, caplog, value):
    train(showing(GRID, lambda rng: value), "a2c", steps=40).policy.predict(value)
    assert caplog.messages == []


def test_a_misfit_is_noticed_however_late_it_comes(refusal):
    class Late(showing(GRID, lambda rng: np.zeros((5, 12)))):
        age = 0

        def step(self, action):
            self.age += 1
            obs, *rest = super().step(action)
            return obs.T if self.age == 300 else obs, *rest

    message = refusal(Late, A2C(n_envs=1))
    assert "shape (12, 5)" in message


@pytest.mark.parametrize("algorithm", ["a2c", "es"])
@pytest.mark.parametrize(
    ("space", "value", "expected"),
    [
        (WIDE, lambda rng: np.array([rng.normal(), 1.7e9 + rng.uniform(-30, 30)]), "observation[1] is about 1.7e+09"),
        (spaces.Dict(n=spaces.Box(0, 2**60, (), int)), lambda rng: {"n": 10**10 + rng.integers(9)}, "observation['n']"),
        (WIDE, lambda rng: 1 + 1e-9 * rng.normal(size=2), "Subtract"),
        (WIDE, lambda rng: 1e-15 * rng.normal(size=2), "Scale it up"),
    ],
)
def test_a_feature_that_float32_would_lose(refusal, algorithm, space, value, expected):
    message = refusal(showing(space, value), algorithm)
    assert expected in message


def test_a_large_feature_that_float32_can_hold_is_no_fault(told):
    assert told(showing(WIDE, lambda rng: np.array([1e9 * rng.normal(), 1.7e9]))) == []
    assert told(showing(WIDE, lambda rng: np.array([rng.normal(), np.cos(1e-4 * rng.normal())]))) == []


def test_what_float32_loses_does_not_stop_a_rule():
    assert evaluate(lambda obs: 0, showing(WIDE, lambda rng: 1.7e9 + rng.uniform(-30, 30, 2))).mean_return == 0


@pytest.mark.slow
@pytest.mark.parametrize("steps", [40, 2000])
def test_workers_refuse_and_skip_too(refusal, steps):
    env = showing(WIDE, lambda rng: 1.7e9 + rng.uniform(-30, 30, 2))
    assert "float32" in refusal(env, A2C(n_envs=2), workers=1, steps=steps)


def test_rewards_that_differ_by_too_little(refusal):
    message = refusal(lambda: wrappers.TransformReward(Sign(), lambda reward: 1e9 + reward))
    assert "rewards are about 1e+09" in message


class Simulator:
    def __init__(self):
        self.t = 0


SIMULATOR, TICKS, TABLE, ARRAY = Simulator(), 0, {}, np.zeros(2)
engine = types.ModuleType("engine")
engine.t = 0


class OnAClock(Toy):
    """Episodes of 20 steps, counted wherever `tick` keeps the count."""

    def start(self):
        self.tick(0, 0)
        return one()

    def advance(self, action):
        return one(), 1.0, self.tick(1, 1) >= 20, False, {}


class InAnObject(OnAClock):
    def __init__(self):
        self.simulator = SIMULATOR

    def tick(self, keep, add):
        self.simulator.t = keep * self.simulator.t + add
        return self.simulator.t


class InAGlobal(OnAClock):
    def tick(self, keep, add):
        global TICKS
        TICKS = keep * TICKS + add
        return TICKS


class InTheClass(OnAClock):
    count = 0

    def tick(self, keep, add):
        InTheClass.count = keep * self.count + add
        return self.count


class InAnArray(OnAClock):
    def tick(self, keep, add):
        ARRAY[1] = keep * ARRAY[1] + add
        return ARRAY[1]


class InAModule(OnAClock):
    def tick(self, keep, add):
        engine.t = keep * engine.t + add
        return engine.t


@pytest.mark.parametrize(
    ("env", "name"),
    [
        (InAnObject, "self.simulator.t"),
        (InAGlobal, "TICKS"),
        (InTheClass, "InTheClass.count"),
        (InAnArray, "ARRAY"),
        (InAModule, "engine.t"),
        (partial(SyncVectorEnv, [InAGlobal] * 3), "TICKS"),
    ],
)
def test_copies_that_share_one_simulator(refusal, env, name):
    message = refusal(env, eval_episodes=0)
    assert f"change {name}." in message
    assert "--workers" in message


@pytest.mark.parametrize("step", [5, 17])
def test_sharing_that_first_shows_late(refusal, step):
    class Late(Toy):
        def start(self):
            ARRAY[0] = 0
            return one()

        def advance(self, action):
            ARRAY[0] += self.t == step
            return one(), ARRAY[0], self.t >= 20, False, {}

    assert "change ARRAY." in refusal(Late, A2C(n_envs=2))


def test_a_vector_of_one_environment_many_times(refusal):
    env = Constant()
    message = refusal(SyncVectorEnv([lambda: env] * 2), eval_episodes=0)
    assert "not separate" in message


def test_the_copy_that_evaluates_shares_it_too(refusal):
    message = refusal(InAnObject, A2C(n_envs=1, n_steps=7))
    assert "not separate" in message


@pytest.mark.slow
def test_the_remedy_for_a_shared_simulator_works(caplog):
    assert train(InAnObject, A2C(n_envs=2), steps=100, workers=2).metrics["episode_length"] == 20
    assert caplog.messages == []


def test_sharing_that_does_no_harm_is_no_fault(told):
    calls, log = collections.Counter(), []

    class OwnSlots(OnAClock):
        def tick(self, keep, add):
            calls["any"] += 1
            log.append(add)
            TABLE[id(self)] = keep * TABLE.get(id(self), 0) + add
            return TABLE[id(self)]

    class Scratch(Constant):
        def start(self):
            ARRAY[:] = self.np_random.random(2)
            return one(ARRAY[0])

        def advance(self, action):
            return self.start(), *super().advance(action)[1:]

    assert told(OwnSlots) == told(Scratch) == []
    assert told(InAGlobal, "es") == []  # which plays one episode at a time


@pytest.mark.parametrize("call", ["__init__", "start"])
def test_a_second_copy_that_raises_is_explained(call):
    holders = []

    def take_licence(self):
        if holders and holders != [self]:
            raise OSError("the licence is in use")
        holders[:] = [self]
        return None if call == "__init__" else one()

    with pytest.raises(OSError, match=r"(?s)licence is in use.*n_envs copies.*--workers"):
        train(type("Licensed", (Constant,), {call: take_licence}), "a2c")


def varying(name, choices):
    """Each copy takes the next of `choices` as its space of that name."""
    left = list(choices)

    def make():
        env = Constant()
        setattr(env, name, left.pop(0) if left[1:] else left[0])
        return env

    return make


def test_copies_with_other_spaces(told):
    with pytest.raises(UsageError, match=r"not alike: one's action space is Box\(0.0, 1.0.*--skip-check copies"):
        told(varying("action_space", [spaces.Box(0, 1), spaces.Box(0, 9)]))
    assert told(varying("observation_space", [spaces.Box(0, 1), spaces.Box(0, 9)])) == []
    with pytest.raises(UsageError, match=r"not alike.*Discrete\(2\).*Discrete\(3\)"):
        told(varying("action_space", [spaces.Discrete(2), spaces.Discrete(3)]))
    with pytest.raises(UsageError, match="not alike"):  # the copy that evaluates
        told(varying("observation_space", [spaces.Box(0, 1), spaces.Discrete(7)]), A2C(n_envs=1))


def test_a_generator_that_reset_makes_with_no_seed(told):
    class Fresh(Constant):
        def start(self):
            self.rng = np.random.default_rng(2**127)  # as large as the system's entropy
            return one()

    (message,) = told(Fresh)
    assert "reset makes self.rng with no seed" in message


def test_a_seed_that_does_not_repeat_for_no_visible_reason(told):
    (message,) = told(showing(spaces.Box(0, 2**32), lambda rng: one(int.from_bytes(os.urandom(3)))))
    assert "one seed gave two different first observations" in message


def returning(**fields):
    class Odd(Constant):
        def advance(self, action):
            names = ("obs", "reward", "terminated", "truncated", "info")
            return tuple((dict(zip(names, super().advance(action), strict=True)) | fields).values())

    return Odd


@pytest.mark.parametrize("info", [None, [], [1], "done"])
def test_an_info_that_is_no_dict_is_ignored(told, info):
    (message,) = told(returning(info=info))
    assert f"info from step is {info!r}" in message


def test_other_odd_infos_work():
    class Bare(returning(info={"huge": 10**400, "score": 2})):
        def reset(self, **options):
            return super().reset(**options)[0], None

    assert train(Bare, "a2c", steps=40).metrics["info/score"] == 2


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"reward": None}, "the reward must be one number, not None"),
        ({"reward": np.ones(2)}, "the reward must be one number"),
        ({"reward": {"cost": 1}}, "the reward must be one number"),
        ({"terminated": np.ones(2, bool)}, "terminated must be True or False"),
        ({"extra": 1}, "step must return"),
    ],
)
def test_an_unreadable_field_is_named(fields, expected):
    with pytest.raises(RunError, match=f"environment 0, step 1: {expected}"):
        train(returning(**fields), "a2c")


@pytest.mark.parametrize("flag", ["False", 0.37, {}])
def test_a_flag_that_is_no_flag(told, flag):
    with pytest.raises(UsageError, match=f"terminated is {flag!r}"):
        told(returning(terminated=flag))


@pytest.mark.parametrize("algorithm", ["a2c", "es"])
def test_environments_are_closed_when_the_first_reset_raises(algorithm):
    alive = set()

    class Broken(Constant):
        def __init__(self):
            alive.add(self)

        def start(self):
            raise OSError("no connection")

        def close(self):
            alive.remove(self)

    with pytest.raises(OSError, match="no connection"):
        train(Broken, algorithm)
    assert not alive
    with pytest.raises(ZeroDivisionError):
        train(Broken, algorithm, wrapper=lambda env: 1 / 0)
    assert not alive


def test_earlier_copies_are_closed_when_a_later_one_cannot_be_made():
    alive = set()

    class Licensed(Constant):
        def __init__(self):
            if len(alive) == 3:
                raise OSError("no seat left")
            alive.add(self)

        def close(self):
            alive.remove(self)

    with pytest.raises(OSError, match="no seat left"):
        train(Licensed, "a2c")
    assert not alive


def test_an_error_in_the_users_step_is_not_put_down_to_the_old_api():
    class Unpacks(Toy):
        def advance(self, action):
            _a, _b, _c, _d, _e = np.zeros(4)

    with pytest.raises(ValueError, match="expected 5, got 4") as caught:
        train(Unpacks, "a2c")
    assert "Gym API" not in str(caught.value)


def test_the_checks_take_no_step_and_change_no_bit(monkeypatch):
    calls = collections.Counter()

    class Counted(Walk):
        def start(self):
            calls["reset"] += 1
            return super().start()

        def advance(self, action):
            calls["step"] += 1
            return super().advance(action)

    run = train(Counted, A2C(n_envs=2), steps=1000)
    assert calls == {"step": run.steps, "reset": run.metrics["episodes"] + 2}
    monkeypatch.setattr("upslope.envs.checks.monitor.Monitor.step", lambda self, env, action: env.step(action))
    monkeypatch.setattr("upslope.envs.checks.monitor.Monitor.reset", lambda self, env, seed: env.reset(seed=seed))
    assert bits(train(Counted, A2C(n_envs=2), steps=1000)) == bits(run)
