"""`from_fmu`, on an FMU that is built from C for both versions of FMI, and one that is built by pythonfmu."""

import contextlib
import runpy
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import fmpy
import gymnasium
import numpy as np
import psutil
import pytest
from fmpy.validation import validate_fmu
from gymnasium import spaces

import upslope
from benchmarks.adapters import room
from upslope.errors import RunError, UsageError

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
EXAMPLE = Path(__file__).parents[2] / "examples/house"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fmus")
    kinds = {"two": {}, "three": {"version": 3}, "once": {"once": True}}
    found = {name: room.build(folder / f"{name}.fmu", **options) for name, options in kinds.items()}
    shutil.copytree(EXAMPLE, folder / "house", ignore=shutil.ignore_patterns("*.fmu"))
    subprocess.run(
        [sys.executable, "-m", "pythonfmu", "build", "-f", "house_model.py"], cwd=folder / "house", check=True
    )
    return found | {"python": folder / "house/House.fmu"}


def wired(path, **changes):
    wiring = {
        "inputs": {"power": (0, 10)},
        "outputs": ["T_room"],
        "step": 1800,
        "duration": 36_000,
        "reward": lambda values: -abs(values["T_room"] - 21) - values["power"] / 10,
        "parameters": {"T_start": 18},
        "disturbances": {"T_out": lambda time, rng: time / 3600 + rng.normal()},
    }
    return upslope.from_fmu(path, **wiring | changes)


