"""Rates side by side: each contender in its own process, taking turns, and each peer at its best."""

import contextlib
import json
import os
import statistics
import subprocess
import sys
from typing import NamedTuple


class Entry(NamedTuple):
    module: str
    function: str
    arguments: dict
    one_core: bool = False
    checkout: str | None = None  # of upslope, in place of this one


def ours(function, one_core=False, **arguments):
    return Entry("ours", function, arguments, one_core)


def train(env, algorithm, steps, **options):
    return ours("train", env=env, algorithm=algorithm, steps=steps, **options)


def peer(function, module="peers", **arguments):
    """With one thread and with all; the better counts."""
    return [Entry(module, function, arguments | {"threads": n}) for n in sorted({1, os.cpu_count()})]


def sb3(env, algorithm, steps, **settings):
    return peer("sb3", env=env, algorithm=algorithm, steps=steps, **settings)


def rejax(steps, n_steps, n_epochs, **sizes):
    arguments = {"steps": steps, "n_steps": n_steps, "n_epochs": n_epochs, **sizes}
    return [Entry("jax_peers", "rejax_cartpole", arguments, one_core) for one_core in (True, False)]


def wide(hidden, rollouts):
    """256 environments of 64 steps, in minibatches of 4,096."""
    steps, sizes = rollouts * 256 * 64, {"n_envs": 256, "n_steps": 64, "n_epochs": 4, "hidden": hidden}
    return train("CartPole-v1", "ppo", steps, batch_size=4096, **sizes), {"rejax": rejax(steps, minibatches=4, **sizes)}


def es_pendulum(hidden, generations):
    """upslope normalises observations; evosax may leave that out if it is then faster."""
    sizes = {"hidden": hidden, "generations": generations}
    evosax = [Entry("jax_peers", "evosax_pendulum", sizes | {"normalize": on}) for on in (False, True)]
    return train("Pendulum-v1", "es", generations * 256 * 400, population=256, hidden=hidden), {"evosax": evosax}


def rmsprop(tensors, size):
    sizes = {"tensors": tensors, "size": size}
    modes = [entry for foreach in (False, True) for entry in peer("rmsprop", ours=False, foreach=foreach, **sizes)]
    return peer("rmsprop", ours=True, **sizes)[-1], {"torch": modes}


def replaying(env, algorithm, steps, slower, hidden, backend="gymnasium", **settings):
    """All learn from the first step. The peers get `slower` times fewer."""
    theirs = {"env": env, "algorithm": algorithm, "hidden": hidden, "steps": steps // slower, **settings}
    mine = train(env, algorithm, steps, hidden=hidden, env_backend=backend, learning_starts=0, **settings)
    peers = {"SB3": peer("sb3_replaying", **theirs)}
    if env == "Pendulum-v1":
        peers["SBX"] = [Entry("jax_peers", "sbx_sac", {"steps": 400}, one_core) for one_core in (True, False)]
        peers["RLtools"] = peer("rltools_sac", "rltools_peer", steps=2000)
    return mine, peers


AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi,+bmi2,+f16c,+sse4.2,+popcnt",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "OPENBLAS_CORETYPE": "Haswell",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
}
CARTPOLE_PPO = {"n_steps": 32, "batch_size": 256, "n_epochs": 20}
RECURRENT = {"n_envs": 8, "n_steps": 128, "batch_size": 256, "n_epochs": 10}
PENDULUM = {"n_envs": 4, "n_steps": 1024}
CHEETAH = {"n_envs": 1, "n_steps": 2048}
SWIMMER = {"env": "Swimmer-v5", "algorithm": "es", "population": 32, "hidden": []}
CHEETAHS = {"env": "HalfCheetah-v5", "algorithm": "ppo", "steps": 20_480}
PONG = {"n_envs": 16, "optimizer": "rmsprop-tf", "ent_coef": 0.01, "vf_coef": 0.5, "clip_reward": 1}

