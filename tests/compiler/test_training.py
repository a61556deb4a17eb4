"""Classes that compile unchanged, and training in them."""

import logging
import runpy
import types
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from bodies import assert_alike, compiled, written
from gymnasium import spaces, wrappers
from toys import train

import upslope
from benchmarks.problems import KEPT_OUT, TUNING
from upslope import A2C, ES, PPO
from upslope.envs.native import classic
from upslope.envs.task import Task
from upslope.settings.options import EnvOptions, Options
from upslope.training.progress import Progress

EXAMPLES = Path(__file__).parents[2] / "examples"
INVENTORY = f"{EXAMPLES}/inventory.py:Inventory"
TAXI = next(name for name in gymnasium.registry if name.startswith("Taxi-"))
TOY_TEXT = ["FrozenLake-v1", "CliffWalking-v1", TAXI, "Blackjack-v1"]


@pytest.mark.slow
@pytest.mark.parametrize("env_id", [*classic.IDS, *TOY_TEXT])
def test_gymnasiums_own_classes(env_id):
    task = assert_alike(lambda: gymnasium.make(env_id), steps=60, tolerance=1e-4)
    assert (task.reason, task.open(1).masks.size) == ("your class, compiled", 6 * (env_id == TAXI))
    assert not task.comparison.carried


@pytest.mark.slow
@pytest.mark.parametrize("name", TUNING | KEPT_OUT)
def test_problems_written_with_no_thought_of_compiling(name):
    assert not assert_alike((TUNING | KEPT_OUT)[name].env, steps=120, tolerance=1e-4).comparison.carried


@pytest.mark.slow
def test_the_examples():
    assert_alike(INVENTORY, steps=120)
    pytest.importorskip("pandas")
    assert_alike(f"{EXAMPLES}/battery.py:Battery", steps=120)


def test_wrappers_written_in_plain_python_compile_too():
    def make():
        return wrappers.RescaleAction(wrappers.TransformReward(gymnasium.make("Pendulum-v1"), lambda r: r / 8), 0, 1)

    assert_alike(make, tolerance=1e-4)


class Packing(gymnasium.Env):
    """Nested spaces, masks from a method, and an info whose keys come and go."""

    observation_space = spaces.Dict(
        {"loads": spaces.Box(0, 9, (3,), np.int64), "next": spaces.Tuple([spaces.Discrete(3, start=1)] * 2)}
    )
    action_space = spaces.Dict({"bin": spaces.Discrete(3), "care": spaces.Box(0, 1, (1,))})

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.loads, self.items = np.zeros(3, int), self.np_random.integers(1, 4, 7).tolist()
        return self.observe(), {}

    def observe(self):
        return {"loads": self.loads.copy(), "next": (self.items[0], self.items[1])}

    def action_masks(self):
        assert len(self.items) > 2, "not asked on the last step"
        return self.loads <= np.median(self.loads)

    def step(self, action):
        self.loads[action["bin"]] += self.items.pop(0)
        info = {"spread": self.loads.std(), "note": "text"}
        if self.loads.max() < 5:
            info["is_success"] = True
        return self.observe(), action["care"][0] - self.loads.max(), False, False, info


def packing():
    return wrappers.TimeLimit(Packing(), 5)


@pytest.mark.slow
@pytest.mark.parametrize("settings", [A2C(), PPO(n_steps=32), ES(population=20)], ids=lambda settings: settings.name)
def test_it_trains_to_the_weights_that_python_does(settings):
    ours, theirs = (train(packing, settings, steps=1500, env_backend=name) for name in ("native", "gymnasium"))
    assert (ours.env_backend, theirs.env_backend) == ("native", "gymnasium")
    assert np.array_equal(ours.policy.weights, theirs.policy.weights)
    for name in ("episode_return", "info/spread", "info/is_success"):
        assert ours.metrics[name] == pytest.approx(theirs.metrics[name])