class Room(gymnasium.Env):
    observation_space, action_space = spaces.Box(-np.inf, np.inf, (1,)), spaces.Box(0, 10, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.T, self.age = 18.0, 0
        return np.array([self.T], np.float32), {}

    def step(self, action):
        power, outside = float(action[0]), self.age / 2 + self.np_random.normal()
        self.T, self.age = self.T + 0.5 * (power - 0.25 * (self.T - outside)) / 4, self.age + 1
        info = {"power": power, "T_out": outside, "T_room": self.T, "time": 1800.0 * self.age}
        return np.array([self.T], np.float32), -abs(self.T - 21) - power / 10, False, self.age == 20, info


@pytest.mark.parametrize("kind", ["two", "three", "once", "python"])
def test_copies_side_by_side_play_as_a_class_written_by_hand(built, kind, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    make, path = wired(built[kind]), sys.path[:]
    pairs = [(make(), Room()) for _ in range(2)]
    for episode in range(4):
        for index, (ours, theirs) in enumerate(pairs):
            assert ours.reset(seed=episode + index)[0] == theirs.reset(seed=episode + index)[0]
        for _ in range(20):
            for ours, theirs in pairs:
                action = ours.action_space.sample()
                np.testing.assert_equal(ours.step(action), theirs.step(action))
    assert len(list(tmp_path.iterdir())) == 2
    for ours, _ in pairs:
        ours.close()
    assert (list(tmp_path.iterdir()), sys.path) == ([], path)


@pytest.mark.parametrize("kind", ["two", "three"])
def test_other_types_and_a_reset_that_keeps_something(built, kind):
    outputs = ["steps", "time", "is_cold", "T_room"]
    make = wired(built[kind], inputs={"fan": (False, True)}, outputs=outputs, disturbances={}, reward=lambda values: 0)
    with make(floors=2, power=1.5) as env:
        assert env.action_space == spaces.Discrete(2)
        for fan in 1, 0, 1, 1, 0:
            assert env.reset()[0].tolist() == [0, 0, 0, 18]
            assert env.step(fan)[0].tolist() == [1, 1800, 1, 18 + (1.5 - 0.25 * 2 * (1 + fan) * 13) / 8]
    with wired(built[kind], inputs={"power": (0, 10), "fan": (0, 1)})() as env:
        env.reset()
        assert [env.step(np.array([2.5, x]))[-1]["fan"] for x in (0.4, 0.6)] == [0, 1]


@pytest.mark.parametrize("kind", ["two", "three"])
def test_how_an_episode_ends(built, kind):
    def full_power(obs):
        return [10]

    hot = wired(built[kind], terminated=lambda values: values["T_room"] > 19.5, disturbances={})
    assert upslope.evaluate(full_power, hot, 2).lengths == [2, 2]
    assert upslope.evaluate(full_power, wired(built[kind]), 2, env_kwargs={"T_start": 39.9, "floors": 0}).lengths == [
        1,
        1,
    ]
    with wired(built[kind])(T_start=38, floors=0) as env:
        env.reset()
        assert [env.step([10])[-1]["time"] for _ in "ab"] == [1800, 2700]
    assert upslope.evaluate(lambda obs: [3], wired(built[kind]), 1, max_episode_steps=50).lengths == [50]
    with pytest.raises(RunError, match="its step failed at time 0 with the status Error"):
        upslope.evaluate(full_power, wired(built[kind], parameters={"T_start": -90}))
    with pytest.raises(RunError, match="did not start"):
        upslope.evaluate(full_power, wired(built[kind], parameters={"wall.loss[1]": -1}))


def test_parameters_are_what_vary_and_env_schedule_set(built):
    make, name = wired(built["two"], disturbances={}, duration=1800), "wall.loss[1]"

    def rooms(**keywords):
        result = upslope.evaluate(lambda obs: [0], make, 30, **keywords)
        return np.array(result.returns) + 21

    assert rooms(env_schedule={name: "linear:0.1:0.5"}) == pytest.approx(18 - 0.5 * 13 / 8)
    losses = (18 - rooms(vary={name: (0.1, 0.5)})) * 8 / 13
    assert 0.1 < losses.min() < 0.2 < 0.4 < losses.max() < 0.5
    assert set(rooms(vary={"floors": (1, 2)})) == {18 - 13 / 32, 18 - 13 / 16}
    assert rooms(env_schedule={"floors": "linear:0:1.7"}) == pytest.approx(18 - 13 / 16)
    with pytest.raises(UsageError, match=r"Its parameters are .*wall.loss\[1\] \[kW/K\]"):
        rooms(vary={"mass": (1, 2)})


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["once", "python"])
def test_training_workers_and_a_pause_give_the_weights_of_that_class(built, kind):
    make, options = wired(built[kind]), {"steps": 2000, "eval_episodes": 0, "progress": False}
    expected = upslope.train(Room, env_backend="gymnasium", **options).policy.weights
    upslope.train(make, out="run", on_iteration=lambda run: run.steps > 700, **options)
    np.testing.assert_array_equal(upslope.resume("run", env=make, workers=2, progress=False).policy.weights, expected)


def test_another_fmu_is_not_resumed_in_the_same_folder(built):
    upslope.train(wired(built["two"]), steps=100, out="run", progress=False)
    with pytest.raises(UsageError, match="has changed"):
        upslope.resume("run", env=wired(built["three"]), steps=200)


@pytest.mark.slow
def test_the_example_is_solved_and_its_controller_closes_the_loop_in_fmpy(built, cli):
    folder = built["python"].parent
    house = f"{folder}/heating.py:house"
    assert not cli("check", house).code
    solved = cli("solve", house, "--steps", 60_000, "--require", "min(T_room) >= 12 in 90%", "--out", "run")
    assert not solved.code, solved.err
    assert not cli("stress", "run", "--vary", "loss=0.2:0.4", "--episodes", 3).code
    assert "T_room, hour, price" in cli("export", "run", "controller.fmu").out
    session, loop = upslope.load("run").session(), runpy.run_path(str(folder / "closed_loop.py"))
    with runpy.run_path(str(folder / "heating.py"))["house"]() as env:
        (obs, _), total = env.reset(seed=3), 0.0
        for _ in range(96):
            obs, reward, *_ = env.step(session.predict(obs))
            total += reward
    assert loop["two_days"]("controller.fmu", 3) == pytest.approx(total, rel=1e-4)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"outputs": ["T_rom"]}, r"Did you mean 'T_room'\? Its variables are T_room \[degC\]"),
        ({"inputs": {"heat": (0, 1)}}, r"Its inputs are power \[kW\], T_out \[degC\], fan\."),
        ({"inputs": {"T_room": (0, 1)}}, "the causality output"),
        ({"inputs": {"power": (1, 0)}}, "needs a range"),
        ({"inputs": {"power": (0, np.inf)}}, "inputs: power"),
        ({"inputs": {"fan": (0, 2)}}, "Boolean, and cannot be 2"),
        ({"inputs": {"power": (0, 11)}}, "runs from 0 to 10.1"),
        ({"parameters": {"floors": 2**31}}, "floors runs from"),
        ({"inputs": ["power"]}, "its range"),
        ({"inputs": {"T_out": (0, 1)}}, "only one of"),
        ({"parameters": {"floors": 1.5}}, "cannot be 1.5"),
        ({"parameters": {"T_room": 1}}, "not among the parameters"),
        ({"disturbances": {"T_out": 3}}, "A constant goes in parameters"),
        ({"duration": 1000}, "whole number of steps"),
        ({"step": 0}, "step"),
    ],
)
def test_wrong_wiring_is_named(built, changes, message):
    with pytest.raises(UsageError, match=message):
        wired(built["two"], **changes)


