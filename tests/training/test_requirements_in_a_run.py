import json
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from limits import Offers, Throttle
from safetensors import safe_open
from toys import train

import upslope
from upslope.errors import RunError, UsageError

BOTH = ["max(heat) <= 0.8 in 90%", "total <= 6"]


def certified(env, algorithm="ppo", **options):
    return upslope.train(env, algorithm, **{"steps": 40_000, "progress": False} | options)


@pytest.mark.parametrize("algorithm", ["ppo", "a2c", "es"])
@pytest.mark.parametrize(
    ("env", "text", "best"),
    [
        (Throttle, "sum(heat) <= 3", 3),
        (Throttle, "total <= 3", 3),
        (Throttle, "max(heat) <= 0.8 in 95%", 10 * (0.8 - 0.05 * 2.568)),
        (Offers, "mean(taken) <= 0.3", 2.55),
    ],
)
def test_it_comes_near_the_best_return_within_the_limit(env, text, best, algorithm):
    run = certified(env, algorithm, require=text, steps=60_000, env_backend="gymnasium" if env is Offers else "auto")
    assert run.evaluation.certified
    assert 0.85 * best < run.mean_return < 1.05 * best


def test_the_units_of_a_figure_do_not_matter():
    """Powers of two scale without rounding, so the weights are the very same."""
    runs = [
        train(
            Throttle,
            steps=8000,
            env_kwargs={"unit": unit},
            require=[f"max(heat) <= {0.5 * unit} in 90%", f"total <= {3 * unit}"],
        )
        for unit in (1.0, 1024.0)
    ]
    assert np.array_equal(runs[0].last_policy.weights, runs[1].last_policy.weights)
    assert not np.array_equal(runs[0].last_policy.weights, train(Throttle, steps=8000).policy.weights)


@pytest.mark.parametrize("algorithm", ["ppo", "es"])
def test_one_that_never_binds_changes_no_weight(algorithm):
    free = train(Throttle, algorithm, steps=5000, require="max(heat) <= 5 in 99%")
    assert np.array_equal(free.last_policy.weights, train(Throttle, algorithm, steps=5000).policy.weights)


def test_an_impossible_one_is_broken_and_the_policy_is_saved(cli):
    said = cli(
        "train", "ppo", "limits:Throttle", "--steps", 5000, "--require", "sum(heat) <= -1", "--out", "a", "--json"
    )
    assert (said.code, said.json["requirements"][0]["met"]) == (1, False)
    assert "sum(heat) <= -1 is broken" in said.err
    assert "export" not in said.err
    assert upslope.load("a").origin.certificate[0]["met"] is False
    assert cli("resume", "a").code == 1


def test_the_file_the_progress_and_the_report_tell_of_them(cli):
    said = cli("train", "ppo", "limits:Throttle", "--steps", 20_000, "--require", *BOTH, "--out", "a", "--json")
    assert said.code == 0
    assert "max(heat) 0." in said.err
    for name in ("policy", "best"):
        with safe_open(f"a/{name}.safetensors", "numpy") as file:
            assert json.loads(file.metadata()["upslope"])["origin"]["certificate"] == said.json["requirements"]
    assert cli("report", "a").code == 0
    page = Path("a/report.html").read_text()
    assert page.count('id="limit"') == 2
    assert "total &lt;= 6 is met" in page


def test_a_certificate_stays_with_the_weights_that_were_tested():
    first = certified(Throttle, steps=6000, require=BOTH, out="a")
    assert upslope.resume("a", env=Throttle, progress=False).evaluation == first.evaluation
    assert not train(Throttle, steps=500, init="a").policy.origin.certificate
    seen = []

    def look(run):
        seen.extend([*run.policy.origin.certificate, *run.best_policy.origin.certificate])

    longer = upslope.resume("a", env=Throttle, steps=7000, progress=False, on_iteration=look)
    assert not seen
    assert longer.policy.origin.certificate[0]["episodes"] == len(longer.evaluation.returns)
    assert longer.policy is longer.last_policy or not longer.last_policy.origin.certificate


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["gymnasium", "native"])
@pytest.mark.parametrize("algorithm", ["ppo", "a2c", "es"])
def test_workers_and_resume_give_the_same_bits(algorithm, backend):
    options = {"steps": 9000, "require": [*BOTH, "action_travel <= 0.2", "sum(heat) <= 3"], "env_backend": backend}
    whole = certified("limits:Throttle", algorithm, **options)
    certified("limits:Throttle", algorithm, **options, out="a", workers=2, on_iteration=lambda run: run.steps > 6500)
    resumed = upslope.resume("a", progress=False)
    assert np.array_equal(resumed.last_policy.weights, whole.last_policy.weights)
    assert np.array_equal(resumed.policy.weights, whole.policy.weights)
    assert resumed.evaluation == whole.evaluation


