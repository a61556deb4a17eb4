"""What a class has from before its first reset: draws in `__init__`, wrappers, generators and scheduled attributes."""

import gymnasium
import numpy as np
import pytest
from bodies import assert_alike, compiled, played, written
from gymnasium import wrappers
from toys import train

import upslope
from upslope import A2C, ES, UsageError
from upslope.envs import lookup


@pytest.mark.slow
@pytest.mark.parametrize(
    ("init", "step"),
    [
        ("self.gain = np.random.uniform(0.5, 1.5)", "r = self.gain"),
        ("self.table = np.random.normal(size=(40, 3))", "r = self.table[t]"),
        ("gain = np.random.rand(); self.f = lambda x: gain * x", "r = self.f(x)"),
        ("self.parts = [{'k': np.random.rand(2)}]", "self.parts[0]['k'] *= 1.01; r = self.parts[0]['k']"),
    ],
)
def test_each_copy_has_the_draws_that_init_gives_it_in_python(init, step):
    assert assert_alike(written(step, init=init), count=3).compiled.unlike


def test_copies_differ_where_init_draws_from_the_system():
    envs = compiled(written("r = self.gain", init="self.gain = np.random.default_rng().random()")).open(4)
    envs.reset([1] * 4)
    envs.step(np.zeros((4, 3)), np.zeros(4), np.zeros(4, np.int8))
    assert len(set(envs.obs[:, 0])) == 4


def test_copies_that_take_other_branches_are_refused():
    env = written("r = x if self.mirrored else v", init="self.mirrored = bool(np.random.rand() < 0.5)")
    with pytest.raises(UsageError, match=r"copies that differ in self\.mirrored"):
        train(env, A2C(n_envs=16), steps=1, env_backend="native")


def test_a_draw_that_training_never_reads_leaves_copies_alike():
    env = written("r = self.z", "self.z = 1.0", "self.z = self.name = np.random.rand()")
    assert not compiled(env).compiled.unlike


@pytest.mark.slow
@pytest.mark.parametrize(
    ("init", "reset", "step"),
    [
        ("", "", "r = np.random.rand(), random.random()"),
        ("self.a, self.b = random.Random(1), np.random.default_rng(2)", "", "r = self.b.random(), self.a.random()"),
        ("", "", "r = self.action_space.sample()"),
        (
            "self.own, self.plant = np.random.default_rng(7), None",
            "if self.plant is None:\n    self.plant = self.own.random()",
            "r = self.plant",
        ),
    ],
)
def test_a_generator_that_reset_does_not_seed_draws_as_in_python(init, reset, step):
    assert not assert_alike(written(step, reset, init)).comparison.carried


class Noisy(gymnasium.ObservationWrapper):
    def observation(self, observation):
        return observation + np.float32(np.random.normal() + self.np_random.random())


def test_a_wrapper_that_draws():
    cls = lookup.find(written("r = t"))
    assert_alike(lambda: Noisy(cls()))


class Tries(gymnasium.Wrapper):
    def reset(self, **named):
        self.tries = 0
        return self.env.reset(**named)

    def step(self, action):
        obs, reward, over, cut, info = self.env.step(action)
        if over or cut:
            self.tries += 1
            obs, _ = self.env.reset()
        return obs, reward, self.tries == 3, False, info


@pytest.mark.slow
@pytest.mark.parametrize(("outer", "length"), [(None, 15), (12, 12)])
def test_a_time_limit_inside_a_wrapper_is_not_the_episodes(outer, length):
    cls = lookup.find(written("r = t"))

    def make():
        env = Tries(wrappers.TimeLimit(cls(), 5))
        return wrappers.TimeLimit(env, outer) if outer else env

    assert_alike(make, steps=40)
    for settings in (A2C(), ES(population=8)):
        assert train(make, settings, steps=500, env_backend="native").metrics["episode_length"] == length


SCHEDULED = {
    "step": "r = self.gain * x, self.table[: self.size].sum(), self.start, t if self.on else -t",
    "reset": "self.start = self.gain + 1",
    "init": "self.on = False",
}
SCHEDULES = ("gain=linear:1:3", "size=piecewise:0=2,1000=3", "on=1")


def test_each_episode_keeps_the_scheduled_values_that_it_began_with():
    task, seen = compiled(written(**SCHEDULED), env_schedule=SCHEDULES), []
    for opened in (task.open, task.open_real):
        values = np.array([1.5, 2, 0])
        envs = opened(2, scheduled=values)
        before = played(envs, task.action_space, 5)[0]
        values[:] = 2.5, 1, 1
        envs.step(np.ones((2, 3)), np.zeros(2), np.zeros(2, np.int8))
        assert envs.obs[0, 1:5].tolist() == [1.5, 15, 2.5, -6]
        seen.append(np.concatenate([before, played(envs, task.action_space, 20)[0]]))
    assert np.array_equal(*seen)


@pytest.mark.slow
@pytest.mark.parametrize("settings", [A2C(), ES(population=8)], ids=lambda settings: settings.name)
def test_a_schedule_trains_as_in_python_with_workers_and_resume(settings):
    env = written(SCHEDULED["step"] + "\nreturn np.full(160, r[1]), r[0], False, t > 9, {}", *[*SCHEDULED.values()][1:])
    options = {"steps": 2000, "env_schedule": SCHEDULES}
    expected = train(env, settings, env_backend="gymnasium", **options).policy.weights
    stop = {"out": "run", "on_iteration": lambda run: run.steps > 700}
    assert train(env, settings, env_backend="native", workers=1, **stop, **options).env_backend == "native"
    assert np.array_equal(upslope.resume("run", progress=False).policy.weights, expected)


def test_a_scheduled_attribute_that_reset_overwrites_is_refused():
    with pytest.raises(UsageError, match="reset changes gain"):
        compiled(written("r = self.gain", "self.gain = 7.0"), env_schedule=("gain=linear:1:3",))


def test_gymnasiums_own_class_takes_a_schedule():
    assert_alike("CartPole-v1", tolerance=1e-4, env_schedule=("gravity=linear:9:20",))


TALLY = """
def tally():
    seen = []
    def count(x):
        seen[:] = [x, *seen[:2]]
        return len(seen)
    return count
COUNT = tally()
"""


def test_a_closure_that_changes_must_be_the_copys_own():
    assert_alike(written("r = self.count(x)", init="self.count = tally()", module=TALLY))
    with pytest.raises(UsageError, match="seen, which every copy of the environment shares"):
        compiled(written("r = COUNT(x)", module=TALLY))