def test_a_range_is_not_rounded_past_the_models_own_limit(built):
    assert 10.0999 < float(wired(built["two"], inputs={"power": (0, 10.1)})().action_space.high[0]) <= 10.1


@pytest.mark.parametrize("value", [None, np.zeros(2), np.nan])
def test_a_disturbance_that_gives_no_number_is_named(built, value):
    with pytest.raises(RunError, match="power, T_out must be one finite number each"):
        wired(built["two"], disturbances={"T_out": lambda time, rng: value})().reset()


def test_an_environment_that_is_dropped_is_unloaded(built):
    def loaded():
        return sum("upslope-fmu-" in each.path for each in psutil.Process().memory_maps())

    before, env = loaded(), wired(built["two"])()
    env.reset()
    assert loaded() == before + 1
    del env
    assert loaded() == before


@pytest.mark.parametrize("shared", [False, True])
def test_a_bundled_module_may_be_imported_late_but_not_hold_the_state(shared):
    module, holder = f"helper{shared}", f"helper{shared}" if shared else "self"
    Path(f"{module}.py").write_text("gain, total = 2, 0")
    Path(f"late{shared}.py").write_text(f"""
from pythonfmu import Fmi2Causality, Fmi2Slave, Real
class Late(Fmi2Slave):
    def __init__(self, **keywords):
        super().__init__(**keywords)
        self.u = self.y = self.total = 0.0
        self.register_variable(Real("u", causality=Fmi2Causality.input))
        self.register_variable(Real("y", causality=Fmi2Causality.output))
    def do_step(self, time, step):
        import {module}
        self.y = {holder}.total = {holder}.total * (time > 0) + {module}.gain * self.u
        return True
""")
    subprocess.run([sys.executable, "-m", "pythonfmu", "build", "-f", f"late{shared}.py", f"{module}.py"], check=True)
    Path(f"{module}.py").unlink()
    make = upslope.from_fmu("Late.fmu", inputs={"u": (0, 9)}, outputs=["y"], step=1, duration=5, reward=len)
    with make() as one, make() as other:
        one.reset()
        assert one.step([3])[0] == 6
        with pytest.raises(UsageError, match="share their state") if shared else contextlib.nullcontext():
            other.reset()
        one.close(), other.reset()
        assert other.step([1])[0] == 2


def test_a_controllers_ports_have_the_types_of_the_plants(built):
    make = wired(built["two"], inputs={"power": (0, 10), "fan": (0, 1)}, outputs=["T_room", "is_cold", "steps"])
    policy = upslope.train(make, steps=100, out="run", progress=False).policy
    policy.weights[:] = np.random.default_rng(0).normal(0, 0.3, policy.weights.size)
    policy.save("p.safetensors"), upslope.load("p.safetensors").export("c.fmu")
    assert validate_fmu("c.fmu") == []
    types = {each.name: each.type for each in fmpy.read_model_description("c.fmu").modelVariables}
    assert types == {"T_room": "Real", "is_cold": "Boolean", "steps": "Integer", "power": "Real", "fan": "Boolean"}
    fans = set()
    for obs in np.random.default_rng(0).integers(0, (30, 2, 20), (30, 3)).tolist():
        starts = dict(zip(("T_room", "is_cold", "steps"), obs, strict=True))
        fan = fmpy.simulate_fmu("c.fmu", stop_time=1, output_interval=1, start_values=starts)["fan"][-1]
        fans.add(float(action := policy.predict(np.array(obs, np.float32))[1]))
        assert fan == (action > 0.5)
    assert any(0 < x < 1 for x in fans)


def test_a_reward_that_reads_what_is_not_there_is_told_what_is(built):
    with pytest.raises(KeyError, match="The values are power, T_out, T_room, time"):
        upslope.evaluate("random", wired(built["two"], reward=lambda values: values["steps"]))


def test_files_that_cannot_run_here_are_refused():
    Path("text.fmu").write_text("no archive")
    with zipfile.ZipFile("broken.fmu", "w") as archive:
        archive.writestr("modelDescription.xml", room.description(2, "CoSimulation", False))
        archive.writestr(f"binaries/{fmpy.platform}/Room{fmpy.sharedLibraryExtension}", "no library")
    refusals = {
        room.build("exchange.fmu", interface="ModelExchange"): "model exchange only",
        room.build("other.fmu", platform="win32"): "no binary for this platform, .*, only for win32",
        "text.fmu": "not an FMU",
        "absent.fmu": "no file",
        "broken.fmu": "cannot be loaded here",
    }
    for path, message in refusals.items():
        with pytest.raises(UsageError, match=message):
            upslope.evaluate("random", wired(path))
        assert Path("text.fmu").exists()  # the working folder is as it was
