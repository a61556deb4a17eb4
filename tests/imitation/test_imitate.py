import json
import runpy
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv
from toys import NESTED, Anything, Cue, Gates, Sign, Toy, bits, lively, one, train

import upslope

EXAMPLE = Path(__file__).parents[2] / "examples/water_heater.py"
imitate = partial(upslope.imitate, steps=1500, updates=800, eval_episodes=20, progress=False)


class Drift(Toy):
    """A point that runs away from zero unless it is pushed back."""

    observation_space, action_space = spaces.Box(-np.inf, np.inf, (1,)), spaces.Box(90, 110, (1,))

    def start(self):
        self.x = self.np_random.uniform(-1, 1)
        return one(self.x)

    def advance(self, action):
        self.x = 1.1 * self.x + float(action[0]) - 100 + 0.1 * self.np_random.normal()
        return one(self.x), -(self.x**2), False, self.t == 20, {}


def push(obs, gain=1.1):
    return np.clip(100 - gain * obs, 90, 110)


def best_gate(obs, mask):
    return np.where(mask, obs, -np.inf).argmax()


def test_a_rule_is_copied_and_reported_beside_its_teacher(cli):
    Path("rule.py").write_text("def sign(obs):\n    return int(obs[0] > 0)")
    code, out, err = cli("imitate", "rule.py:sign", "toys:Sign", "--steps", 100, "--updates", 200, "--json")
    result = json.loads(out)
    assert (code, result["mean_return"], result["teacher_return"], result["held_out_error"]) == (0, 1, 1, 0)
    assert f"train ppo toys:Sign --init {result['out']}" in err
    assert cli("eval", result["out"], "--json").json["mean_return"] == 1
    assert cli("report", result["out"]).code == 0
    assert "--init" in cli("resume", result["out"]).err
    assert "already holds a run" in cli("imitate", "rule.py:sign", "toys:Sign", "--out", result["out"]).err


@pytest.mark.slow
def test_real_actions_in_their_own_units_and_the_same_bits():
    run = imitate(push, Drift)
    for x in (-0.8, 0, 0.5):
        assert run.policy.predict(one(x)) == pytest.approx(100 - 1.1 * x, abs=0.02)
    assert run.evaluation.against["teacher"] == upslope.evaluate(push, Drift, 20)
    assert bits(imitate(push, Drift)) == bits(run) != bits(imitate(push, Drift, seed=1))


@pytest.mark.slow
@pytest.mark.parametrize("env", [Gates, lambda: SyncVectorEnv([Gates] * 3)])
def test_masks(env):
    run = imitate(best_gate, env)
    assert run.policy._core.masked
    assert run.mean_return > 0.98 * run.metrics["teacher_return"]
    rng = np.random.default_rng(0)
    pairs = [(rng.uniform(-1, 1, 3), rng.permutation(3) > 0) for _ in range(500)]
    explored = np.mean([run.policy.sample(*pair, seed=i) != run.policy.predict(*pair) for i, pair in enumerate(pairs)])
    assert 0.015 < explored < 0.1


def test_a_teacher_that_ignores_the_mask_is_told_of(caplog):
    class Lenient(Gates):
        def advance(self, action):
            return self.start(), 0.0, False, self.t >= 9, {}

    assert imitate(lambda obs: 0, Lenient, updates=50).policy.predict([0, 0, 0], [1, 1, 0]) == 0
    assert "the mask forbids" in caplog.text


@pytest.mark.slow
def test_the_teacher_is_asked_on_the_students_own_states():
    class Ledge(Toy):
        """The teacher never steps off it, so its own episodes cannot show the way back."""

        def start(self):
            self.off = False
            return one(0)

        def advance(self, action):
            self.off = action != self.off
            return one(self.off), 0.0, False, self.t == 20, {}

    assert [imitate(lambda obs: int(obs[0]), Ledge).policy.predict(one(x)) for x in (0, 1)] == [0, 1]


@pytest.mark.slow
def test_a_policy_teaches_a_smaller_one_in_nested_spaces():
    box = spaces.Box(-1, 1, (2,))
    teacher = lively(box, NESTED)
    assert imitate(teacher, lambda: Anything(box, NESTED), hidden=[32]).metrics["held_out_error"] < 0.1


class Remembering:
    def reset(self):
        self.door = None

    def predict(self, obs):
        self.door = obs.argmax() if self.door is None else self.door
        return self.door if obs[3] else 3


