"""A rate limit belongs to the policy, in every form that it takes."""

import ctypes
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
import pandas
import pytest
import torch
from gymnasium import spaces
from rigs import Cart, calm
from toys import train

import upslope
from upslope import UsageError
from upslope.envs.task import Task
from upslope.evaluation.scoring import play
from upslope.policy.core import PolicyCore
from upslope.settings.options import EnvOptions

SEEN, LIMIT, STEPS = spaces.Box(-np.inf, np.inf, (3,)), 0.03, 10_000
LOW, HIGH = np.float32([-2, 270, -900, 5]), np.float32([7, 320, -0.1, 5])
REST = [0, 270, np.float32(-0.1), 5]
MEMORIES = [{}, {"frame_stack": 2, "observe_action": True}, {"recurrent": 4}]


def wild(actions=None, **network):
    """Random weights, under which the actions jump from bound to bound."""
    shape = {"hidden": [9], "activation": "tanh", "critic": True, "rate_limit": LIMIT}
    policy = PolicyCore(SEEN, actions or spaces.Box(LOW, HIGH), shape | network)
    policy.weights[:] = np.random.default_rng(0).normal(0, 0.4, policy.weights.size)
    return upslope.Policy(policy)


def observations():
    """Of any size, and held for long enough that the actions reach their bounds."""
    rng = np.random.default_rng(1)
    rows = rng.normal(size=(STEPS, 3)) * 10.0 ** rng.integers(-2, 4, (STEPS, 1))
    return rows.repeat(rng.choice([1, 1, 1, 40], STEPS), 0)[:STEPS].astype(np.float32)


def in_session(policy):
    return list(map(policy.session().predict, observations()))


def in_onnx(policy):
    policy.export("p.onnx")
    graph = onnxruntime.InferenceSession("p.onnx")
    state = np.zeros((1, graph.get_inputs()[-1].shape[1]), np.float32)
    for obs in observations():
        action, state, _ = graph.run(None, {"observation": obs[None], "state": state})
        yield action[0]


def in_torch(policy):
    module, state = policy.to_torch(), None
    for obs in torch.from_numpy(observations()):
        with torch.no_grad():
            action, state = module(obs[None], state=state)
        yield action[0].numpy()


def in_c(policy):
    if not shutil.which("gcc"):
        pytest.skip("needs gcc")
    state = ctypes.create_string_buffer(b"\x7f" * policy.export("p.c")["state"])
    strict = "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-Wconversion", "-Wdouble-promotion", "-Wshadow"
    subprocess.run(["gcc", *strict, "-O2", "-shared", "-fPIC", "p.c", "-o", "p.so", "-lm"], check=True)
    library = ctypes.CDLL(str(Path("p.so").absolute()))
    library.p_reset(state)
    for obs in observations():
        action = np.zeros(4, np.float32)
        assert not library.p_act(state, obs.ctypes, action.ctypes)
        yield action


@pytest.mark.slow
@pytest.mark.parametrize("memory", MEMORIES, ids=lambda memory: next(iter(memory), "plain"))
@pytest.mark.parametrize("form", [in_session, in_onnx, in_torch, in_c])
def test_it_is_never_exceeded(form, memory):
    wild(**memory).save("p.safetensors")
    policy = upslope.load("p.safetensors")
    actions, ranges = np.array([REST, *form(policy)], float), HIGH.astype(float) - LOW
    largest = np.abs(np.diff(actions, axis=0)).max(0)
    assert (largest <= LIMIT * ranges).all()
    assert largest == pytest.approx(LIMIT * ranges, rel=1e-3)
    assert ((actions >= LOW) & (actions <= HIGH)).all()
    assert (np.abs(actions[1:] - in_session(policy)) <= 1e-3 * ranges).all()


