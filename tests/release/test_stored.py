"""What a release stored opens whole. The release itself wrote the fixtures: never regenerate them."""

import json
import pickle
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors import safe_open
from sets import Shelf
from toy_models import Shared
from toys import Gates, train

import upslope
from upslope.agents import A2CAgent, ESAgent

FIXTURES = Path(__file__).parents[1] / "fixtures"
PAUSED = sorted(path.parent.name for path in FIXTURES.glob("format*/checkpoint.safetensors"))
POLICIES = sorted(path.parent.name for path in FIXTURES.glob("*/policy.safetensors") if path.parent.name != "search1")
NEEDED_AGAIN = {"format1-a2c-masks": {"env": Gates}, "format1-ppo-model": {"model": Shared}}
NEEDED_AGAIN["format6-ppo-entities"] = {"env": Shelf}


def unpack(name):
    shutil.copytree(FIXTURES / name, "a")
    return json.loads(Path("a/expected.json").read_text())


def checkpoint():
    """Its step, and its optimizer's count and tensors, read without upslope."""
    with safe_open("a/checkpoint.safetensors", "numpy") as file:
        state, names = json.loads(file.metadata()["upslope"])["state"], file.keys()
        tensors = {name: file.get_tensor(name).tolist() for name in names if name.startswith("/optimizer/")}
    return state["history"]["totals"]["steps"], state["optimizer"]["updates"], tensors


@pytest.mark.parametrize("name", POLICIES)
def test_a_policy_predicts_the_same(name):
    expected = unpack(name)
    policy = upslope.load("a", model=NEEDED_AGAIN.get(name, {}).get("model"))
    session, masks = policy.session(), expected.get("masks") or [None] * len(expected["obs"])
    if "values" in expected:
        assert list(map(policy.value, expected["obs"])) == pytest.approx(expected["values"], rel=1e-5)
    if "actions" in expected:
        actions = np.ravel(list(map(session.predict, expected["obs"], masks)))
        assert actions == pytest.approx(np.ravel(expected["actions"]), abs=1e-5)
    assert {"values", "actions"} & expected.keys()


@pytest.mark.slow
@pytest.mark.parametrize("name", PAUSED)
def test_a_paused_run_restores_its_step_and_optimizer(name):
    unpack(name)
    before = checkpoint()
    run = upslope.resume("a", steps=before[0], progress=False, **NEEDED_AGAIN.get(name, {}))
    assert run.stop_reason == "steps"  # so it wrote a checkpoint of its own, having taken no step
    assert checkpoint() == before
    assert before[2]


@pytest.mark.slow
@pytest.mark.parametrize("name", PAUSED)
def test_a_paused_run_trains_on(name, caplog):
    unpack(name)
    again, (steps, updates, _) = NEEDED_AGAIN.get(name, {}), checkpoint()
    weights = upslope.load("a", model=again.get("model")).weights
    run = upslope.resume("a", progress=False, **again)
    assert run.stop_reason == "steps"
    assert run.steps >= tomllib.loads((FIXTURES / name / "config.toml").read_text())["steps"] > steps
    assert checkpoint()[1] > updates
    assert not np.array_equal(run.policy.weights, weights)
    assert "could not restore" not in caplog.text


@pytest.mark.parametrize("name", ["format1-es-unused-settings", "format3-sac-unused-settings", "format1-ppo"])
def test_a_stored_config_trains_again(name):
    stored = tomllib.loads((FIXTURES / name / "config.toml").read_text())
    run = train(stored["env"], stored["algorithm"], config=FIXTURES / name / "config.toml", steps=50, eval_episodes=1)
    assert (run.settings.hidden, run.settings.alpha) == (tuple(stored["hidden"]), stored["alpha"])


def test_an_env_schedule_goes_on_from_its_step():
    unpack("format2-ppo-env-schedule")
    steps = checkpoint()[0]
    run = upslope.resume("a", progress=False, on_iteration=lambda run: True)
    assert run.metrics["env/g"] == pytest.approx(2 + 8 * steps / 1200)


def test_a_pickled_policy_with_masks():
    expected = unpack("format1-a2c-masks")
    policy = pickle.loads(Path("a/policy.pickle").read_bytes())
    assert list(map(policy.predict, expected["obs"], expected["masks"])) == expected["actions"]
    assert "action_mask" in policy.export("a.onnx")["inputs"]


def test_pickled_settings():
    settings = pickle.loads((FIXTURES / "format3-critic-hidden/settings.pickle").read_bytes())
    used = train("CartPole-v1", settings, steps=50).settings
    assert (used.n_steps, used.n_epochs, used.gae_lambda) == (32, 10, 0.95)  # CartPole's preset has 4 and 0.8


def test_a_student_is_improved_with_care():
    unpack("format1-imitation")
    assert train("CartPole-v1", init="a", steps=100).settings.kl_step