# Each row: upslope's entry, and the entries of each peer.
ROWS = {
    "a2c-native": (
        train("CartPole-v1", "a2c", 400_000),
        {"SB3": sb3("CartPole-v1", "a2c", 6000), "rejax": rejax(200_000, 5, 1)},
    ),
    "a2c-python": (
        train("CartPole-v1", "a2c", 60_000, env_backend="gymnasium"),
        {"SB3": sb3("CartPole-v1", "a2c", 6000)},
    ),
    "ppo-native": (
        train("CartPole-v1", "ppo", 60_000, **CARTPOLE_PPO),
        {"SB3": sb3("CartPole-v1", "ppo", 2560, **CARTPOLE_PPO), "rejax": rejax(51_200, 32, 20)},
    ),
    "ppo-wide-64": wide([64, 64], 24),
    "ppo-wide-256": wide([256, 256], 4),
    "ppo-pendulum": (
        train("Pendulum-v1", "ppo", 40_960, activation="relu", env_backend="gymnasium", **PENDULUM),
        {
            "RLtools": [
                entry
                for on in (False, True)
                for entry in peer("rltools_pendulum", "rltools_peer", steps=40_960, blas=on)
            ],
            "SB3": sb3("Pendulum-v1", "ppo", 4096, relu=True, **PENDULUM),
        },
    ),
    "ppo-cheetah": (
        train("HalfCheetah-v5", "ppo", 12_288, **CHEETAH),
        {
            "SB3": sb3("HalfCheetah-v5", "ppo", 2048, **CHEETAH),
            "bare loop": [ours("bare_loop", env="HalfCheetah-v5", steps=12_000)],
        },
    ),
    "ppo-recurrent": (
        train("CartPole-v1", "ppo", 20_480, recurrent=64, hidden=[64], env_backend="gymnasium", **RECURRENT),
        {"RecurrentPPO": peer("recurrent_ppo", "recurrent", env="CartPole-v1", steps=1024, width=64, **RECURRENT)},
    ),
    "a2c-inventory": (
        train("examples/inventory.py:native_inventory", "a2c", 300_000),
        {
            "SB3": sb3("examples/inventory.py:Inventory", "a2c", 6000),
            "upslope on the Gymnasium form": [
                train("examples/inventory.py:Inventory", "a2c", 60_000, env_backend="gymnasium")
            ],
        },
    ),
    "a2c-pong": (train("ALE/Pong-v5", "a2c", 1600, **PONG), {"SB3": peer("sb3_pong", steps=800)}),
    "sac-pendulum": replaying("Pendulum-v1", "sac", 5000, 25, [64, 64], batch_size=100),
    "sac-cheetah": replaying("HalfCheetah-v5", "sac", 500, 5, [256, 256]),
    "dqn-python": replaying("CartPole-v1", "dqn", 40_000, 20, [64, 64]),
    "dqn-native": replaying("CartPole-v1", "dqn", 80_000, 40, [64, 64], backend="native"),
    "es-pendulum-32": es_pendulum([32], 200),
    "es-pendulum-64-64": es_pendulum([64, 64], 50),
    "es-swimmer": (
        ours("train", one_core=True, **SWIMMER | {"population": 8, "steps": 8000}),
        {
            "EvoTorch": [Entry("peers", "evotorch_swimmer", {"threads": 1}, one_core=True)],
            "bare loop": [ours("bare_loop", one_core=True, env="Swimmer-v5", steps=8000)],
            "bare replay": [ours("replay", one_core=True, **SWIMMER | {"population": 8, "steps": 8000})],
        },
    ),
    "gradient": (
        ours("gradient", hidden=[256, 256], rows=256),
        {"sgemm": [entry for library in ("numpy", "torch") for entry in peer("sgemm", library=library)]},
    ),
    "noise": (ours("noise", one_core=True, size=900_000), {"torch.randn": peer("randn", size=900_000)}),
    "rmsprop-25M": rmsprop(1, 25_000_000),
    "rmsprop-200x4096": rmsprop(200, 4096),
    "predict": (ours("predict"), {"SB3": peer("sb3_predict")}),
    "workers-es": (
        ours("train", workers=2, steps=32_000, **SWIMMER),
        {"one process": [ours("train", steps=32_000, **SWIMMER)]},
    ),
    "workers-ppo": (ours("train", workers=2, **CHEETAHS), {"one process": [ours("train", **CHEETAHS)]}),
    "ray-es": (
        ours("train", workers=2, ray="local", steps=64_000, **SWIMMER),
        {"local workers": [ours("train", workers=2, steps=64_000, **SWIMMER)]},
    ),
}


def _python(entry):
    return f".venv-{entry.function.split('_')[0]}/bin/python" if entry.module == "jax_peers" else sys.executable


def _start(entry, stack):
    process = subprocess.Popen(
        [
            *(["taskset", "-c", "0"] if entry.one_core else []),
            _python(entry),
            "-m",
            "benchmarks.contender",
            entry.module,
            entry.function,
            json.dumps(entry.arguments),
        ],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=None if os.environ.get("BENCH_VERBOSE") else subprocess.DEVNULL,
        text=True,
        env=os.environ | ({"PYTHONPATH": f"{entry.checkout}/src"} if entry.checkout else {}),
    )
    stack.enter_context(process)
    return process, _answer(process, entry)


def _answer(process, entry):
    if not (line := process.stdout.readline()):
        raise SystemExit(f"{entry.function} failed; set BENCH_VERBOSE=1 to see why")
    return float(line)


def _show(rates):
    digits = 0 if min(rates) > 100 else 1
    return f"{statistics.median(rates):,.{digits}f} ({min(rates):,.{digits}f} to {max(rates):,.{digits}f})"


def run(name, repeats, beside=None, alone=False):
    mine, peers = ROWS[name]
    peers = {label: options for label, options in peers.items() if not alone and os.path.exists(_python(options[0]))}
    peers |= {beside: [mine._replace(checkout=beside)]} if beside else {}
    entries = [mine, *(entry for options in peers.values() for entry in options)]
    rates = [[] for _ in entries]
    with contextlib.ExitStack() as stack:
        processes, warm_ups = zip(*(_start(entry, stack) for entry in entries), strict=True)
        for _ in range(repeats):
            for entry, process, seen in zip(entries, processes, rates, strict=True):
                print(file=process.stdin, flush=True)
                seen.append(_answer(process, entry))
    print(f"{name}: upslope {_show(rates[0])} a second, after {warm_ups[0]:.1f} s of warm-up")
    for label, options in peers.items():
        best = max((entries.index(entry) for entry in options), key=lambda i: statistics.median(rates[i]))
        ratio = statistics.median(rates[0]) / statistics.median(rates[best])
        print(f"  {ratio:.2f}x {label}: {_show(rates[best])}, after {warm_ups[best]:.1f} s", flush=True)