@pytest.mark.slow
@pytest.mark.parametrize("settings", [PPO(n_steps=32), ES(population=40)], ids=lambda settings: settings.name)
def test_workers_and_resuming_change_nothing(settings):
    env = written("self.seen.append(np.random.normal() + random.random()); r = sum(self.seen)", "self.seen = []")
    options = {"steps": 3000, "env_backend": "native"}
    alone = train(env, settings, **options).policy.weights
    assert np.array_equal(train(env, settings, workers=2, **options).policy.weights, alone)
    train(env, settings, out="run", on_iteration=lambda run: run.steps > 1000, **options)
    assert np.array_equal(upslope.resume("run", progress=False).policy.weights, alone)


@pytest.mark.slow
def test_workers_compile_a_class_of_the_main_script(tmp_path, python):
    script = Path(
        written("r = Job(x).work", module="@dataclasses.dataclass\nclass Job:\n    work: float").split(":Env")[0]
    )
    run = "upslope.train(Env, 'a2c', steps=80, env_backend='native', workers=1, progress=False)"
    script.write_text(f"{script.read_text()}\nimport upslope\nprint({run}.env_backend)")
    assert python("import runpy; runpy.run_path('body.py', run_name='__main__')") == "native"


def test_an_instance_is_copied_with_what_was_done_to_it():
    env = runpy.run_path(f"{EXAMPLES}/inventory.py")["Inventory"]()
    env.observe = lambda: np.ones(11, np.float32)
    run = train(env, A2C(n_envs=4), steps=200, env_backend="native")
    assert not hasattr(env, "stock")
    assert np.allclose(run.policy._core.normalizer.norm[0], 1, atol=0.01)


@pytest.mark.slow
def test_evaluation_is_compiled_where_it_can_be_and_ends_in_python(caplog, monkeypatch):
    taken, step = [], wrappers.OrderEnforcing.step
    monkeypatch.setattr(wrappers.OrderEnforcing, "step", lambda env, action: taken.append(1) or step(env, action))
    options = {"env_backend": "native", "steps": 2000, "eval_episodes": 3, "eval_every": 500}
    run = train("FrozenLake-v1", A2C(), eval_env_kwargs={"is_slippery": False}, **options)
    assert len(taken) == 3 * run.evaluation.lengths[0]

    Path("held").mkdir()
    train(written("r = x"), A2C(), eval_env=written("r = np.fft.fft(v)[0].real", folder="held"), **options)
    assert "Evaluation runs as Python" in caplog.text


def test_the_run_says_what_it_drops_and_what_episodes_inherit(caplog):
    env = written("self.log.append(x); r = self.episodes", "self.episodes += 1", "self.log, self.episodes = [], 0")
    with caplog.at_level(logging.INFO, "upslope"):
        train(env, A2C(), steps=1, env_backend="native")
    assert "leaves out self.log," in caplog.text
    assert "inherits self.episodes " in caplog.text
    assert_alike(env)


def test_global_generators_are_left_as_they_were():
    np.random.seed(3)
    expected = np.random.RandomState(3).rand()
    compiled(written("r = np.random.rand()", "np.random.seed(seed)"))
    assert np.random.rand() == expected


@pytest.mark.parametrize(
    ("step", "advice"), [("r = x", "--env-backend native"), ("r = np.fft.fft(v)[0].real", "--workers 2")]
)
def test_a_run_that_waits_on_its_environment_is_told_what_would_help(caplog, step, advice):
    metrics = {"collect_seconds": 9, "steps_per_second": 10}
    run = types.SimpleNamespace(steps=0, seconds=0, metrics=metrics, env_backend="gymnasium", stop_reason=None)
    progress = Progress(run, Options(steps=10_000), 2, Task(written(step), EnvOptions()).looks_compilable)
    run.steps, run.seconds = 100, 10
    with caplog.at_level(logging.INFO, "upslope"):
        progress._show(), progress._show()
    assert caplog.text.count("The environment takes 90% of the time") == caplog.text.count(advice) == 1
