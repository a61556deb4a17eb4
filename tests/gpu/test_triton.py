"""Triton's kernels, against torch's optimizer and the CPU's noise."""

import copy
import itertools
import os

import numpy as np
import pytest
import torch
from torch import nn

from upslope import ES
from upslope.agents import ESAgent
from upslope.kernels import noise as cpu_noise
from upslope.kernels.torch import noise
from upslope.optim import RMSprop, RMSpropTF

SHAPES = [(3,), (0,), (2048,), (2049,), (2, 3, 4, 5), (1,), (70, 70), (4097,)]


def stepped(kind, device, **options):
    rng = torch.Generator().manual_seed(0)
    parameters = [nn.Parameter(torch.randn(shape, generator=rng).to(device)) for shape in SHAPES]
    parameters[4].data = parameters[4].data.contiguous(memory_format=torch.channels_last)
    parameters[7].data = parameters[7].data[1:]  # not on a multiple of 16 bytes
    optimizer = kind(parameters, **options)
    for step in range(4):
        optimizer.param_groups[0]["lr"] = 0.01 / (1 + step)
        for p in parameters:
            p.grad = torch.empty_like(p).copy_(torch.randn(p.shape, generator=rng))
        optimizer.step()
    return [p.detach().cpu() for p in parameters]


@pytest.mark.parametrize(("momentum", "centered"), list(itertools.product([0, 0.9], [False, True])))
def test_rmsprop_follows_torch_in_one_launch(gpu, momentum, centered, monkeypatch):
    from upslope.kernels.torch import triton_rmsprop

    tables, step = [], triton_rmsprop.step
    monkeypatch.setattr(triton_rmsprop, "step", lambda table, *rest: (tables.append(len(table)), step(table, *rest)))
    options = {"momentum": momentum, "centered": centered, "weight_decay": 0.1, "maximize": centered, "eps": 1e-3}
    with gpu as device:
        ours = stepped(RMSprop, device, **options)
    torch.testing.assert_close(ours, stepped(torch.optim.RMSprop, "cpu", **options))
    assert tables == [len(SHAPES)] * 4


@pytest.mark.parametrize("decoupled", [False, True])
def test_the_tf_flavour_follows_the_cpu(gpu, decoupled):
    options = {"momentum": 0.9, "eps": 0.1, "weight_decay": 0.5, "decoupled_decay": decoupled}
    with gpu as device:
        ours = stepped(RMSpropTF, device, **options)
    torch.testing.assert_close(ours, stepped(RMSpropTF, "cpu", **options))


@pytest.mark.parametrize(
    ("size", "start"), [(1, 0), (2, 3), (1024, 0), (1024, 1), (3000, 8), (5001, 2**35 + 6), (0, 0)]
)
def test_noise_is_the_cpus(gpu, size, start):
    keys, scales = np.array([0, 7, -1, 2**62 + 5]), np.array([1, -0.5, 0.25, 2])
    expected = np.ones(size, np.float32)
    cpu_noise.add(expected, keys, scales, start)
    with gpu as device:
        padded = torch.ones(size + 8, device=device)
        noise.add(padded[4:-4], keys, scales, start)
    np.testing.assert_allclose(padded.cpu(), np.pad(expected, 4, constant_values=1), atol=1e-5)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.float16])
def test_noise_follows_row_order_in_any_layout_and_type(gpu, dtype):
    expected = np.zeros(15, np.float32)
    cpu_noise.add(expected, np.array([3]), np.ones(1))
    with gpu as device:
        x = torch.zeros(5, 3, dtype=dtype, device=device).T
        noise.add(x, np.array([3]), np.ones(1))
    np.testing.assert_allclose(x.cpu().flatten(), expected, atol=2e-3 if dtype is torch.float16 else 1e-5)


@pytest.mark.parametrize(
    "options",
    [
        {"optimizer": "adam", "weight_decay": 0.1, "eps": 1e-3},
        {"optimizer": "sgd", "momentum": 0.5, "dampening": 0.2, "weight_decay": 0.1, "decoupled_decay": True},
        {"optimizer": "rmsprop-tf", "momentum": 0.5, "centered": True},
    ],
    ids=lambda options: options["optimizer"],
)
def test_es_keys_and_saved_agents_move_between_devices(gpu, options):
    model, x, rewards = nn.Sequential(nn.Linear(3, 5), nn.Tanh(), nn.Linear(5, 1)), np.ones(3), [3, 1, 4, 2]
    here = ESAgent(copy.deepcopy(model), ES(**options), seed=1)
    here.update([here.add_noise() for _ in rewards], rewards)
    here.save("first")
    keys = [here.add_noise() for _ in rewards]
    member = here.predict(x)
    here.update(keys, rewards)
    with gpu as device:
        there = ESAgent(model.to(device), ES(**options))
        there.load("first")
        there.apply(keys[-1])
        torch.testing.assert_close(there.predict(x).cpu(), member)
        there.update(keys, rewards)
        there.save("second")
    back = ESAgent(copy.deepcopy(here.model), ES(**options))
    back.load("second")
    keys = [here.add_noise() for _ in rewards]
    for agent in (here, back):
        agent.update(keys, rewards)
    torch.testing.assert_close(back.model.state_dict(), here.model.state_dict())


COMPILE = """
import triton
from triton.backends.compiler import GPUTarget
from upslope.kernels.torch import triton_noise, triton_rmsprop

def compile(kernel, kinds, **constants):
    signature = dict(zip(kernel.arg_names, kinds + ["constexpr"] * len(constants), strict=True))
    aligned = {(0,): [["tt.divisibility", 16]]}  # what a launch says of a tensor that torch allocated
    source = triton.compiler.ASTSource(kernel, signature, constants, aligned)
    code = triton.compile(source, GPUTarget("cuda", 90, 32)).asm
    print(code["cubin"][1:4].decode(), code["ptx"].count("ld.global.v4"), code["ptx"].count("st.global.v4"))

for kind in ("fp32", "bf16"):
    compile(triton_noise.kernel, [f"*{kind}", "*i64", "*fp32", "i32", "i64", "i64"], COUNTERS=triton_noise.COUNTERS)
kinds = ["*i64", "i32", *["fp32"] * 9]
compile(triton_rmsprop.kernel, kinds, CENTERED=True, BUFFERED=True, BLOCK=triton_rmsprop.BLOCK)
"""


@pytest.mark.slow
def test_the_kernels_compile_for_an_h100_and_move_sixteen_bytes_at_a_time(python, tmp_path):
    """The interpreter accepts much that the compiler does not."""
    pytest.importorskip("triton", "3.3", reason="earlier versions are compiled by hand in another way")
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    # A thread has 8 elements of noise, or 16 in each of the five tensors that RMSprop reads and the four it writes.
    assert python(COMPILE, env=environment).splitlines() == ["ELF 2 2", "ELF 1 1", "ELF 20 16"]
