"""What `auto` compiles, the branches that training reaches, and going on in Python."""

import itertools
import json
import logging
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from bodies import written
from toys import train

import upslope
from upslope import A2C, DQN, ES, PPO, SAC, RunError
from upslope.cli import check
from upslope.compiler.translate import entry
from upslope.envs import lookup
from upslope.envs.native import auto, choice, onlookers
from upslope.envs.task import Task
from upslope.search import plan
from upslope.settings.options import EnvOptions

# The compiler reads the source, and Python runs the bytecode: so in any process they differ where `wrong` is called.
PLANT = """\
import gymnasium
import numpy as np

def wrong():
    return 0.25

wrong.__code__ = wrong.__code__.replace(co_consts=tuple(x and {wrong} for x in wrong.__code__.co_consts))
GAIN = 1

class Env(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (2,), np.float32)
    action_space = gymnasium.spaces.{space}
    total = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.x = 0, self.np_random.uniform(-1, 1)
        return np.array([self.x, 0], np.float32), {{}}

    def action_masks(self):
        return np.array([True, True, self.t % 2 == 0])

    def cost(self):
        {cost}

    def step(self, action):
        self.t, self.x = self.t + 1, self.x + 0.1 * float(np.sum(action)) - 0.1
        reward = -GAIN * abs(self.x) - self.cost()
        return np.array([self.x, self.t / 50], np.float32), reward, False, self.t >= {length}, {{}}
"""
RARE = "return wrong() if self.np_random.random() < 1 / 5000 else 0.0"


def plant(cost="return 0.0", wrong=5000.0, space="Discrete(3)", length=50):
    text = PLANT.format(cost=cost.replace("\n", "\n        "), wrong=wrong, space=space, length=length)
    Path("plant.py").write_text(text if "Discrete" in space else text.replace("action_masks", "unused"))
    return "plant.py:Env"


def chosen(env, steps=10**7, **options):
    return Task(env, EnvOptions(**options), backend="auto", steps=steps)


@pytest.fixture
def eager(monkeypatch):
    """Any run is long enough."""
    monkeypatch.setattr(choice, "FEWEST_STEPS", 0)
    monkeypatch.setattr(auto, "_STEP", 1e6)
    monkeypatch.setattr(auto, "_COMPARED_STEPS", 0)


@pytest.mark.slow
def test_a_long_run_compiles_and_a_short_one_does_not_even_translate(monkeypatch):
    env = plant()
    assert [chosen(env, steps).backend for steps in (30_000, 200_000)] == ["gymnasium", "native"]
    assert Task(env, EnvOptions(), backend="gymnasium", steps=10**7).backend == "gymnasium"
    monkeypatch.setattr(entry, "_Pass", None)
    assert chosen(env, 19_000).reason == "the run is too short to repay compiling"


def test_a_costly_step_repays_a_shorter_run():
    cost = "x = self.x\nfor k in range(self.t + 1000):\n    x = x * 0.5 + k\nreturn x"
    assert chosen(plant(cost), 30_000).backend == "native"


