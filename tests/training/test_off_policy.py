"""SAC and DQN with the rest of upslope."""

import dataclasses
import logging
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces
from toys import Aim, Constant, Gates, Toy, bits, train, untimed

import upslope
from upslope import DQN, SAC, UsageError
from upslope.algorithms import replay_buffer
from upslope.jit import threads
from upslope.kernels.torch import devices
from upslope.storage import container

SMALL = {"hidden": (8,), "batch_size": 16, "n_envs": 2, "n_steps": 3, "learning_rate": 3e-3, "horizon": 0.5}
RUNS = {"sac": ("Pendulum-v1", SAC(**SMALL)), "dqn": ("CartPole-v1", DQN(**SMALL, target_update_interval=50))}
BOTH = pytest.mark.parametrize("name", RUNS)
resume = partial(upslope.resume, progress=False)


def small(name, **options):
    return train(*RUNS[name], **{"steps": 600, "max_episode_steps": 20, **options})


def halfway(run):
    return run.steps >= 300


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(replay_buffer, "BLOCK_BYTES", 4000)


@pytest.mark.slow
@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("options", [{}, {"buffer_size": 150, "optimizer": "rmsprop-tf", "frame_stack": 2}])
@BOTH
def test_stopping_halfway_leaves_no_trace(name, options):
    options = options | {"eval_episodes": 2, "eval_every": 100, "plateau_patience": 0, "checkpoint_seconds": 0}
    whole = small(name, **options)
    assert small(name, out="a", on_iteration=halfway, **options).steps < whole.steps
    resumed = resume("a")
    assert bits(resumed) == bits(whole)
    assert untimed(resumed.history) == untimed(whole.history)
    assert whole.metrics["plateau_cuts"] > 0


@BOTH
def test_an_extended_run_is_a_longer_one(name):
    small(name, out="a", steps=200, schedule_steps=200)
    assert bits(resume("a", steps=900)) == bits(small(name, steps=900, schedule_steps=200))


@pytest.mark.usefixtures("small_blocks")
def test_a_block_is_written_once_and_deleted_when_the_ring_has_dropped_it(monkeypatch):
    written, write = [], container.write_atomically
    monkeypatch.setattr(
        container, "write_atomically", lambda path, data: (written.append(path.name), write(path, data))
    )
    small("dqn", out="a", checkpoint_seconds=0, buffer_size=200)
    blocks = [name for name in written if name.startswith("replay")]
    assert len(blocks) == len(set(blocks)) > 6
    assert {path.name for path in Path("a/checkpoint-blocks").iterdir()} == set(blocks[-3:])


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize(("harm", "message"), [("missing", "is missing"), ("cut", "damaged"), ("other", "not written")])
def test_a_harmed_block_is_named(harm, message):
    for out, seed in (("a", 0), ("b", 1)):
        small("dqn", out=out, seed=seed, on_iteration=halfway)
    block = min(Path("a/checkpoint-blocks").iterdir())
    if harm == "missing":
        block.unlink()
    else:
        block.write_bytes(block.read_bytes()[:-9] if harm == "cut" else Path("b", *block.parts[1:]).read_bytes())
    with pytest.raises(UsageError, match=f"{block.name}.*{message}.*--init"):
        resume("a")


@pytest.mark.slow
def test_workers_change_no_bit():
    assert bits(small("sac", workers=2, steps=300)) == bits(small("sac", steps=300))


def test_a_second_thread_changes_no_bit(monkeypatch):
    runs = []
    for count in (1, 2):
        monkeypatch.setattr(threads, "count", lambda count=count: count)
        runs += [bits(small(name, hidden=(96, 96), batch_size=256, steps=200)) for name in RUNS]
    assert runs[:2] == runs[2:]


