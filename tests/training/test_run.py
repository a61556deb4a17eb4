"""The loop: evaluation, stopping, metrics and the run folder."""

import json
import os
import signal
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from toys import Constant, Faulty, Sign, one, train

import upslope
from upslope import A2C, PPO, RunError, UsageError

ALGORITHMS = ["a2c", "ppo", "es"]


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("backend", ["native", "gymnasium"])
def test_the_same_seed_gives_the_same_weights(algorithm, backend):
    def weights(seed, **options):
        run = train("Pendulum-v1", algorithm, no_preset=True, steps=7000, seed=seed, env_backend=backend, **options)
        return run.policy.weights.tobytes()

    assert weights(1) == weights(1, eval_episodes=2, eval_every=2000) != weights(2)


@pytest.mark.slow
def test_threads_do_not_change_the_weights(python):
    script = """
import hashlib, upslope
for algorithm in upslope.PPO(hidden=[256, 256], n_steps=32, batch_size=256), upslope.ES(population=96):
    run = upslope.train("CartPole-v1", algorithm, steps=5000, progress=False)
    print(hashlib.sha256(run.policy.weights).hexdigest())
"""
    assert len({python(script, env=os.environ | {"NUMBA_NUM_THREADS": count}) for count in "13"}) == 1


@pytest.mark.slow
def test_training_in_a_thread_outlives_the_main_one(python):
    script = """
import threading, upslope
def both(wait):
    wait()
    print([upslope.train("Pendulum-v1", name, no_preset=True, steps=1, progress=False).steps for name in ("ppo", "es")])
both(lambda: None)
threading.Thread(target=both, args=[threading.main_thread().join]).start()
"""
    assert python(script).splitlines() == [str([8 * 256, 32 * 200])] * 2


@pytest.mark.slow
def test_training_does_not_import_torch(python):
    assert (
        python("import sys, upslope; upslope.train('CartPole-v1', steps=300); print('torch' in sys.modules)") == "False"
    )


def test_a_run_ends_with_the_first_iteration_that_reaches_its_steps(tmp_path):
    run = train("CartPole-v1", A2C(), steps=101)
    assert (run.steps, run.stop_reason, run.mean_return, list(tmp_path.iterdir())) == (120, "steps", None, [])


def test_the_run_folder():
    run = train("CartPole-v1", "ppo", steps=3000, out="a", eval_episodes=2, eval_every=1000)
    assert {"config.toml", "metrics.jsonl", "policy.safetensors", "best.safetensors"} <= set(os.listdir("a"))
    assert [json.loads(line) for line in Path("a/metrics.jsonl").read_text().splitlines()] == run.history
    assert [row["steps"] for row in run.history if "eval_return" in row] == [1024, 2048, 3072]
    assert np.array_equal(upslope.load("a").weights, run.policy.weights)
    again = train("CartPole-v1", "ppo", config="a/config.toml")
    assert np.array_equal(again.policy.weights, run.policy.weights)


def test_an_existing_run_is_never_overwritten():
    train(Sign, "a2c", steps=1, out="a")
    before = {path: path.read_bytes() for path in Path("a").iterdir()}
    with pytest.raises(UsageError, match="already holds a run"):
        train(Sign, "a2c", steps=1, out="a", seed=1)
    assert {path: path.read_bytes() for path in Path("a").iterdir()} == before


@pytest.mark.slow
def test_history_is_averaged_to_about_a_thousand_rows():
    run = train("CartPole-v1", A2C(learning_rate="linear:1e-3"), steps=200_000)
    assert 900 < len(run.history) < 1100
    before, row = run.history[500:502]
    assert row["learning_rate"] == pytest.approx(1e-3 * (1 - (before["steps"] + row["steps"] - 40) / 2 / 200_000))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_metric_is_documented(algorithm):
    manual = (Path(__file__).parents[2] / "docs/runs.md").read_text()
    run = train("CartPole-v1", algorithm, steps=3000, eval_episodes=1, plateau_patience=1)
    assert [name for name in run.metrics if f"`{name}`" not in manual] == []
    assert {name for row in run.history for name in row} == set(run.metrics)


def test_episode_metrics():
    metrics = train(partial(Constant, 4, reward=0.5), A2C(), steps=800).metrics
    assert (metrics["episodes"], metrics["episode_return"], metrics["episode_length"]) == (200, 2, 4)


def test_a2c_reports_how_far_a_step_moved_the_policy():
    kl = [train("CartPole-v1", A2C(learning_rate=rate), steps=1).metrics["approx_kl"] for rate in (0, 1e-2)]
    assert kl[0] < 1e-9 < 1e-4 < kl[1]


def test_on_iteration_can_stop_the_run():
    seen = []
    run = train(Sign, A2C(), on_iteration=lambda run: seen.append(run.metrics["steps"]) or run.steps >= 120)
    assert (seen, run.stop_reason) == ([40, 80, 120], "callback")


def test_target_return():
    run = train("CartPole-v1", "ppo", target_return=475, eval_episodes=10)
    assert run.stop_reason == "target_return"
    assert run.steps < 100_000
    assert run.mean_return >= 475


def test_max_seconds():
    run = train(Sign, A2C(), steps=1e12, max_seconds=0.05, on_iteration=lambda run: time.sleep(0.01))
    assert run.stop_reason == "max_seconds"


