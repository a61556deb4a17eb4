"""The report shows what a policy does, from observations that its final evaluation kept."""

import re
import shutil
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from safetensors.numpy import load_file
from sets import Shelf
from toy_models import Shared
from toys import Gates, Toy, train

import upslope
from upslope.evaluation import importance, visited
from upslope.reports import charts
from upslope.reports.groups import find
from upslope.storage.run_folder import RunFolder

KEPT = "eval-observations.safetensors"


class Dials(Toy):
    """Two uniform numbers and a category, for ten steps."""

    observation_space = spaces.Dict({"dials": spaces.Box(0, 1, (2,)), "mode": spaces.Discrete(3, start=5)})
    action_space = spaces.Box(-1, 1, (1,))
    observation_names, action_names = ("<b>ignored</b>", "used", "mode"), ("push",)

    def start(self):
        return {"dials": self.np_random.random(2, np.float32), "mode": self.np_random.integers(5, 8)}

    def advance(self, action):
        return self.start(), 0.0, False, self.t == 10, {}


def linear(weights, out="a"):
    """A run's folder, whose policy is given these weights afterwards."""
    policy = train(
        Dials, "ppo", no_preset=True, hidden=(), normalize_obs=False, steps=1, eval_episodes=200, out=out
    ).policy
    policy._core.tensors()["actor.0.weight"][:, 0], policy._core.tensors()["actor.0.bias"][:] = weights, 0
    policy._core.save(Path(out, "policy.safetensors"))
    visited.save(RunFolder(Path(out), None), visited.load(Path(out))._replace(policy=policy._core.digest().hex()))
    return policy._core


def report(cli, folder="a"):
    assert cli("report", folder).code == 0
    return Path(folder, "report.html").read_text(encoding="utf-8")


def test_importance_is_the_mean_change_under_a_shuffle():
    policy = linear([0, 1, 0, 0, 0])
    found = importance.measure(policy, visited.load(Path("a")))
    assert found.effects[0] == pytest.approx([0, 1 / 3, 0], abs=0.02)  # the mean distance of two uniform numbers
    assert found.actions[0].values == pytest.approx(found.observations[1].values, abs=1e-6)
    assert set(found.observations[2].values) == {5, 6, 7}


def test_a_category_is_shuffled_whole():
    found = importance.measure(linear([0, 0, 0, 0, 1]), visited.load(Path("a")))
    assert found.effects[0] == pytest.approx([0, 0, 4 / 9], abs=0.04)  # just one of two draws is the third option


def test_the_report_ranks_observations_and_keeps_their_names_text(cli):
    linear([0.1, 0.5, 0, 0, 0])
    titles = re.findall(r"<b>action.push against observation.(.*?)</b>", report(cli))
    assert titles == ["used", "&lt;b&gt;ignored&lt;/b&gt;"]


def test_a_constant_action_is_said_to_be(cli):
    linear([0] * 5)
    assert "action.push was 0 at every step" in report(cli)


@pytest.mark.parametrize(
    ("env", "options"),
    [
        ("Pendulum-v1", {"frame_stack": 3, "observe_action": True, "rate_limit": 0.01}),
        ("Pendulum-v1", {"recurrent": 4}),
        (Gates, {}),
    ],
)
def test_the_replayed_actions_are_those_of_the_evaluation(env, options):
    policy = train(env, steps=500, eval_episodes=3, out="a", **options).policy
    upslope.evaluate(policy, env, episodes=3, record="steps.npz")  # the same episodes
    (action,) = importance.measure(policy._core, visited.load(Path("a"))).actions
    assert action.values == pytest.approx(np.load("steps.npz")["action"].ravel(), abs=1e-5)


def test_only_the_first_steps_are_kept():
    train("Pendulum-v1", steps=1, eval_episodes=11, out="a")
    kept = load_file(f"a/{KEPT}")
    assert kept["obs"].shape == (2000, 3)
    assert np.flatnonzero(kept["starts"]).tolist() == list(range(0, 2000, 200))