@pytest.mark.parametrize("mode", gymnasium.vector.AutoresetMode)
def test_a_vector_environment_gives_the_same_values(mode):
    envs = gymnasium.vector.SyncVectorEnv([partial(Constant, 2)] * 2, autoreset_mode=mode)
    settings = dataclasses.replace(RUNS["dqn"][1], gamma=0.5, horizon=None, normalize_reward=False, gradient_steps=-1)
    assert train(envs, settings, steps=1500, learning_rate="linear:0.03").policy.value([0.0]) == pytest.approx(
        2, abs=0.02
    )


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@BOTH
def test_the_engines_agree(name, device, monkeypatch):
    if not torch.cuda.is_available():
        monkeypatch.setattr(devices, "cuda", lambda: torch.device("cpu"))
    ours, theirs = (small(name, steps=200, **how).policy for how in ({}, {"engine": "torch", "device": device}))
    for key, tensor in ours._core.tensors().items():
        np.testing.assert_allclose(theirs._core.tensors()[key], tensor, atol=2e-3, err_msg=key)


class Lamp(Toy):
    """One step: the brighter half of a picture says which action pays."""

    observation_space = spaces.Box(0, 255, (36, 36, 1), np.uint8)

    def __init__(self, action_space):
        self.action_space = action_space

    def start(self):
        self.side = int(self.np_random.integers(2))
        return self.picture(self.side)

    def picture(self, side):
        return np.broadcast_to(np.uint8(255 * (np.arange(36) // 18 == side))[:, None], (36, 36, 1)).copy()

    def advance(self, action):
        return self.picture(self.side), -abs(float(np.sum(action)) - self.side), True, False, {}


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "space"), [(DQN, spaces.Discrete(2)), (SAC, spaces.Box(0, 1, (1,)))])
def test_images(kind, space):
    settings = kind(batch_size=8, train_freq=1, learning_rate=5e-4, learning_starts=50)
    options = {"ent_coef": 0.02} if kind is SAC else {}
    run, lamp = train(partial(Lamp, space), settings, steps=130, out="a", **options), Lamp(space)
    policy = upslope.load("a")
    assert run.engine == "torch"
    assert [float(np.sum(policy.predict(lamp.picture(side)))) for side in (0, 1)] == pytest.approx([0, 1], abs=0.3)
    assert policy.value(lamp.picture(0)) == run.policy.value(lamp.picture(0)) == pytest.approx(0, abs=0.3)


@BOTH
def test_your_own_model_resumes_to_the_same_bits(name):
    def model(observations, actions):
        layers = torch.nn.Linear(observations.shape[0], 8), torch.nn.BatchNorm1d(8), torch.nn.Dropout(0.2)
        return torch.nn.Sequential(*layers, torch.nn.Linear(8, 2))

    options = {"model": model, "steps": 160, "hidden": RUNS[name][1].__class__().hidden}
    small(name, out="a", on_iteration=lambda run: run.steps > 100, **options)
    whole = small(name, **options)
    assert bits(resume("a", model=model)) == bits(whole)
    assert whole.policy.model[1].running_mean.abs().sum() > 0


@pytest.mark.parametrize(("env", "name"), [(Aim, "sac"), ("Pendulum-v1", "sac"), (Gates, "dqn")])
def test_every_export_acts_as_the_policy_does(env, name):
    policy = train(env, RUNS[name][1], steps=300).policy
    obs = np.random.default_rng(0).uniform(-1, 1, (20, *policy.observation_space.shape)).astype(np.float32)
    masks = np.arange(3) != np.arange(20)[:, None] % 3 if policy._core.masked else [None] * 20
    expected = np.array(list(map(policy.predict, obs, masks)))
    policy.export("a.onnx")
    feeds = {"observation": obs} | ({"action_mask": masks} if policy._core.masked else {})
    np.testing.assert_allclose(onnxruntime.InferenceSession("a.onnx").run(None, feeds)[0], expected, atol=1e-5)
    np.testing.assert_allclose(policy.to_torch()(*map(torch.tensor, feeds.values())).detach(), expected, atol=1e-5)


@BOTH
def test_init_keeps_the_networks_and_their_units_and_plays_them_at_once(name):
    first = small(name, out="a").policy
    second = small(name, init="a", steps=96)
    for key, tensor in first._core.tensors().items():
        assert (
            key.startswith("obs_")
            or key in ("totals", "epsilon")
            or np.array_equal(second.policy._core.tensors()[key], tensor)
        )
    later = small(name, init="a").policy._core.normalizer
    assert (later.value_offset, later.reward_scale) == (
        first._core.normalizer.value_offset,
        first._core.normalizer.reward_scale,
    )


def test_a_temperature_that_is_asked_for_replaces_that_of_init():
    first = small("sac").policy
    assert small("sac", init=first, steps=96, ent_coef="auto_5").policy._core.tensors()["log_alpha"] == np.float32(
        np.log(5)
    )


def test_init_from_another_kind_of_network_names_who_can_go_on():
    dqn, ppo = small("dqn").policy, train("Pendulum-v1", "ppo", steps=1).policy
    with pytest.raises(UsageError, match=r"PPO cannot start from this policy.*with dqn"):
        train("CartPole-v1", "ppo", init=dqn)
    with pytest.raises(UsageError, match=r"SAC cannot start from this policy.*with ppo, a2c or es"):
        small("sac", init=ppo)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "space", "others"),
    [
        ("sac", spaces.Discrete(2), "dqn, ppo"),
        ("sac", spaces.Box(0, np.inf, (1,)), "ppo"),
        ("sac", spaces.Tuple([spaces.Discrete(2), spaces.Box(0, 1)]), "ppo"),
        ("dqn", spaces.Box(0, 1), "sac, ppo"),
        ("dqn", spaces.MultiDiscrete([2, 2]), "ppo"),
    ],
)
def test_other_actions_are_sent_to_an_algorithm_that_takes_them(name, space, others):
    with pytest.raises(UsageError, match=f"{name.upper()} takes .*: train with {others}"):
        train(type("Other", (Constant,), {"action_space": space}), name)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gradient_steps": 0}, "gradient_steps"),
        ({"buffer_size": 3}, "buffer_size: must be at least"),
        ({"buffer_size": 1e13, "steps": 1e13}, "memory.*lower buffer_size"),
        ({"train_freq": (1, "episode")}, "a number of steps"),
        ({"ent_coef": "auto_0"}, "above 0"),
        ({"loss": print}, "replaces that of A2C or PPO"),
        ({"recurrent": 8}, "not of sac"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(UsageError, match=message):
        small("sac", **options)


def test_a_huge_buffer_costs_only_what_the_budget_fills():
    assert bits(small("dqn", buffer_size=1e15)) == bits(small("dqn"))


def test_divergence_keeps_a_finite_policy():
    run = small("sac", optimizer="sgd", learning_rate=1e8, out="a")
    assert run.stop_reason == "diverged"
    assert np.isfinite(upslope.load("a").predict([0, 1, 0])).all()
    assert abs(upslope.load("a").value([0, 1, 0])) < 17 / (1 - run.settings.gamma)  # no step of Pendulum costs 17


@pytest.mark.slow
@pytest.mark.parametrize(("options", "most"), [({}, 0.1), ({"eval_episodes": 10}, 0.3)])
def test_evaluation_takes_a_small_share_and_the_summary_counts_it(options, most, caplog):
    class Counted(Constant):
        steps = 0

        def advance(self, action):
            Counted.steps += 1
            return super().advance(action)

    with caplog.at_level(logging.INFO, "upslope"):
        run = upslope.train(partial(Counted, 50), "dqn", steps=4000, hidden=4, progress=False, **options)
    assert f"{Counted.steps:,} steps in all, {Counted.steps - 4000:,} of them in evaluation" in caplog.text
    assert 0 < Counted.steps - 4000 <= most * 4000
    assert len(run.evaluation.returns) == options.get("eval_episodes", 4)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "env"), [("sac", "Pendulum-v1"), ("dqn", "CartPole-v1")])
def test_the_command_line(name, env, cli):
    flags = ["--steps", "400", "--learning-starts", "200", "--hidden", "8", "--batch-size", "8", "--out", "a", "--json"]
    assert cli("train", name, env, *flags).json["steps"] >= 400
    assert cli("eval", "a", "--sample", "--episodes", 2).code == cli("report", "a").code == 0
    assert "Value loss" in Path("a/report.html").read_text()
