import json
import re
import shlex
from pathlib import Path

import gymnasium
import pytest

from upslope.envs import lookup

ROOT = Path(__file__).parents[2]
SIMS = """
import os
import gymnasium, numpy as np, upslope
from gymnasium import spaces

class Fine(gymnasium.Env):
    '''Pays 1 for action 1, for `length` steps.'''
    observation_space, action_space = spaces.Box(0, 1, (2, 3)), spaces.Discrete(2)
    def __init__(self, length=20, note=""):
        self.length, self.level = length, 0.5
    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        print("chatter")
        self.t = 0
        return self.look(), {}
    def step(self, action):
        self.t += 1
        return self.look(), float(action), self.t >= self.length, False, {}
    def look(self):
        return self.level * self.np_random.random((2, 3))

class Masked(Fine):
    def action_masks(self):
        return [0, 1]

class Transposed(Fine):
    def look(self):
        return super().look().T

class Short(Fine):
    def look(self):
        return np.zeros(5)

class Global(Fine):
    def look(self):
        return np.random.random((2, 3))

class Unseeded(Fine):
    def look(self):
        return np.full((2, 3), os.urandom(1)[0] / 255) if self.t else super().look()

class Unlike(Fine):
    def __init__(self):
        self.length, self.level = 20, np.random.default_rng().random()

class Outside(Fine):
    '''Its clock is out of Python's sight, as a C library's is.'''
    t = property(lambda self: int(os.environ["SIM_T"]), lambda self, t: os.environ.update(SIM_T=str(t)))

scratch = np.zeros((2, 3))
class Scratch(Fine):
    def look(self):
        scratch[:] = super().look()
        return scratch

class Raises(Fine):
    def step(self, action):
        return super().step(action) if self.t < 3 else 1 / 0

class NoInfo(Fine):
    def step(self, action):
        return *super().step(action)[:4], None

class Slow(Fine):
    now = 0.0
    def step(self, action):
        Slow.now += 0.5
        return super().step(action)

class Plant(Fine):
    def __init__(self, space):
        super().__init__()
        kinds = {"box": spaces.Box(0, 1), "open": spaces.Box(0, np.inf), "many": spaces.MultiBinary(2)}
        self.action_space = kinds.get(space, self.action_space)
    def step(self, action):
        Slow.now += 0.02
        return super().step(0)

class Costly(Fine):
    def __init__(self, cost=1, penalty=1, chance=0.1):
        super().__init__()
        self.cost, self.penalty, self.chance = cost, penalty, chance
    def step(self, action):
        obs, _, over, *rest = super().step(action)
        crash = bool(action and self.np_random.random() < self.chance)
        return obs, -self.penalty if crash else -self.cost, over or crash, *rest

class SlowClock(Slow):
    observation_space = spaces.Box(0, np.inf, (2, 3), np.float64)
    def look(self):
        return 1.7e9 + super().look()

def vector(mode="NextStep"):
    return gymnasium.vector.VectorWrapper(gymnasium.vector.SyncVectorEnv([Fine] * 3, autoreset_mode=mode))

def uncompilable():
    def step(state, action, params, rng):
        return float(len(os.getcwd())), True
    nothing = lambda state, obs, params: None
    return upslope.NativeEnv(
        nothing, step, nothing, state_size=1, observation_space=spaces.Box(0, 1), action_space=spaces.Discrete(2)
    )
"""


def set_clock(monkeypatch, clock):
    for module in ("env_checker", "random_play"):
        monkeypatch.setattr(f"upslope.envs.checks.{module}.clock", clock)


@pytest.fixture
def check(cli, monkeypatch):
    """Time is counted in calls, so that what is tested does not depend on the machine."""
    ticks = iter(range(10**9))
    set_clock(monkeypatch, lambda: next(ticks) * 3e-4)
    monkeypatch.setattr("upslope.envs.checks.env_checker._PLAY_SECONDS", 0.5)
    monkeypatch.setenv("SIM_T", "0")
    Path("sims.py").write_text(SIMS)
    return lambda *words: cli("check", *words)