def test_it_leaves_alone_an_action_that_is_within_reach_and_any_choice():
    space, obs = spaces.Tuple([spaces.Discrete(5), spaces.Box(-1, 1, (2,))]), np.float32([1, 2, 3])
    session, (choice, target) = wild(space).session(), wild(space, rate_limit=None).predict(obs)
    actions = [session.predict(obs) for _ in range(20)]
    assert actions[0][0] == choice != 0
    assert actions[0][1] == pytest.approx(2 * LIMIT * np.sign(target), rel=1e-4)
    assert actions[-1][1].tolist() == target.tolist()
    session.reset()
    assert session.predict(obs)[1].tolist() == actions[0][1].tolist()
    assert wild(space, observe_action=True).export("p.onnx")


def test_a_graph_holds_still_on_an_observation_that_is_not_finite():
    wild().export("p.onnx")
    feed = {"observation": np.float32([[np.nan, 0, 0]]), "state": np.float32([[1, 2, -3, 0]])}
    action, state, valid = onnxruntime.InferenceSession("p.onnx").run(None, feed)
    assert action[0] == pytest.approx(np.add(REST, [1, 2, -3, 0]))
    assert (state.tolist(), valid.tolist()) == ([[1, 2, -3, 0]], [False])


def test_it_holds_in_training_and_in_evaluation_and_is_inherited():
    class Checked(Cart):
        def step(self, action):
            assert abs(action[0] - (self.last if self.t else 0)) <= 0.2
            self.last = float(action[0])
            return super().step(action)

    student = upslope.imitate(calm, Cart, steps=300, updates=20, rate_limit=0.1, progress=False).policy
    run = train(Checked, init=student, steps=1000, eval_episodes=3)
    assert run.policy.rate_limit == 0.1
    assert train(Cart, init=student, steps=100, rate_limit=0.3).policy.rate_limit == 0.3
    with pytest.raises(UsageError, match=r"rate limit.*session"):
        run.policy.predict([0, 0])


@pytest.mark.parametrize("who", [lambda: calm, lambda: train(Cart, steps=500, rate_limit=0.001).policy])
def test_an_evaluation_reports_the_travel_that_the_plant_was_sent(who):
    result = upslope.evaluate(who(), Cart, 4, record="steps.csv")
    expected = pandas.read_csv("steps.csv").groupby("episode")["action"].diff().abs().sum() / 2 / 4
    assert result.action_travel == pytest.approx(expected, rel=1e-4)


def test_a_run_prints_its_travel(cli):
    said = cli("train", "ppo", "rigs:Cart", "--steps", 300, "--eval-episodes", 3, "--out", "a")
    printed = float(re.search(r"travel +(\S+) action ranges", said.err)[1])
    assert printed == pytest.approx(upslope.evaluate("a", episodes=3).action_travel, rel=0.01)


def test_compiled_episodes_have_the_same_travel():
    policy, task = train("Pendulum-v1", steps=500, rate_limit=0.01).policy, Task("Pendulum-v1", EnvOptions(), 5, "auto")
    measured = Task("Pendulum-v1", EnvOptions(require="action_travel <= 1"), 5, "auto")
    (figures,) = play(policy._core, measured.open(1), measured, 0, 40).figures.values()
    assert play(policy._core, task.open(1), task, 0, 40).action_travel == pytest.approx(np.mean(figures))
    assert upslope.evaluate("random", "CartPole-v1", 2).action_travel is None


@pytest.mark.parametrize(
    ("space", "cause"),
    [
        (spaces.Discrete(3), "continuous actions with finite bounds"),
        (spaces.Box(0, np.inf, (1,)), "continuous actions with finite bounds"),
        (spaces.Box(0, 9, (1,), int), "continuous actions with finite bounds"),
        (spaces.Box(1e6, 1e6 + 1, (1,)), "too small for float32"),
    ],
)
def test_actions_that_cannot_keep_one_are_refused(space, cause):
    with pytest.raises(UsageError, match=cause):
        wild(space)
