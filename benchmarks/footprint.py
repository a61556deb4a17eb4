"""Whole processes: start-up, compilation and peak memory."""

import compileall
import os
import statistics
import subprocess
import sys
import tempfile
import time

import upslope

SB3_READY = "import stable_baselines3; stable_baselines3.PPO('MlpPolicy', 'CartPole-v1')"
# Peak memory over a piece of work, in copies of a float32 vector of `size`, after all that it keeps is made.
_COPIES = """
import psutil, resource, torch, upslope, upslope.agents, upslope.optim
def set_up(size):
    model = torch.nn.Linear(size // 1000, 1000, bias=False)
{set_up}
set_up(1000)()  # compiles
work = set_up({size})
before = psutil.Process().memory_info().rss
work()
print((1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / (4 * {size}))
"""
_ES_AGENT = """
    agent = upslope.agents.ESAgent(model, upslope.ES(optimizer="sgd", mirrored=False))
    return lambda: agent.update([agent.add_noise() for _ in range(100)], range(100))
"""
_RMSPROP = """
    model.weight.grad, optimizer = torch.ones_like(model.weight), upslope.optim.RMSprop([model.weight], momentum=0.9)
    return optimizer.step
"""


def write_bytecode():
    """As pip did for the peers. Under PYTHONDONTWRITEBYTECODE, an editable install compiles it in every process."""
    compileall.compile_dir(upslope.__path__[0], quiet=1)


def _process(*words, environ=None):
    """Seconds and peak megabytes of one run of Python."""
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = subprocess.Popen([sys.executable, *words], cwd=folder, env=os.environ | (environ or {}), **quiet)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        if process.returncode:
            raise SystemExit(f"{words} failed")
        return time.perf_counter() - began, usage.ru_maxrss / 1024


def _upslope(line, **options):
    return _process("-m", "upslope", *line.split(), **options)


def startup(repeats):
    write_bytecode()
    solve = "train ppo CartPole-v1 --target-return 475"
    _upslope(solve)
    turns = [
        (_upslope(f"{solve} --seed {seed}"), _process("-c", SB3_READY), _upslope("--help")) for seed in range(repeats)
    ]
    for label, results in zip((solve, "SB3 imports and builds PPO", "--help"), zip(*turns, strict=True), strict=True):
        seconds = [result[0] for result in results]
        print(f"{label}: {statistics.median(seconds):.2f} s ({min(seconds):.2f} to {max(seconds):.2f})")


def first_use(repeats, beside=None, alone=False):
    """PPO and then SAC, from an empty cache."""
    write_bytecode()
    lines, turns = ("train ppo CartPole-v1 --target-return 475", "train sac Pendulum-v1 --steps 2000"), {}
    for checkout in [".", *[beside] * bool(beside)] * repeats:
        with tempfile.TemporaryDirectory() as cache:
            environ = {"NUMBA_CACHE_DIR": cache, "PYTHONPATH": os.path.abspath(f"{checkout}/src")}
            turns.setdefault(checkout, []).append([_upslope(line, environ=environ)[0] for line in lines])
    for checkout, seconds in turns.items():
        cells = (f"{statistics.median(x):.1f} s ({min(x):.1f} to {max(x):.1f})" for x in zip(*seconds, strict=True))
        print(f"first use of {checkout}: PPO {next(cells)}, then SAC {next(cells)}", flush=True)


def memory(repeats):
    with tempfile.TemporaryDirectory() as cache:
        line = "train ppo CartPole-v1 --steps 1e5"
        print(f"{line}, compiling: {_upslope(line, environ={'NUMBA_CACHE_DIR': cache})[1]:.0f} MB")
    for steps in ("1e5", "1e6"):
        print(f"train ppo CartPole-v1 --steps {steps}: {_upslope(f'train ppo CartPole-v1 --steps {steps}')[1]:.0f} MB")
    print(f"SB3 imports and builds PPO: {_process('-c', SB3_READY)[1]:.0f} MB")
    for label, set_up, size, state in (
        ("ESAgent, 100 keys", _ES_AGENT, 10_000_000, 1),
        ("RMSprop", _RMSPROP, 25_000_000, 2),
    ):
        script = _COPIES.format(set_up=set_up.strip("\n"), size=size)
        copies = float(subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout)
        print(f"{label} on {size:,} weights: {copies - state:.2f} copies of them beyond the optimizer's state")