@pytest.mark.slow
@pytest.mark.parametrize("memory", [{"recurrent": 8}, {"frame_stack": 4, "observe_action": True}])
def test_a_teacher_with_memory_needs_a_student_with_one(memory, capsys):
    env = partial(Cue, 3)
    assert imitate(Remembering(), env, updates=100, steps=300, progress=True).mean_return < 0.6
    assert "--frame-stack or --recurrent" in capsys.readouterr().err
    student = imitate(Remembering(), env, updates=300, steps=300, **memory).policy
    assert upslope.evaluate(train(env, "ppo", init=student, steps=2000).policy, env, 20).mean_return == 1


@pytest.mark.parametrize(("name", "episodes"), [("log.csv", 60), ("log.npz", 9)])
def test_a_recording_gives_its_held_out_error(name, episodes, capsys):
    rng = np.random.default_rng(0)
    upslope.evaluate(lambda obs: push(obs) + 0.1 * rng.normal(), Drift, episodes, record=name)
    run = upslope.imitate(name, Drift, updates=500, eval_episodes=0)
    assert run.steps == 20 * episodes
    assert run.policy.predict(one(0.3)) == pytest.approx(100 - 0.33, abs=0.1)
    error = float(capsys.readouterr().err.partition("action is off by ")[2].split()[0])
    assert error == pytest.approx(0.1, rel=0.35)  # the noise in the log, which nothing can predict


@pytest.mark.parametrize(
    ("teacher", "options", "said"),
    [
        ("random", {}, "nothing to learn"),
        ("none.csv", {}, "cannot read none.csv"),
        ("none.csv", {"steps": 5}, "cannot be asked"),
        (push, {"workers": 2}, "not a setting of imitate"),
        (push, {"steps": 1e13}, "lower steps"),
        (lambda obs: "up", {}, "no action of"),
    ],
)
def test_what_cannot_be_imitated_leaves_nothing_behind(teacher, options, said):
    with pytest.raises(upslope.UsageError, match=said):
        upslope.imitate(teacher, Drift, out="a", progress=False, **options)
    assert not Path("a").exists()


@pytest.mark.slow
def test_ppo_fits_the_critic_first_and_keeps_a_good_policy(caplog):
    student, seen = imitate(push, Drift).policy, []

    def watch(run):
        seen.append((run.steps, run.policy.predict(one(0.5)).item(), run.policy.value(one(0))))

    run = train(Drift, "ppo", init=student, steps=20_000, on_iteration=watch)
    steps, actions, values = np.transpose(seen)
    warm = steps <= run.settings.critic_warmup
    assert (actions[warm] == student.predict(one(0.5))).all()
    assert values[warm][-1] < 0
    assert (actions[~warm] != student.predict(one(0.5))).any()
    before, after = (upslope.evaluate(policy, Drift, 50).mean_return for policy in (student, run.policy))
    assert after > 1.15 * before
    assert max(row["approx_kl"] for row in run.history) < 0.01
    assert not caplog.text
    train(Drift, upslope.PPO(), init=student, steps=1)
    assert "may wreck" in caplog.text


def test_restraint_survives_a_resume_and_replaces_a_tuned_preset():
    student = imitate(lambda obs: int(obs[2] + obs[3] > 0), "CartPole-v1", updates=50, eval_episodes=0).policy
    options = {"init": student, "steps": 8000, "n_epochs": 2}
    whole = train("CartPole-v1", "ppo", **options)
    assert (whole.settings.critic_warmup, whole.settings.n_epochs) == (4000, 2)
    train("CartPole-v1", "ppo", out="a", on_iteration=lambda run: run.steps > 6000, **options)
    assert bits(upslope.resume("a", progress=False)) == bits(whole)
    assert train(Sign, "ppo", init=train(Sign, "ppo", steps=300).policy, steps=1).settings.kl_step is None


@pytest.mark.slow
def test_the_example_goes_the_whole_way(monkeypatch):
    monkeypatch.setattr(upslope, "imitate", partial(upslope.imitate, steps=5000, updates=2000, eval_episodes=10))
    assert runpy.run_path(str(EXAMPLE))["main"](steps=60_000).interval[0] > 0
    assert {"days.html", "heater.c", "heater.h"} == {path.name for path in Path().iterdir()}
