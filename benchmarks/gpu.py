"""The CUDA path beside its peers: `python -m benchmarks.gpu`. `pytest -m gpu` checks that its results are right."""

import argparse
import itertools
import statistics
import time

import numpy as np
import stable_baselines3
import torch
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecFrameStack

import upslope
from upslope.agents import ESAgent, SamplingKey
from upslope.envs.adapters import atari
from upslope.optim import RMSprop


def side_by_side(device, *pieces):
    """The median seconds of each piece of work, taking turns after one turn to warm up."""

    def timed(work):
        torch.get_device_module(device).synchronize()
        began = time.perf_counter()
        work()
        torch.get_device_module(device).synchronize()
        return time.perf_counter() - began

    turns = [[timed(work) for work in pieces] for _ in range(102 if device == "cuda" else 4)]
    return map(statistics.median, zip(*turns[1:], strict=True))


def resnet50_shapes():
    layers, channels = [(64, 3, 7, 7)], 64
    for width, blocks in ((64, 3), (128, 4), (256, 6), (512, 3)):
        layers.append((4 * width, channels, 1, 1))
        for _ in range(blocks):
            layers += [(width, channels, 1, 1), (width, width, 3, 3), (4 * width, width, 1, 1)]
            channels = 4 * width
    with_batch_norms = itertools.chain.from_iterable((shape, shape[:1], shape[:1]) for shape in layers)
    return [*with_batch_norms, (1000, 2048), (1000,)]


def rmsprop(label, shapes, device):
    parameters = [torch.randn(shape, device=device, requires_grad=True) for shape in shapes]
    for p in parameters:
        p.grad = torch.randn_like(p)
    size = sum(p.numel() for p in parameters)
    source, target = torch.zeros(2, size, device=device)
    steps = (kind(parameters, momentum=0.9, foreach=True).step for kind in (RMSprop, torch.optim.RMSprop))
    ours, theirs, copy = side_by_side(device, *steps, lambda: target.copy_(source))
    share = (7 / ours) / (2 / copy)  # a step reads four tensors and writes three
    print(f"RMSprop, {label}: {1000 * ours:.2f} ms, {theirs / ours:.2f}x foreach, {share:.0%} of the copy bandwidth")


def es_update(size, device):
    model = torch.nn.Linear(size, 1, bias=False, device=device)
    agent = ESAgent(model, upslope.ES(mirrored=False, max_staleness=0), seed=0)
    adam, generator = torch.optim.Adam(model.parameters()), torch.Generator(device)

    def ours():
        agent.update([SamplingKey(agent.version, key, 1, 0.1) for key in range(64)], range(64))

    def by_randn():
        model.weight.grad = grad = torch.zeros_like(model.weight)
        for key in range(64):
            grad.add_(
                torch.randn(grad.shape, generator=generator.manual_seed(key), device=device), alpha=key / 63 - 0.5
            )
        adam.step()

    mine, theirs = side_by_side(device, ours, by_randn)
    print(f"ESAgent update, {size:,} weights, 64 keys: {1000 * mine:.1f} ms, {theirs / mine:.2f}x torch.randn per key")


class AleForSB3(DummyVecEnv):
    """The vector environment that upslope plays in, so that the two differ only in the learner."""

    def __init__(self, count):
        self.env = atari.make("ALE/Pong-v5", count, {"reward_clipping": True}, None)
        VecEnv.__init__(self, count, self.env.single_observation_space, self.env.single_action_space)

    def get_attr(self, *_):
        return [None] * self.num_envs  # asked only for the render mode

    def reset(self):
        return self.env.reset(seed=0)[0]

    def step_wait(self):
        obs, rewards, terminated, truncated, _ = self.env.step(self.actions)
        return obs, rewards.astype(np.float32), terminated | truncated, [{} for _ in rewards]


def sb3_rate(envs, steps, device):
    model = stable_baselines3.PPO("CnnPolicy", envs, n_steps=128, n_epochs=4, batch_size=256, device=device)
    model.learn(1024)
    began = time.perf_counter()
    model.learn(steps, reset_num_timesteps=False)
    return steps / (time.perf_counter() - began)


def pong(steps, seconds, device):
    import ale_py  # noqa: F401 (it registers the games)

    same = sb3_rate(AleForSB3(8), steps, device)
    usual = sb3_rate(VecFrameStack(make_atari_env("PongNoFrameskip-v4", 8), 4), steps, device)
    options = {"device": device, "max_seconds": seconds, "seed": 0, "eval_episodes": 0, "progress": False}
    run = upslope.train("ALE/Pong-v5", "ppo", **options)
    ours = run.steps / run.seconds
    print(f"PPO on Pong: {run.steps:,} steps, {ours:,.0f} a second, with {torch.get_num_threads()} torch threads")
    print(f"  {ours / same:.2f}x SB3 in the same environment, {ours / usual:.2f}x SB3 with make_atari_env")
    scored = [row for row in run.history if "episode_return" in row]
    for row in scored[:: -(len(scored) // 10 + 1)][::-1]:
        print(f"  {row['steps']:>10,} steps: {row['episode_return']:.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pong-seconds", type=float, default=240)
    parser.add_argument("--rehearse", action="store_true", help="only try this script, small and on the CPU")
    flags = parser.parse_args()
    device, size = ("cpu", 10_000) if flags.rehearse else ("cuda", 100_000_000)
    print("A rehearsal on the CPU" if flags.rehearse else torch.cuda.get_device_name())
    rmsprop(f"{size:,} weights", [(size,)], device)
    rmsprop("ResNet-50's tensors", resnet50_shapes(), device)
    es_update(size, device)
    pong(1024 if flags.rehearse else 20_480, flags.pong_seconds, device)