@pytest.mark.parametrize(
    ("parts", "reason"),
    [
        ({"step": "r = np.fft.fft(v)[0].real"}, "it does not compile: .*fft.* in body.py, line"),
        ({"step": "r = self.k", "reset": "self.k += 1", "init": "self.k = 0"}, "each episode inherits self.k"),
        ({"step": "r = self.k", "reset": "self.k = self.k or seed", "init": "self.k = 0"}, "inherits self.k"),
        ({"step": "r = self.gain", "init": "self.gain = np.random.rand()"}, "copies may differ in self.gain"),
        ({"step": "r = sum(k for k in {t, n} if k > 0)\nfor k in {t, n}:\n    r += k"}, "set"),
        ({"step": "LOG.append(x)", "module": "LOG = []"}, "it writes to LOG"),
        ({"step": "self.log.append(x)", "init": "self.log = LOG", "module": "LOG = []"}, "self.log, which its copies"),
        ({"step": "time.sleep(0)"}, "it sleeps"),
        ({"step": "if x > 9:\n    print(x)"}, "it prints, which compiled code does not: body.py, line"),
        ({"step": "print(x, file=self.out)", "init": "import sys; self.out = sys.__stderr__"}, "it prints"),
        ({"step": "sys.stdout.write('.')", "module": "import sys"}, "it prints"),
        ({"step": "logging.error('x')"}, "it logs"),
        ({"step": "LOG.info('x')", "module": "LOG = logging.Logger('', logging.INFO)"}, "it logs"),
        ({"step": "assert np.fft.fft(v)[0].real < 9"}, "would leave out assert np.fft"),
        ({"step": "self.u = self.u @ self.u; r = self.u[0, 0]", "reset": "self.u = np.eye(64)"}, "large arrays"),
        ({"step": "r = 1 / (t - 5)"}, "trying it raised ZeroDivisionError"),
    ],
)
def test_it_says_in_a_line_why_a_class_is_left_to_python(parts, reason):
    task = chosen(written(**parts))
    assert task.backend == "gymnasium"
    assert re.search(reason, task.reason), task.reason
    assert "\n" not in task.reason
    assert not hasattr(task.first, "t")  # Python gets an instance that nothing has stepped


def test_output_that_is_turned_off_is_no_loss():
    module = "LOG = logging.Logger('', logging.INFO)"
    assert chosen(written("LOG.debug('x')\nif self.size > 9:\n    print(x)", module=module)).backend == "native"


@pytest.mark.slow
def test_a_log_that_close_reads_is_kept():
    cls = lookup.find(written("self.log.append(x)", init="self.log = []"))
    assert chosen(cls).backend == "native"

    class Saving(cls):
        def close(self):
            self.save()

        def save(self):
            Path("log.json").write_text(json.dumps(self.log))

    assert chosen(Saving).reason == "close reads self.log, which compiled code does not keep up to date"


def test_an_instance_is_stepped_itself():
    assert "the instance given" in chosen(lookup.find(plant())()).reason


def test_a_class_that_does_not_compile_is_made_once():
    cls, made = lookup.find(written("r = np.fft.fft(v)[0].real")), []
    chosen(lambda: made.append(cls()) or made[-1])
    assert len(made) == 1


@pytest.mark.slow
@pytest.mark.parametrize("settings", [ES(population=32), A2C(n_envs=64), PPO(n_epochs=1)], ids=["es", "a2c", "ppo"])
def test_a_wrong_line_in_one_step_of_5000_is_caught_in_ten_runs_of_ten(settings):
    env = plant(RARE)
    for seed in range(10):
        with pytest.raises(RunError, match=r"differs from its Python form: at step \d+ of an episode, the reward"):
            train(env, settings, steps=100_000, env_backend="native", seed=seed)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cost", "length", "settings", "workers"),
    [
        (RARE, 50, ES(population=32), 2),
        (RARE, 50, A2C(n_envs=64), 2),
        (RARE, 50, DQN(learning_starts=90_000), None),
        ("if self.np_random.random() > 1 / 5000:\n    return 0.0\nreturn wrong()", 50, A2C(n_envs=64), None),
        ("return wrong() if self.t == 14_000 else 0.0", 15_000, A2C(n_envs=4), None),
        ("self.total += 1\nreturn wrong() if self.total == 20_000 else 0.0", 50, A2C(n_envs=4), None),
    ],
    ids=["es workers", "a2c workers", "dqn", "after a return", "late in an episode", "an inherited count"],
)
def test_a_rare_wrong_line_is_caught(cost, length, settings, workers):
    env = plant(cost, length=length)
    with pytest.raises(RunError, match="differs from its Python form"):
        train(env, settings, steps=100_000, env_backend="native", workers=workers)


