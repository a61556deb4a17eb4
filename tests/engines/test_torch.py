from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn
from toys import Aim, Sign, Toy, one, train

import upslope
from upslope import A2C, PPO, UsageError
from upslope.losses import ppo_loss

MODEL_FILE = """
import torch
class Net(torch.nn.Module):
    def __init__(self, observation_space, action_space, width=16):
        super().__init__()
        self.body = torch.nn.Sequential(
            torch.nn.Linear(observation_space.shape[0], width), torch.nn.Tanh(), torch.nn.Dropout(0.05)
        )
        self.register_buffer("passes", torch.zeros(()))
        self.pi = torch.nn.Linear(width, getattr(action_space, "n", 1))
        self.v = torch.nn.Linear(width, 1)
    def forward(self, obs):
        self.passes += self.training
        return self.pi(self.body(obs)), self.v(self.body(obs))
"""
exec(MODEL_FILE, names := {})
Net = names["Net"]


@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1", "Taxi-v4"])
@pytest.mark.parametrize("algorithm", [A2C(reduction="sum"), PPO(n_steps=16, n_epochs=2)], ids=["a2c", "ppo"])
def test_both_engines_take_the_same_steps(env, algorithm):
    options = {"steps": 250, "optimizer": "sgd", "learning_rate": 0.05, "ent_coef": 0.01}
    compiled, autograd = (train(env, algorithm, engine=engine, **options) for engine in ("compiled", "torch"))
    assert (compiled.engine, autograd.engine) == ("compiled", "torch")
    np.testing.assert_allclose(autograd.policy.weights, compiled.policy.weights, atol=2e-5)
    for name in ("policy_loss", "value_loss", "entropy", "approx_kl", "grad_norm"):
        assert autograd.metrics[name] == pytest.approx(compiled.metrics[name], rel=1e-3, abs=1e-5)


@pytest.mark.slow
def test_a_perceptron_moves_between_engines():
    train(Sign, "a2c", engine="torch", steps=2000, out="a")
    assert train(Sign, "ppo", init="a", steps=1, learning_rate=0, eval_episodes=20).mean_return == 1


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["a2c", "ppo", "es"])
def test_a_custom_model_learns_and_loads(algorithm):
    run = train(Sign, algorithm, model=Net, steps=3000, learning_rate=0.02, eval_episodes=20, out="a")
    assert (run.engine, run.mean_return, run.settings.normalize_obs) == ("torch", 1, False)
    with pytest.raises(UsageError, match=r"your own Net: pass model="):
        upslope.load("a")
    with pytest.raises(UsageError, match=r"model.body.0.weight is \(3, 1\) in it, \(16, 1\) in the file"):
        upslope.load("a", model=partial(Net, width=3))
    loaded = upslope.load("a", model=Net)
    assert [loaded.predict(one(-1)), loaded.predict(one(1))] == [0, 1]
    assert loaded.model.passes == run.policy.model.passes
    assert (loaded.model.passes > 0) == (algorithm != "es")


@pytest.mark.slow
def test_an_instance_is_trained_in_place_and_log_std_is_ours():
    model = Net(Aim.observation_space, Aim().action_space)
    run = train(Aim, A2C(learning_rate="linear:3e-3"), model=model, steps=10_000, eval_episodes=1, eval_every=500)
    assert 2.5 + 2.5 * model(torch.zeros(1, 1))[0].item() == pytest.approx(4, abs=0.2)
    assert run.policy._core.heads.log_std[0] < run.settings.log_std_init
    assert run.best_policy.model is not model


