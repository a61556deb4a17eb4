"""A policy as an FMU, driven by FMPy."""

import contextlib
import shutil
import zipfile
from pathlib import Path

import fmpy
import numpy as np
import pytest
from fmpy.validation import validate_fmu
from gymnasium import spaces
from sets import random_policy

import upslope
from upslope.errors import UsageError
from upslope.policy.core import PolicyCore

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
BOX = spaces.Box(-3, 3, (2,))


def policy_for(seen=BOX, done=BOX, **network):
    core = PolicyCore(seen, done, {"hidden": [9], "activation": "tanh", "critic": True} | network)
    core.weights[:] = np.random.default_rng(0).normal(0, 0.5, core.weights.size)
    return upslope.Policy(core)


@contextlib.contextmanager
def started(path):
    description = fmpy.read_model_description(path)
    slave = fmpy.instantiate_fmu(str(Path(fmpy.extract(path, "unzipped")).absolute()), description)
    slave.setupExperiment(), slave.enterInitializationMode(), slave.exitInitializationMode()
    yield slave, {each.name: each.valueReference for each in description.modelVariables}
    slave.terminate(), slave.freeInstance()


@pytest.mark.parametrize(
    "memory", [{}, {"recurrent": 4}, {"frame_stack": 3, "observe_action": True, "rate_limit": 0.1}]
)
def test_outputs_are_those_of_a_session_before_a_step_and_after_it(memory):
    policy = policy_for(**memory)
    made, session = policy.export("2 fast.fmu"), policy.session()
    assert (made["inputs"], made["outputs"]) == (["observation[1]", "observation[2]"], ["action[1]", "action[2]"])
    assert validate_fmu("2 fast.fmu") == []
    with started("2 fast.fmu") as (slave, at):
        inputs, outputs = ([at[name] for name in made[side]] for side in ("inputs", "outputs"))
        for step in range(40):
            if step == 25:
                slave.reset(), session.reset()
            slave.setReal(inputs, [1.0, 1.0]), slave.getReal(outputs)  # which must leave no trace
            slave.setReal(inputs, (obs := BOX.sample()).tolist())
            before, _ = slave.getReal(outputs), slave.doStep(step, 1)
            assert before == slave.getReal(outputs) == pytest.approx(session.predict(obs), abs=1e-4)
        slave.setReal(inputs, [np.nan, 0])
        with pytest.raises(Exception, match="fmi2DoStep failed"):
            slave.doStep(40, 1)


def test_categories_are_integers_and_a_mask_is_booleans():
    policy = policy_for(spaces.Dict(mode=spaces.Discrete(3, start=5), x=BOX), spaces.Discrete(4, start=-1))
    policy.export("p.fmu", masks=True)
    assert validate_fmu("p.fmu") == []
    with started("p.fmu") as (slave, at):
        for step in range(40):
            obs, mask = policy.observation_space.sample(), np.random.permutation(4) <= step % 4
            (
                slave.setInteger([at["mode"]], [int(obs["mode"])]),
                slave.setReal([at["x[1]"], at["x[2]"]], obs["x"].tolist()),
            )
            slave.setBoolean([at[f"action_mask[{i}]"] for i in (1, 2, 3, 4)], mask.tolist()), slave.doStep(step, 1)
            assert slave.getInteger([at["action"]]) == [policy.predict(obs, mask)]
        slave.setInteger([at["mode"]], [8])
        with pytest.raises(Exception, match="fmi2DoStep failed"):
            slave.doStep(40, 1)


@pytest.mark.parametrize("name", ["wait", "nested"])
def test_a_policy_with_entities_passes_its_check(name):
    assert upslope.Policy(random_policy(name)).export("p.fmu")["compiler"]
    assert validate_fmu("p.fmu") == []


def test_with_no_compiler_it_has_sources_that_fmpy_can_build(monkeypatch, caplog):
    from fmpy.build import build_platform_binary

    with monkeypatch.context() as patch:
        patch.setattr(shutil, "which", lambda name: None)
        assert (policy := policy_for()).export("p.fmu")["platform"] is None
    assert "only its sources" in caplog.text
    assert fmpy.supported_platforms("p.fmu") == ["c-code"]
    import cmake

    monkeypatch.setenv("PATH", cmake.CMAKE_BIN_DIR, prepend=":")
    build_platform_binary(folder := str(Path(fmpy.extract("p.fmu", "source")).absolute()))
    result = fmpy.simulate_fmu(folder, stop_time=1, output_interval=1)
    assert list(result[-1])[1:] == pytest.approx(policy.predict([0, 0]), abs=1e-5)


def test_it_replaces_only_its_own_file():
    policy_for().export("p.fmu"), policy_for().export("p.fmu")
    with zipfile.ZipFile("plant.fmu", "w") as archive:
        archive.writestr("modelDescription.xml", "mine")
    with zipfile.ZipFile("p.fmu", "a") as archive:
        archive.writestr("documentation/notes.txt", "mine")
    for path in "plant.fmu", "p.fmu":
        with pytest.raises(UsageError, match="choose another name"):
            policy_for().export(path)
