"""Training through a mirror on a device, against training on the CPU."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn
from toys import Anything, Sign, train

import upslope
from upslope import A2C, ES, PPO
from upslope.engines.torch import device as engine
from upslope.engines.torch.mirror import Mirror
from upslope.interfaces import Batch
from upslope.kernels.torch import devices
from upslope.objectives import PPOObjective
from upslope.optim.torch_flat import DeviceOptimizer
from upslope.policy.networks.torch.precision import full_precision

ALGORITHMS = {
    "a2c": A2C(optimizer="rmsprop-tf", learning_rate="linear:0.01", momentum=0.5),
    "ppo": PPO(n_steps=16, n_epochs=2, learning_rate="linear:1e-3", clip_range="linear:0.1", eps=1e-3),
    "es": ES(population=4, optimizer="sgd", learning_rate=1),
}
PICTURES = spaces.Dict(
    frame=spaces.Box(0, 255, (36, 36), np.uint8), kind=spaces.MultiDiscrete([2, 3], start=[4, 0]), x=spaces.Box(0, 1)
)


class Counting(nn.Linear):
    def __init__(self, *_):
        super().__init__(4, 3)
        self.register_buffer("passes", torch.zeros(()))

    def forward(self, obs):
        self.passes += self.training
        return super().forward(obs.mul_(2)).split([2, 1], 1)  # writes to its input


def assert_same(run, expected):
    for name, tensor in expected.policy._core.tensors().items():
        np.testing.assert_allclose(run.policy._core.tensors()[name], tensor, atol=1e-4, rtol=1e-4, err_msg=name)


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize(("env", "model"), [("CartPole-v1", None), ("CartPole-v1", Counting), ("Pendulum-v1", None)])
def test_the_device_takes_the_cpus_steps(gpu, algorithm, env, model):
    options = {"steps": 300, "model": model, "max_episode_steps": 30, "eval_episodes": 2}
    expected = train(env, ALGORITHMS[algorithm], **options)
    with gpu:
        run = train(env, ALGORITHMS[algorithm], device="cuda", **options)
    assert run.engine == "torch"
    assert_same(run, expected)
    assert run.metrics["grad_norm"] == pytest.approx(expected.metrics["grad_norm"], rel=1e-3)
    on_cpu = upslope.evaluate(run.policy, env, episodes=2)
    assert on_cpu.returns == pytest.approx(run.evaluation.returns, rel=1e-4)


def test_the_device_steadies_its_own_weights(gpu):
    settings = PPO(n_steps=8, n_epochs=1, optimizer="sgd", learning_rate=0.01, steady_inputs=True)
    with gpu:
        run = train("Pendulum-v1", settings, steps=300, device="cuda")
    assert_same(run, train("Pendulum-v1", settings, steps=300))


@pytest.mark.slow
def test_images_masks_and_workers(gpu, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    settings = A2C(optimizer="sgd", n_envs=2, learning_rate=0.1)
    for env, workers in ((lambda: Anything(PICTURES, spaces.Discrete(3)), None), ("Taxi-v4", None), ("Taxi-v4", 2)):
        with gpu:
            run = train(env, settings, steps=30, device="cuda", workers=workers)
        assert_same(run, train(env, settings, steps=30))


@pytest.mark.parametrize(("first", "second"), [("cuda", "cpu"), ("cpu", "cuda")])
def test_a_checkpoint_moves_between_devices(gpu, first, second):
    options = {"env": "Pendulum-v1", "algorithm": ALGORITHMS["ppo"], "steps": 500}
    with gpu:
        train(**options, device=first, out="a", on_iteration=lambda run: run.steps > 200)
        run = upslope.resume("a", device=second, progress=False)
    assert_same(run, train(**options))


def test_a_callback_may_change_the_model(gpu):
    def shrink(run):
        run.policy.model.weight.data *= 0.5

    options = {"model": Counting, "steps": 200, "on_iteration": shrink}
    with gpu:
        run = train("CartPole-v1", ALGORITHMS["a2c"], device="cuda", **options)
    assert_same(run, train("CartPole-v1", ALGORITHMS["a2c"], **options))


def test_tied_buffers_stay_tied_and_recurrent_layers_keep_their_weights_in_place(monkeypatch):
    model = Counting()
    model.memory = nn.GRU(1, 1)
    model.memory.register_buffer("passes", model.passes)
    policy = train("CartPole-v1", A2C(), model=model, steps=1).policy
    monkeypatch.setattr(nn.RNNBase, "flatten_parameters", lambda _: pytest.fail("cuDNN would take the weights"))
    module = Mirror(policy._core, torch.device("meta")).twin().module
    module.memory.flatten_parameters()
    assert module.passes is module.memory.passes
    assert module.passes.is_meta


def test_triton_that_cannot_run_is_a_warning(monkeypatch):
    monkeypatch.setitem(sys.modules, "triton", None)
    with pytest.warns(UserWarning, match="Triton cannot run here"):
        assert not devices._triton_runs.__wrapped__(torch.device("cuda"))


def test_divergence_keeps_the_last_good_policy(gpu):
    def broken(model, batch):
        return batch.evaluate(model)[1].sum() * np.nan, {}

    with gpu:
        run = train(Sign, "ppo", loss=broken, n_steps=8, steps=500, device="cuda")
    assert run.stop_reason == "diverged"
    assert np.isfinite(run.policy.weights).all()


@pytest.mark.parametrize("optimizer", ["adam", "sgd", "rmsprop"])
def test_a_minibatch_neither_waits_for_the_device_nor_mixes_devices(optimizer):
    """A meta tensor has no data to read, and refuses to meet one from another device."""
    settings, space = (
        PPO(n_envs=1, n_steps=2, optimizer=optimizer),
        spaces.Tuple([spaces.Discrete(2), spaces.Box(0, 1)]),
    )
    policy = train(lambda: Anything(PICTURES, space), settings, steps=1).policy
    obs = np.zeros((8, policy._core.packing.width), np.uint8)
    batch = Batch(obs, np.ones((8, 2), bool), np.zeros((8, 2), np.float32), *np.zeros((3, 8), np.float32))
    meta = torch.device("meta")
    mirror = Mirror(policy._core, meta)
    learner, stepper = engine.DeviceLearner(mirror, None, 0), DeviceOptimizer(settings, mirror.weights, 1)
    learner.load(batch)
    grad, metrics = learner.gradient(np.arange(4), PPOObjective(0.1, 1.0, 0.2), 0)
    results = [grad, stepper.descend(grad, 0.1, 0.5), *metrics.values()]
    assert {result.device for result in results} == {meta}


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_no_cuda_is_an_error_that_leaves_nothing(cli, tmp_path):
    result = cli("train", "ppo", "CartPole-v1", "--device", "cuda")
    assert (result.code, "cannot use the device cuda" in result.err, list(tmp_path.iterdir())) == (2, True, [])
    assert "training on cuda" in cli("train", "ppo", "CartPole-v1", "--device", "cuda", "--engine", "compiled").err


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_an_upload_leaves_the_other_cores_to_the_environments():
    frames = np.random.default_rng(0).integers(256, size=(64, 4 * 84 * 84), dtype=np.uint8)
    np.testing.assert_array_equal(devices.upload(frames, devices.cuda()).cpu(), frames)
    began = time.process_time(), time.thread_time()
    for _ in range(1000):
        devices.upload(frames, devices.cuda())
    everyone, here = time.process_time() - began[0], time.thread_time() - began[1]
    assert everyone < 1.5 * here


def test_a_rollouts_pass_follows_the_weights_the_normalizer_and_the_batch(gpu):
    policy = train("Pendulum-v1", PPO(n_steps=8, normalize_obs=False), steps=100).policy._core
    rng = np.random.default_rng(0)
    with gpu:
        mirror = Mirror(policy, devices.cuda())
    for turn, rows in enumerate((3, 3, 3, 5, 3)):
        if turn > 1:
            policy.normalizer.see_rows(rng.normal(turn, 2, (9, 3)).astype(np.float32), np.arange(9))
        policy.weights[:] = rng.normal(0, 0.1, len(policy.weights))
        mirror.upload()
        obs, (ours, theirs) = rng.normal(size=(rows, 3)).astype(np.float32), np.zeros((2, 2, rows, 1), np.float32)
        mirror.outputs(obs, *ours)
        policy.network.outputs(obs, theirs[0])
        policy.network.values(obs, theirs[1])
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_a_users_model_is_called_at_every_step(gpu):
    acted = []

    class Net(nn.Linear):
        def forward(self, obs):
            acted.append(obs.sum().item())  # a CUDA graph could not record this
            return super().forward(obs).split([2, 1], 1)

    with gpu:
        train("CartPole-v1", A2C(n_envs=1, n_steps=50), model=Net(4, 3), steps=50, device="cuda")
    assert len(acted) > 50


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_cudnn_heeds_the_flags():
    x, w = torch.randn(64, 64, 32, 32), torch.randn(64, 64, 3, 3)
    exact = torch.conv2d(x.double(), w.double())
    with full_precision:
        result = torch.conv2d(x.cuda(), w.cuda()).cpu()
    assert (result - exact).norm() < 2e-5 * exact.norm()  # TF32 gives 3e-4


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_runs_on_several_threads_record_their_own_graphs():
    def run(device):
        return train("CartPole-v1", ALGORITHMS["a2c"], steps=300, device=device)

    expected = run("cpu")
    with ThreadPoolExecutor(4) as pool:
        for each in pool.map(run, ["cuda"] * 8):
            assert_same(each, expected)


def test_a_recurrent_network_takes_the_cpus_steps(gpu):
    options = {"env": "CartPole-v1", "algorithm": A2C(recurrent=8, optimizer="sgd", learning_rate=0.01), "steps": 200}
    with gpu:
        run = train(**options, device="cuda")
    assert_same(run, train(**options))