def test_a_seed_repeats_and_leaves_torchs_own_alone():
    state = torch.get_rng_state()
    first, again, other = (train(Sign, "a2c", model=Net, steps=200, seed=seed).policy.weights for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.slow
def test_es_needs_only_the_first_output():
    assert train("CartPole-v1", "es", model=nn.Linear(4, 2), steps=30_000, eval_episodes=5).mean_return > 200
    with pytest.raises(UsageError, match=r"value of shape \(2,\); it is missing"):
        train("CartPole-v1", "a2c", model=nn.Linear(4, 2))
    with pytest.raises(UsageError, match=r"shape \(2, 2\), not \(2, 3\)"):
        train("CartPole-v1", "es", model=nn.Linear(4, 3))


def test_a_model_gets_the_spaces_own_shapes():
    shown = {"grid": np.array([[1.5, 2], [3, 4]]), "parts": (-1, np.array([6, 0]))}

    class Shaped(Toy):
        observation_space = spaces.Dict(
            grid=spaces.Box(0, 9, (2, 2), np.float64),
            parts=spaces.Tuple([spaces.Discrete(3, start=-2), spaces.MultiDiscrete([2, 3], start=[5, 0])]),
        )

        def start(self):
            return shown

        def advance(self, action):
            return shown, 0.0, True, False, {}

    class Spy(nn.Linear):
        def forward(self, obs):
            self.seen = obs["grid"][0].tolist(), obs["parts"][0][0].item(), obs["parts"][1][0].tolist()
            return super().forward(obs["grid"][:, 0]), obs["grid"][:, 0, 0]

    assert train(Shaped, "a2c", model=Spy(2, 2), steps=80).policy.model.seen == ([[1.5, 2], [3, 4]], -1, [6, 0])
    asked = train(Shaped, "a2c", model=Spy(2, 2), steps=80, normalize_obs=True)
    assert asked.policy.model.seen == ([[0, 0], [0, 0]], -1, [6, 0])


def test_a_custom_loss_changes_the_objective():
    def contrary(model, batch):
        loss, metrics = ppo_loss(model, batch)
        distribution, _ = batch.evaluate(model)
        wish = -distribution.log_prob(torch.zeros_like(batch.actions)).mean()
        return loss + 100 * wish, metrics | {"wish": wish}

    run = train(Sign, PPO(n_steps=16, learning_rate=3e-3), loss=contrary, steps=1000)
    assert (run.engine, run.policy.predict(one(1))) == ("torch", 0)
    assert run.metrics["wish"] < 0.1


def test_from_the_command_line(cli):
    Path("net.py").write_text(MODEL_FILE)
    trained = cli("train", "a2c", "CartPole-v1", "--model", "net.py:Net", "--steps", 200, "--out", "a", "--json")
    assert "torch (your model" in trained.err
    assert cli("eval", "a", "--episodes", 10, "--json").json["mean_return"] == trained.json["mean_return"]
    assert "--model FILE.py:FACTORY" in cli("eval", "a/best.safetensors").err
    assert cli("eval", "a/best.safetensors", "--model", "net.py:Net", "--episodes", 1).code == 0
    assert cli("train", "a2c", "CartPole-v1", "--model", "net.py:Net", "--engine", "compiled").code == 2


class Spot(Toy):
    """A bright square lies somewhere in the left or the right half of a noisy picture. Say which."""

    def __init__(self, shape=(36, 40, 3), nested=False):
        self.shape, self.nested, picture = shape, nested, spaces.Box(0, 255, shape, np.uint8)
        self.observation_space = spaces.Dict(flip=spaces.Discrete(2), view=picture) if nested else picture

    def start(self):
        self.side, top, left = self.np_random.integers([2, 28, 10])
        picture = self.np_random.integers(0, 60, (36, 40), np.uint8)
        picture[top : top + 8, 20 * self.side + left :][:, :8] = 255
        picture = np.broadcast_to(picture[..., None] if self.shape[-1] == 3 else picture, self.shape)
        self.obs = {"flip": 1, "view": picture} if self.nested else picture
        return self.obs

    def advance(self, action):
        return self.obs, float(action == self.side), True, False, {}


@pytest.mark.slow
@pytest.mark.parametrize(("shape", "nested"), [((36, 40, 3), False), ((2, 36, 40), True), ((36, 40), False)])
def test_the_cnn_learns_a_pixel_task(shape, nested):
    env = partial(Spot, shape, nested)
    run = train(env, PPO(n_steps=16, n_epochs=2), steps=3000, out="a")
    assert run.policy._core.network.describe()["type"] == "cnn"
    assert upslope.evaluate("a", env).mean_return > 0.95


def test_small_grids_are_not_images():
    class Grid(Sign):
        def __init__(self, space):
            super().__init__()
            self.observation_space = space

        def start(self):
            return self.observation_space.low

        def advance(self, action):
            return self.start(), 0.0, True, False, {}

    for space in (spaces.Box(0, 255, (7, 7, 3), np.uint8), spaces.Box(0, 5, (40, 40), np.uint8)):
        assert train(partial(Grid, space), "a2c", steps=1).engine == "compiled"
    assert train(Spot, "a2c", steps=1, engine="compiled").policy._core.network.describe()["type"] == "mlp"


@pytest.mark.slow
def test_atari_reports_true_scores_and_learns_from_clipped_ones():
    run = train("ALE/SpaceInvaders-v5", "a2c", steps=700, n_envs=2, n_steps=50, max_episode_steps=300, eval_episodes=1)
    assert (run.settings.optimizer, run.policy.observation_space.shape) == ("rmsprop-tf", (4, 84, 84))
    assert run.metrics["episode_return"] >= 15  # an invader is worth 5 to 30, and few fall in 300 steps
    assert run.metrics["episode_return"] % 2.5 == 0
    assert max(row["value_loss"] for row in run.history) < 3
    assert run.evaluation.lengths[0] <= 300
    assert not [name for row in run.history for name in row if "info/" in name]  # ale-py has only the next episode's


@pytest.mark.slow
def test_clipped_rewards_set_the_value():
    policy = train(partial(Sign, reward=50), A2C(clip_reward=1, learning_rate="linear:2e-3"), steps=8000).policy
    assert policy.value(one(1)) == pytest.approx(1, abs=0.05)


def test_parls_settings_load():
    from toys import resolved

    settings = resolved(
        "ALE/Pong-v5", "a2c", {"config": Path(__file__).parents[2] / "examples/parl_pong.toml"}
    ).settings
    assert (settings.n_envs * settings.n_steps, settings.reduction, settings.clip_reward) == (500, "sum", 1)


@pytest.mark.slow
def test_without_torch_the_extra_is_named(python):
    script = """
import sys
sys.modules["torch"] = None
import upslope
ENV = "CartPole-v1"
print(upslope.train(ENV, steps=1, progress=False).engine)
for line in ["from upslope.optim import RMSprop", "import upslope.agents", "upslope.train(ENV, engine='torch')"]:
    try:
        exec(line)
    except ImportError as error:
        print("[torch]" in str(error))
"""
    assert python(script).split() == ["compiled", "True", "True", "True"]


class Stamped(Toy):
    """Each picture is drawn from the number beside it. Its size is odd, so the floats behind it are not aligned."""

    picture = spaces.Box(0, 255, (37, 37), np.uint8)
    observation_space = spaces.Dict(a=spaces.Discrete(3), picture=picture, stamp=spaces.Box(-1, 300, (2,)))

    def start(self):
        n = int(self.np_random.integers(256))
        picture = ((np.arange(37 * 37) + n) % 256).astype(np.uint8).reshape(37, 37)
        return {"a": n % 3, "picture": picture, "stamp": np.array([n, -1 / 3], np.float32)}

    def advance(self, action):
        return self.start(), 0.0, True, False, {}


class StampReader(nn.Linear):
    checked = 0

    def forward(self, obs):
        if torch.is_grad_enabled() and len(obs["a"]) == 16:
            n = obs["stamp"][:, 0].long()
            assert torch.equal(obs["picture"].flatten(1).long(), (torch.arange(37 * 37) + n[:, None]) % 256)
            assert torch.equal(obs["a"], n % 3)
            assert (obs["stamp"][:, 1] == np.float32(-1 / 3)).all()
            self.checked += 1
        return super().forward(obs["stamp"]), obs["stamp"][:, 1]


def test_a_picture_in_a_dict_is_kept_as_bytes_and_learned_from_unchanged():
    run = train(Stamped, A2C(n_envs=4, n_steps=4), model=StampReader(2, 2), steps=48)
    assert run.policy.model.checked >= 3
    assert run.policy._core.packing.width == 37 * 37 + 4 * (3 + 2)


@pytest.mark.slow
def test_packed_rows_feed_the_statistics_and_cross_from_workers():
    # RMSprop would scale the rounding in a tiny gradient up to a whole step.
    settings = A2C(n_envs=4, n_steps=4, normalize_obs=True, optimizer="sgd", learning_rate=0.1)
    alone, shared = (train(Stamped, settings, steps=160, workers=n).policy for n in (1, 2))
    assert np.allclose(alone.weights, shared.weights, atol=1e-5)  # PyTorch rounds by the size of a batch
    assert alone._core.normalizer.stats[0, -1] == pytest.approx(-1 / 3, rel=1e-3)