@pytest.mark.slow
def test_a_sound_environment_is_measured(check):
    result = check("sims.py:Fine", "--json")
    expected = {"findings": [], "repeats": True, "alike": True, "separate": True, "episode_length": 20}
    assert (result.code, {name: result.json[name] for name in expected}) == (0, expected)
    assert result.json["random_return"] == pytest.approx(10, abs=1.5)
    assert check("sims.py:Masked", "--json").json["random_return"] == 20


@pytest.mark.slow
def test_it_ends_with_a_command_that_trains_the_same_environment(check, cli):
    flags = ["--env-kwargs", '{"length": 7, "note": "$a & b"}', "--wrapper", "gymnasium.wrappers:FlattenObservation"]
    command = check("sims.py:Fine", *flags, "--max-episode-steps", 5).out.splitlines()[-1]
    assert "'" not in command
    assert cli(*shlex.split(command)[1:], "--steps", 1, "--out", "a").code == 0
    assert cli("eval", "a", "--episodes", 1, "--json").json["lengths"] == [5]
    config = Path("a/config.toml").read_text()
    assert "$a & b" in config
    assert "FlattenObservation" in config


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "kind", "words"),
    [
        ("sims.py:Transposed", "observation", "shape (3, 2)"),
        ("sims.py:Short", "error", "does not fit"),
        ("sims.py:Unseeded", "seed", "two different episodes"),
        ("sims.py:Unlike", "copies", "not alike"),
        ("sims.py:Outside", "sharing", "--workers"),
        ("sims.py:Raises", "error", "ZeroDivisionError"),
        ("sims.py:NoInfo", "info", "None"),
        ("sims.py:uncompilable", "error", "getcwd"),
        ("Pendulum-v1 --wrapper gymnasium.wrappers:NormalizeObservation", "normalization", "running statistics"),
        ("minigrid:MiniGrid-Empty-5x5-v0", "error", "MissionSpace"),
    ],
)
def test_each_fault_is_one_finding(check, line, kind, words):
    if "minigrid" in line:
        pytest.importorskip("minigrid")
    result = check(*line.split(), "--json")
    (finding,) = result.json["findings"]
    assert (result.code, finding["kind"]) == (1, kind)
    assert words in finding["message"]
    assert (result.json["command"] is None) == (kind in ("observation", "error", "normalization"))
    assert ("--workers 4" in (result.json["command"] or "")) == (kind == "sharing")


@pytest.mark.slow
def test_findings_are_printed_before_the_command(check):
    text = check("sims.py:NoInfo").out
    assert text.index("1 finding:") < text.index("not a dict") < text.index("upslope train ppo sims.py:NoInfo")
    assert "upslope train" not in check("sims.py:Transposed").out


@pytest.mark.slow
def test_a_global_generator_is_no_finding(check):
    found = check("sims.py:Global", "--json").json
    assert (found["findings"], found["repeats"], found["alike"], found["separate"]) == ([], True, True, True)


@pytest.mark.slow
def test_a_skipped_check_is_named_and_passed_on(check, cli):
    text = check("sims.py:Transposed", "--skip-check", "observation").out
    assert "No findings" not in text
    assert "leave out --skip-check observation" in text
    assert cli(*shlex.split(text.splitlines()[-1])[1:], "--steps", 1, "--out", "a").code == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kwargs", "pays"),
    [({}, True), ({"penalty": 1000}, False), ({"cost": -1}, False), ({"chance": 0}, False)],
    ids=["cheap crash", "costly crash", "going on pays", "a horizon"],
)
def test_it_says_when_ending_early_pays(check, kwargs, pays):
    result = check("sims.py:Costly", "--env-kwargs", json.dumps(kwargs))
    assert (result.code, "Ending an episode early pays" in result.out) == (0, pays)