@pytest.mark.slow
@pytest.mark.usefixtures("eager")
def test_a_rare_line_that_is_right_is_counted(caplog):
    with caplog.at_level(logging.INFO, "upslope"):
        run = train(plant(RARE, wrong=0.25), ES(population=32), steps=200_000)
    assert run.env_backend == "native"
    assert "compared 7 of the 7 branches reached" in caplog.text


LATE = "return wrong() if self.np_random.random() < 1 / 3000 else 0.0"


@pytest.mark.slow
@pytest.mark.usefixtures("eager")
@pytest.mark.parametrize(
    ("settings", "options"),
    [
        (ES(population=8), {}),
        (A2C(), {"workers": 2}),
        (PPO(n_steps=32, recurrent=4), {"out": "run", "tensorboard": True}),
        (DQN(learning_starts=500, train_freq=64, gradient_steps=1), {"out": "run"}),
        (SAC(learning_starts=500, train_freq=64, gradient_steps=1), {"eval_env_kwargs": {}}),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_after_a_difference_the_run_ends_as_pythons_would(settings, options, caplog):
    env = plant(LATE, space="Box(-1, 1, (1,))" if settings.name == "sac" else "Discrete(3)")
    backends, length = [], {"steps": 20_000, "eval_episodes": 2}
    run = train(env, settings, on_iteration=lambda run: backends.append(run.env_backend), **length, **options)
    python = train(env, settings, env_backend="gymnasium", **length)
    assert run.env_backend == backends[-1] == "gymnasium"
    assert caplog.text.count("It goes on in Python from step") == 1
    assert np.array_equal(run.last_policy.weights, python.last_policy.weights)
    assert [row.get("episode_return") for row in run.history[-20:]] == [
        row.get("episode_return") for row in python.history[-20:]
    ]
    if "out" in options:
        rows = [json.loads(line)["steps"] for line in Path("run/metrics.jsonl").read_text().splitlines()]
        assert rows == sorted(set(rows)) == [row["steps"] for row in run.history]
        assert upslope.resume("run", steps=21_000, progress=False).env_backend == "gymnasium"


@pytest.mark.slow
@pytest.mark.usefixtures("eager")
@pytest.mark.parametrize("settings", [A2C(), DQN(train_freq=64, gradient_steps=1)], ids=["a2c", "dqn"])
def test_what_was_learned_since_the_last_comparison_is_learned_again(settings, caplog, monkeypatch):
    """The global changes in the last quarter, so only the comparison after training sees it."""
    monkeypatch.setattr("upslope.algorithms.replay_buffer.BLOCK_BYTES", 20_000)
    monkeypatch.setattr(onlookers.SharedInputs, "changed", lambda self: [])  # as if another thread changed it
    cls, steps = lookup.find(plant()), []

    def meddle(run):
        steps.append(run.steps)
        sys.modules[cls.__module__].GAIN += run.steps > 3900 and run.env_backend == "native"

    run = train(cls, settings, steps=4000, on_iteration=meddle, out="run", checkpoint_seconds=0)
    again = next(after for before, after in itertools.pairwise(steps) if after <= before)
    assert 3000 < again < 3900
    assert (run.steps, run.env_backend, run.stop_reason) == (max(steps), "gymnasium", "steps")
    assert upslope.resume("run", env=cls, steps=4500, skip_check=["edited"], progress=False).steps >= 4500


@pytest.mark.usefixtures("eager")
def test_what_compiled_code_cannot_follow_goes_on_in_python(caplog):
    env = plant("return ((self.t << 40) * (self.t << 40)) % 3 if self.t == 160 else 0", length=170)
    assert train(env, A2C(n_envs=2), steps=1000).stop_reason == "steps"
    assert "It goes on in Python from step" in caplog.text


@pytest.mark.usefixtures("eager")
def test_a_fault_of_the_class_is_raised_by_python():
    with pytest.raises(ZeroDivisionError) as caught:
        train(plant("return 1 / (self.t - 160)", length=170), A2C(n_envs=2), steps=1000)
    assert caught.traceback[-1].name == "cost"


@pytest.mark.slow
def test_a_resumed_run_keeps_its_choice():
    env, stop = plant(), {"on_iteration": lambda run: True}
    for out, steps, backend in (("short", 1000, "gymnasium"), ("long", 10**6, "native")):
        assert train(env, A2C(), steps=steps, out=out, **stop).env_backend == backend
        assert upslope.resume(out, steps=10**6 + 1000 - steps, progress=False, **stop).env_backend == backend


@pytest.mark.slow
def test_workers_that_lack_the_source_change_nothing(python):
    script = f"""
import linecache, upslope
text = {Path(plant().partition(":")[0]).read_text()!r}
linecache.cache["<cell>"] = len(text), None, text.splitlines(True), "<cell>"
exec(compile(text, "<cell>", "exec"))
runs = [upslope.train(Env, "es", steps=200_000, progress=False, **more) for more in ({{}}, {{"workers": 1}})]
print([run.env_backend for run in runs], (runs[0].policy.weights == runs[1].policy.weights).all())
"""
    assert python(script) == "['native', 'native'] True"


@pytest.mark.slow
def test_a_search_keeps_its_choice(caplog, monkeypatch):
    env, options = plant(), {"steps": 50_000, "workers": 1, "progress": False}
    upslope.tune(env, "es", trials=2, out="compiled", **options)
    with monkeypatch.context() as patch:
        patch.setattr(choice, "FEWEST_STEPS", 10**9)
        upslope.tune(env, "es", trials=2, out="python", **options | {"steps": 500})
    monkeypatch.setattr(plan, "_RUNS_PER_COMPILE", 10**4)
    for out, steps, backend in (("compiled", 50_000, "native"), ("python", 500, "gymnasium (as before)")):
        with caplog.at_level(logging.INFO, "upslope"):
            upslope.tune(env, "es", trials=3, out=out, **options | {"steps": steps})
        assert f"backend  {backend}" in caplog.text


@pytest.mark.slow
def test_a_trial_that_finds_a_difference_goes_on_in_python(caplog, monkeypatch):
    monkeypatch.setattr(plan, "_RUNS_PER_COMPILE", 10**4)
    env, options = plant(LATE.replace("3000", "1000")), {"steps": 3000, "trials": 2, "workers": 1, "eval_episodes": 30}
    ours, pythons = (upslope.tune(env, "es", env_backend=x, progress=False, **options) for x in ("auto", "gymnasium"))
    assert "in Python" in caplog.text
    assert np.array_equal(ours.policy.weights, pythons.policy.weights)


@pytest.mark.slow
def test_a_search_scores_its_trials_as_in_python(monkeypatch):
    monkeypatch.setattr(plan, "_RUNS_PER_COMPILE", 10**4)
    env, options = plant(), {"steps": 5000, "trials": 2, "workers": 1, "progress": False}
    for backend in ("auto", "gymnasium"):
        upslope.tune(env, "es", env_backend=backend, out=backend, **options)
    ours, pythons = (
        [json.loads(line).get("value") for line in Path(out, "search.jsonl").read_text().splitlines()]
        for out in ("auto", "gymnasium")
    )
    assert any(ours)
    assert ours == pythons


@pytest.mark.slow
def test_seeds_compile():
    runs = upslope.train(plant(), "es", steps=200_000, seeds=2, progress=False)
    assert [run.env_backend for run in runs] == ["native", "native"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cost", "advice"),
    [
        ("return 0.0", "Its class compiles"),
        (
            "self.total += 1\nreturn self.total % 2",
            "self.total from the one before. To compile it all the same",
        ),
        ("return wrong()", "It will train as Python: the compiled class differs"),
    ],
)
def test_check_says_what_a_run_would_do(cost, advice):
    text = check.run(plant(cost)).text
    assert advice in text
    assert ("--env-backend native" in text) == ("all the same" in advice)