def test_a_compiled_class_trains_as_its_python_form_does():
    options = {"steps": 4000, "require": ["max(heat) <= 0.5 in 90%", "total <= 3", "action_travel <= 0.1"]}
    python, compiled = (train(Throttle, env_backend=each, **options) for each in ("gymnasium", "native"))
    assert compiled.last_policy.weights == pytest.approx(python.last_policy.weights, abs=1e-4)
    assert compiled.metrics["multiplier/total <= 3"] == pytest.approx(python.metrics["multiplier/total <= 3"])


def _counter(space):
    def step(state, action, params, rng):
        state[0] = action[0] + action[1] + rng.random()
        return state[0], False

    parts = (lambda state, params, rng: None), step, (lambda state, obs, params: None)
    sizes = {
        "state_size": 1,
        "max_episode_steps": 5,
        "observation_space": spaces.Box(0, 1, (1,)),
        "action_space": space,
    }
    return upslope.NativeEnv(*parts, **sizes, info={"load": lambda state, params: state[0]})


def test_a_native_env_gives_its_info_at_every_step():
    run = certified(_counter(spaces.MultiDiscrete([3, 3])), require="max(load) <= 3 in 90%", steps=20_000)
    assert (run.env_backend, run.evaluation.certified) == ("native", True)
    assert run.mean_return == pytest.approx(5 * 2.5, abs=0.3)


def test_a_native_env_leaves_whole_actions_as_they_were_for_a_policy_that_observes_them():
    env, options = _counter(spaces.MultiDiscrete([3, 3])), {"steps": 300, "observe_action": True}
    python, native = (train(env, env_backend=each, **options).policy for each in ("gymnasium", "native"))
    assert native._core.normalizer.stats[0] == pytest.approx(python._core.normalizer.stats[0], abs=0.15)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "options"),
    [
        (Throttle, {"engine": "torch"}),
        (Throttle, {"recurrent": 8, "frame_stack": 2}),
        (Throttle(), {}),
        (gymnasium.vector.SyncVectorEnv([Throttle] * 4), {}),
        (lambda: gymnasium.vector.SyncVectorEnv([Throttle] * 4), {}),
        (Throttle, {"eval_env_kwargs": {"noise": 0.02}}),
    ],
    ids=["torch", "memory", "instance", "vector", "vector factory", "held out"],
)
def test_it_works_with_the_other_features(env, options):
    run = certified(env, require="sum(heat) <= 3", **options)
    assert run.evaluation.certified
    assert run.mean_return > 2


@pytest.mark.parametrize("backend", ["gymnasium", "native"])
def test_a_name_that_info_lacks_exits_with_2_and_leaves_nothing(cli, backend):
    said = cli("train", "ppo", "limits:Throttle", "--require", "max(hot) <= 1", "--env-backend", backend, "--out", "a")
    assert said.code == 2
    assert "heat, total" in said.err
    assert not Path("a").exists()


class Failing(Throttle):
    def step(self, action):
        obs, reward, terminated, truncated, info = super().step(action)
        return obs, reward, terminated, truncated, {"heat": np.nan if info["heat"] > 1.1 else info["heat"]}


@pytest.mark.parametrize("backend", ["gymnasium", "native"])
def test_a_figure_that_turns_nan_stops_the_run(backend):
    with pytest.raises(RunError, match=r"info\['heat'\] is missing, or is not a finite number"):
        train(Failing, steps=50_000, require="max(heat) <= 2", env_backend=backend)


@pytest.mark.parametrize(("env", "algorithm"), [(Throttle, "sac"), (Offers, "dqn")])
def test_off_policy_learners_name_those_that_can(env, algorithm):
    with pytest.raises(UsageError, match="train with ppo"):
        train(env, algorithm, require="return >= 1")


def test_a_target_return_does_not_stop_a_policy_that_breaks_them():
    run = certified(Throttle, steps=10_000, require="sum(heat) <= 3", target_return=4, eval_every=500)
    assert run.stop_reason == "steps"