@pytest.mark.parametrize(("space", "algorithm"), [("box", "sac"), ("one", "dqn"), ("open", "ppo"), ("many", "ppo")])
def test_a_slow_step_gets_the_manuals_advice_and_a_time(check, cli, monkeypatch, space, algorithm):
    slow = lookup.find("sims.py:Slow")
    set_clock(monkeypatch, lambda: slow.now)
    monkeypatch.setattr("upslope.jit.threads.count", lambda: 1)
    text = check("sims.py:Plant", "--env-kwargs", json.dumps({"space": space})).out
    words = shlex.split(text.splitlines()[-1])
    assert (words[2], words[-2:]) == (algorithm, ["--steps", "100000"])
    assert 100_000 * 0.02 / 60 < int(re.search(r"about (\d+) minutes", text)[1]) < 45
    assert cli(*words[1:-1], 50, "--out", "a").code == 0


def test_it_says_what_it_had_no_time_to_test(check, monkeypatch):
    slow = lookup.find("sims.py:Slow")
    set_clock(monkeypatch, lambda: 20 * slow.now)
    text = check("sims.py:Slow").out
    assert "No findings" not in text
    assert "whether a seed repeats: play reset(seed=0)" in text
    assert "the end of an episode: check again with --max-episode-steps" in text


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
def test_a_vector_environment(check, mode):
    found = check("sims.py:vector", "--env-kwargs", json.dumps({"mode": mode}), "--json").json
    assert (found["findings"], found["repeats"], found["episode_length"]) == ([], True, 20)


@pytest.mark.slow
def test_endless_episodes_are_said_to_be_so(check):
    result = check("sims.py:Fine", "--env-kwargs", '{"length": 1e99}')
    assert result.code == 0
    assert "none ended" in result.out
    assert "--max-episode-steps" in result.out


def test_a_slow_simulator_gets_only_a_few_steps(check, monkeypatch):
    slow = lookup.find("sims.py:Slow")
    set_clock(monkeypatch, lambda: slow.now)
    found = check("sims.py:Slow", "--json").json
    assert (found["step_seconds"], found["repeats"], found["separate"]) == (0.5, True, True)
    assert slow.now <= 6
    assert [finding["kind"] for finding in check("sims.py:SlowClock", "--json").json["findings"]] == ["precision"]


def test_bad_usage_is_no_finding(check):
    assert [check(*line.split()).code for line in ("Nope-v0", "CartPole-v1 --max-episode-steps 0")] == [2, 2]


@pytest.mark.slow
@pytest.mark.parametrize(
    "line",
    [
        "CartPole-v1",
        "Taxi",
        "Blackjack-v1",
        "CliffWalking",
        "LunarLander-v3",
        "BipedalWalker-v3",
        "Reacher-v5",
        "minigrid:MiniGrid-DoorKey-5x5-v0 --wrapper minigrid.wrappers:ImgObsWrapper",
        f"{ROOT.as_posix()}/examples/inventory.py:Inventory",
        "benchmarks.problems.battery:BatteryArbitrageEnv",
        "benchmarks.problems.warehouse:PickerRobot",
    ],
)
def test_no_false_alarm(check, cli, line):
    env, _, wrapper = line.partition(" --wrapper ")
    if "minigrid" in env:
        pytest.importorskip("minigrid")
    if env == "Reacher-v5":
        pytest.importorskip("mujoco")
    env = next((name for name in gymnasium.registry if name.startswith(f"{env}-v")), env)
    words = [env, *(["--wrapper", wrapper] if wrapper else [])]
    assert check(*words, "--json").json["findings"] == []
    trained = cli("train", "a2c", *words, "--steps", 600, "--n-envs", 2, "--eval-episodes", 0)
    assert (trained.code, "Warning" in trained.err) == (0, False)


@pytest.mark.slow
def test_shared_scratch_space_is_cleared_by_the_experiment(check):
    assert check("sims.py:Scratch", "--json").json["findings"] == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "compilable"),
    [(f"{ROOT}/examples/inventory.py:Inventory", True), ("LunarLander-v3", False), ("CartPole-v1", False)],
    ids=["a class", "a simulator in C", "already native"],
)
def test_it_says_when_a_class_would_compile(cli, env, compilable):
    if env == "LunarLander-v3":
        pytest.importorskip("Box2D")
    assert ("Its class compiles" in cli("check", env).out) == compilable