@pytest.mark.parametrize(("name", "algorithm"), [("search1-automatic", "ppo"), ("search1-es", "es")])
def test_a_best_toml_that_omits_defaults_gives_the_settings_that_won(name, algorithm):
    expected = unpack(name)["settings"]
    assert len(tomllib.loads(Path("a/best.toml").read_text())) < len(expected)
    settings = train("toys:Aim", algorithm, config="a/best.toml").settings
    expected.pop("max_staleness", None)  # a run never read it
    assert json.loads(json.dumps({key: getattr(settings, key) for key in expected})) == expected


@pytest.mark.slow
@pytest.mark.parametrize("name", ["search1-automatic", "search2"])
def test_a_search_from_the_automatic_preset_is_extended(name):
    unpack(name)
    options = {"steps": 600, "hidden": [8], "eval_episodes": 2, "out": "a", "progress": False}
    finished = upslope.tune("toys:Aim", "ppo", trials=2, **options)
    assert upslope.tune("toys:Aim", "ppo", trials=3, **options).trials[:2] == finished.trials


@pytest.mark.parametrize(
    ("name", "env", "algorithm", "options"),
    [
        ("search1-es-rate", "toys:Aim", "es", {"search": {"learning_rate": (0.05, 0.15)}}),
        ("search1-es-sgd", "toys:Aim", "es", {"optimizer": "sgd"}),
        ("search1-init", "CartPole-v1", "ppo", {"init": "start.safetensors"}),
    ],
)
def test_a_search_reopens_with_the_settings_that_it_had(name, env, algorithm, options):
    """Under 0.1.0, these changed other values of the preset too."""
    expected = unpack(name)["settings"]
    shutil.copy(FIXTURES / "format1-imitation/policy.safetensors", "start.safetensors")
    study = upslope.tune(env, algorithm, steps=24, trials=3, eval_episodes=1, out="a", progress=False, **options)
    values = json.loads(json.dumps(study.settings.values()))
    assert {name: values.pop(name) for name in expected} == expected
    assert not any(values.values())  # the settings that came later are off


@pytest.mark.parametrize("suffix", ["csv", "npz"])
def test_a_recording_teaches(suffix):
    recording = FIXTURES / f"recordings1/steps.{suffix}"
    steps = (FIXTURES / "recordings1/steps.csv").read_text().count("rule.py:lean")
    assert upslope.imitate(recording, "CartPole-v1", updates=10, eval_episodes=0, progress=False).steps == steps


def test_a_saved_es_agent_and_its_keys():
    expected = unpack("format1-es-agent")
    agent = ESAgent(torch.nn.Linear(3, 2), upslope.ES(), seed=7)
    agent.load("a/agent.safetensors")
    for key, output in zip(expected["keys"], expected["outputs"], strict=True):
        agent.apply(key)
        assert agent.predict([1.0, 2.0, 3.0]).tolist() == pytest.approx(output, abs=1e-6)
    agent.update(expected["keys"], expected["rewards"])
    assert agent.model.weight.flatten().tolist() == pytest.approx(expected["final_weights"], abs=1e-6)
    assert agent.add_noise().to_json() == expected["next_key"]


@pytest.mark.slow
def test_a_saved_a2c_agent():
    class Net(torch.nn.Linear):
        def forward(self, obs):
            return super().forward(obs).split([2, 1], dim=1)

    expected, agent = unpack("format1-a2c-agent"), A2CAgent(Net(4, 3))
    agent.load_state_dict(torch.load("a/state.pt"))
    assert agent.value(np.array(expected["obs"])) == pytest.approx(expected["values"], abs=1e-6)
    assert agent.step == 6
    agent.learn(np.array(expected["obs"]), np.zeros(6, int), advantages=np.ones(6), target_values=np.ones(6))
    assert agent.step == 12


@pytest.mark.slow
def test_a_race_reopens_and_is_extended():
    expected = unpack("search3-solve")
    options = {"against": "control:line", "workers": 1, "out": "a", "progress": False}
    finished = upslope.solve("control:Free", steps=6000, **options)
    assert (finished.winner.name, finished.evaluation.mean_return) == (expected["winner"], expected["mean_return"])
    longer = upslope.solve("control:Free", steps=9000, **options)
    assert set(finished.candidates) < set(longer.candidates)


def test_a_race_reopens_with_its_certificate():
    expected, options = unpack("search4-solve"), {"workers": 1, "out": "a", "progress": False}
    finished = upslope.solve("Pendulum-v1", steps=60_000, require="action_travel <= 50", **options)
    assert (finished.winner.name, finished.evaluation.mean_return) == (expected["winner"], expected["mean_return"])
    assert finished.evaluation.requirements[0].episodes == expected["episodes"]
    assert upslope.load("a").origin.certificate[0]["episodes"] == expected["episodes"]


def test_a_rules_search_reopens():
    expected, options = unpack("search3-rule"), {"trials": 4, "eval_episodes": 2, "out": "a", "progress": False}
    study = upslope.tune("control:Free", "control:line", search=["slope=0:4", "offset=-2:2"], **options)
    assert study.settings == expected["settings"]