def test_evaluation_uses_the_held_out_environment():
    run = train(
        Constant,
        A2C(),
        env_kwargs={"reward": 1},
        eval_env=partial(Constant, reward=5),
        steps=200,
        eval_episodes=2,
    )
    assert (run.metrics["episode_return"], run.mean_return) == (3, 15)
    assert train(Constant, A2C(), eval_env_kwargs={"reward": 2}, steps=1, eval_episodes=1).mean_return == 6


def test_the_best_policy_is_kept():
    class Fading(Constant):
        def start(self):
            self.reward = next(rewards)
            return one()

    # Three periodic scores; the last policy's; two that show episodes to differ; both on a new one; each on the last.
    rewards, weights = iter([1, 7, 2, 3, 8, 9, 6, 4, 3.5, 5]), []
    options = {"eval_env": partial(Fading, 1), "eval_every": 40, "eval_episodes": 1, "steps": 160, "out": "a"}
    run = train(Sign, A2C(), on_iteration=lambda run: weights.append(run.policy.weights.copy()), **options)
    assert (run.best_return, run.mean_return) == (5, 3.5)  # one episode shows no clear fall
    for policy in (run.best_policy, upslope.load("a/best.safetensors")):
        assert np.array_equal(policy.weights, weights[1])
    assert np.array_equal(upslope.load("a").weights, weights[3])


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_evaluation_is_a_small_share_of_the_steps(algorithm):
    class Counted(Constant):
        def advance(self, action):
            evaluated.append(1)
            return super().advance(action)

    evaluated = []
    run = train(partial(Constant, 50), algorithm, steps=30_000, eval_env=partial(Counted, 50), eval_episodes=10)
    assert 1000 < len(evaluated) <= run.steps / 10 + 500


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_plateau_lowers_the_rate(algorithm):
    options = {
        "learning_rate": 0.5,
        "plateau_patience": 1,
        "plateau_factor": 0.5,
        "eval_every": 1,
        "eval_episodes": 1,
    }
    rates = []

    def note(run):
        rates.append(run.metrics["learning_rate"])
        return len(rates) == 6

    train(partial(Constant, reward=-200), algorithm, on_iteration=note, **options)
    assert rates == [0.5, 0.5, 0.5, 0.25, 0.25, 0.125]


@pytest.mark.parametrize("option", ["target_return", "plateau_patience"])
def test_what_depends_on_evaluation_needs_it(option):
    with pytest.raises(UsageError, match=f"{option} depends on evaluation"):
        train(Sign, "a2c", **{option: 1})


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1"])
def test_divergence_keeps_the_last_good_policy(algorithm, env, caplog):
    rate = "piecewise:0=1e-3,5000=1e38"
    run = train(env, algorithm, learning_rate=rate, optimizer="sgd", weight_decay=1, steps=300_000, out="a")
    assert run.stop_reason == "diverged"
    assert "last good policy" in caplog.text
    assert upslope.evaluate("a", episodes=1).lengths[0] > 0


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_an_exception_in_the_environment_says_where_and_keeps_the_policy(algorithm):
    with pytest.raises(ZeroDivisionError, match="the simulator broke") as caught:
        train(partial(Faulty, at=300), algorithm, steps=100_000, out="a")
    assert caught.value.__notes__ == ["Raised in environment 0, step 300."]
    assert caught.value.run.steps > 0
    assert np.array_equal(upslope.load("a").weights, caught.value.run.policy.weights)


@pytest.mark.parametrize(("fault", "message"), [("obs", "observation is nan"), ("reward", "the reward is inf")])
def test_a_bad_number_stops_the_run_before_any_update(fault, message):
    envs = iter([Sign(), Sign(), Faulty(fault, at=7)])
    with pytest.raises(RunError, match=f"environment 2, step 7: {message}") as caught:
        train(lambda: next(envs), PPO(n_envs=3, n_steps=5))
    good = train(Sign, PPO(n_envs=3, n_steps=5), steps=15).policy
    for name, tensor in caught.value.run.policy._core.tensors().items():
        assert np.array_equal(tensor, good._core.tensors()[name])


def test_ctrl_c_returns_the_run():
    handler = signal.getsignal(signal.SIGINT)  # a shell's background job ignores it
    run = train(Sign, A2C(), on_iteration=lambda run: run.steps == 80 and signal.raise_signal(signal.SIGINT))
    assert run.stop_reason == "interrupted"
    assert 80 <= run.steps <= 120
    assert signal.getsignal(signal.SIGINT) is handler


@pytest.mark.slow
def test_sampled_evaluation_follows_the_policys_odds(cli):
    policy = train(Sign, "a2c", hidden=(), steps=1, normalize_obs=False).policy
    policy._core.tensors()["actor.0.weight"][:], policy._core.tensors()["actor.0.bias"][:] = [[0, np.log(3)]], 0
    greedy, sampled, again = (upslope.evaluate(policy, Sign, 2000, sample=on) for on in (False, True, True))
    assert greedy.mean_return == 1
    assert sampled.mean_return == pytest.approx(0.75, abs=0.03)  # the odds are three to one for the right sign
    assert sampled.returns == again.returns
    train("CartPole-v1", "es", steps=1, out="es")
    assert "no distribution to sample" in cli("eval", "es", "--sample").err