@pytest.mark.slow
def test_a_race_and_an_imitation_are_drawn_too(cli):
    upslope.solve("CartPole-v1", steps=20_000, workers=1, out="a", progress=False)
    upslope.imitate(lambda obs: int(obs[2] > 0), "CartPole-v1", steps=500, updates=300, eval_episodes=9, out="b")
    assert "action against observation." in report(cli)
    assert re.search(r"<b>action against (\S+)</b>", report(cli, "b"))[1] == "observation.2"


@pytest.mark.parametrize(
    ("env", "options", "said"),
    [
        ("CartPole-v1", {"eval_episodes": 0}, "has no observations from a final"),
        ("Pendulum-v1", {"model": Shared}, "not for a CNN or your own model"),
        (Shelf, {"entities": True}, "not drawn for entities"),
    ],
)
def test_it_says_why_nothing_is_drawn(cli, env, options, said):
    train(env, steps=1, out="a", **{"eval_episodes": 1} | options)
    assert said in report(cli)


def test_a_damaged_or_foreign_file_costs_only_those_charts(cli):
    train("CartPole-v1", steps=1, eval_episodes=1, out="a")
    train("Pendulum-v1", steps=1, eval_episodes=1, out="b")
    shutil.copy(f"b/{KEPT}", "a")
    assert "has no observations from a final" in report(cli)
    Path("a", KEPT).write_text("mine")
    assert "It cannot be drawn" in report(cli)
    upslope.resume("a", steps=5000, progress=False)
    assert Path("a", KEPT).read_text() == "mine"


def test_training_and_held_out_returns_share_a_chart_with_the_rule(cli):
    options = {"eval_env_kwargs": {"g": 9.0}, "eval_episodes": 1, "eval_every": 2000, "against": "random"}
    train("Pendulum-v1", steps=6000, out="a", **options)
    chart = re.search(r"<b>Return</b>.*?</figure>", report(cli), re.DOTALL)[0]
    assert all(part in chart for part in ("held-out", 'id="training"', 'id="evaluation"', 'id="rule"'))


def test_the_rule_is_drawn_on_the_episodes_of_each_evaluation(monkeypatch):
    run = train("Blackjack-v1", steps=4000, eval_episodes=50, eval_every=1000, against=lambda obs: 0, out="a")
    monkeypatch.setattr(charts, "to_svg", lambda axes, label: {line.get_gid(): line.get_ydata() for line in axes.lines})
    lines = charts.returns(find(["a"]), "steps")
    assert lines["evaluation"][-1] == run.mean_return
    assert lines["rule"][-1] == run.evaluation.against["<lambda>"].mean_return != lines["rule"][0]


def test_a_second_copy_of_the_task_is_not_called_held_out(cli):
    train(gymnasium.make("CartPole-v1"), steps=1000, eval_env=gymnasium.make("CartPole-v1"), eval_episodes=1, out="a")
    assert "held-out" not in report(cli)


def test_a_run_that_went_on_is_not_drawn_on_its_earlier_observations(cli):
    train("Pendulum-v1", steps=1, eval_episodes=1, out="a")
    earlier = Path("a", KEPT).read_bytes()
    assert "Each dot" in report(cli)
    upslope.resume("a", steps=5000, progress=False)
    Path("a", KEPT).write_bytes(earlier)
    assert "Each dot" not in report(cli)


def test_ticks_with_a_large_offset_are_told_apart():
    axes = charts.new_axes()
    axes.set_ylim(101_300, 101_350)
    charts.label_ticks(axes.yaxis)
    assert [label.get_text() for label in axes.get_yticklabels()][:2] == ["101300", "101310"]


def test_stored_observations_open():
    kept = visited.load(Path(__file__).parents[1] / "fixtures/format6-observations")
    assert kept.starts.tolist() == [True, False, False, False, False] * 2
    assert all(gymnasium.make("Pendulum-v1").observation_space.contains(obs) for obs in kept.obs)
    assert np.hypot(kept.obs[:, 0], kept.obs[:, 1]) == pytest.approx(1)  # a cosine and a sine
