"""An environment's `observation_names` and `action_names` label what upslope writes, and stay text there."""

import csv
import shutil
import subprocess
from pathlib import Path

import fmpy
import gymnasium
import numpy as np
import pytest
from fmpy.validation import validate_fmu
from gymnasium import spaces

import upslope

ODD = '<b>&"*/ #error;=1+1\n??/'


class Valve(gymnasium.Env):
    observation_space, action_space = spaces.Box(-1, 1, (2,)), spaces.Box(-1, 1, (1,))

    def __init__(self, observed=("level", ODD), acted=("valve",)):
        self.observation_names, self.action_names = observed, acted

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.uniform(-1, 1, 2).astype(np.float32), {}

    def step(self, action):
        return *self.reset()[:1], 0.0, self.np_random.random() < 0.1, False, {}


def rule(obs):
    return [obs[0] / 2 - obs[1] / 4]


def header(env=Valve, **keywords):
    upslope.evaluate(rule, env, 30, record="log.csv", **keywords)
    with Path("log.csv").open(encoding="utf-8-sig") as file:
        return next(csv.reader(file))[3:6]


def test_recordings_and_pages_have_them_as_text():
    assert header() == ["observation.level", "observation.<b>&\"*/ #error;'=1+1\ufffd??/", "action.valve"]
    for name in "log.html", "log.npz":
        upslope.evaluate(rule, Valve, 3, record=name)
    assert "observation.&lt;b&gt;" in (page := Path("log.html").read_text(encoding="utf-8"))
    assert "action.valve" in page
    assert np.load("log.npz")["action_names"].tolist() == ["valve"]


@pytest.mark.parametrize("form", ["csv", "npz", "numbered", "bare"])
def test_a_log_is_read_back_with_or_without_them(form):
    names, path = {"env_kwargs": {"observed": ["level", "flow"]}} if form == "bare" else {}, f"log.{form:.3}"
    path = path if form == "npz" else "log.csv"
    upslope.evaluate(
        rule,
        Valve,
        30,
        record=path,
        **{"env_kwargs": {"observed": None, "acted": None}} if form == "numbered" else names,
    )
    if form == "bare":
        Path(path).write_text(Path(path).read_text().replace("observation.", "").replace("action.", ""))
    assert upslope.imitate(path, Valve, updates=500, progress=False, **names).metrics["held_out_error"] < 0.1


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_a_saved_policy_carries_them_to_c_and_to_an_fmu():
    upslope.train(Valve, steps=10, out="run", progress=False)
    (policy := upslope.load("run/policy.safetensors")).export("p.c")
    lines = [line.split() for line in Path("p.h").read_text().splitlines()]
    assert ["*", "obs[0]", "level"] in lines
    assert ["*", "action[0]", "valve"] in lines
    subprocess.run(["cc", "-std=c99", "-Wall", "-Werror", "-c", "p.c"], check=True)
    policy.export("p.fmu")
    names = [each.name for each in fmpy.read_model_description("p.fmu").modelVariables]
    assert (names, validate_fmu("p.fmu")) == (["level", ODD.replace("\n", "\ufffd"), "valve"], [])


def test_names_that_do_not_fit_are_left_out():
    assert header(env_kwargs={"observed": ["1", "0"], "acted": ["open", "shut"]}) == [
        "observation.0",
        "observation.1",
        "action",
    ]

    def swapped():
        return gymnasium.wrappers.TransformObservation(Valve(), lambda obs: obs[::-1], None)

    assert header(swapped) == ["observation.0", "observation.1", "action.valve"]
