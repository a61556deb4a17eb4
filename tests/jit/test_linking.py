"""Kernels that call one another by address, across processes and caches."""

import contextlib
import os
import subprocess
import sys
import time

import filelock
import numba
import numpy as np
import psutil
import pytest

from upslope.jit.binding import bound
from upslope.kernels import disturbances, keys, mlp

pytestmark = pytest.mark.usefixtures("own_cache")
SCRIPT = """
import numpy as np
from upslope.kernels import matmul, mlp
weights, tower = np.array([1, 2, 3], np.float32), np.array([[0, 2, 1]])
net = mlp.Mlp(weights, tower, tower, True, np.array([[0, 0], [1, 1], [99, 99]], np.float32))
mlp.apply(net, tower, np.array([[10, 20]], np.float32), mlp.workspace(net), out := np.zeros((1, 1), np.float32))
print(out.item(), *(int(bool(each.overloads and not each.stats.cache_hits)) for each in (mlp.apply, matmul.matmul)))
"""


@pytest.fixture
def own_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))


@pytest.mark.slow
def test_a_kernel_from_the_cache_finds_its_callees_even_if_they_must_be_compiled_again(python, tmp_path):
    assert [python(SCRIPT), python(SCRIPT)] == ["53.0 1 1", "53.0 0 0"]
    for path in tmp_path.rglob("matmul*"):
        path.unlink()
    assert python(SCRIPT) == "53.0 0 1"


@pytest.mark.slow
def test_processes_that_start_together_compile_a_kernel_once():
    processes = [subprocess.Popen([sys.executable, "-c", SCRIPT], stdout=subprocess.PIPE, text=True) for _ in "ab"]
    results = np.array([process.communicate()[0].split() for process in processes], float)
    assert results.sum(0).tolist() == [106, 1, 1]


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["ppo", "sac"])
def test_warming_up_compiles_the_very_gradient_that_a_run_takes(python, tmp_path, algorithm):
    def gradients():
        return sorted(tmp_path.rglob("learner._gradient*.nbc" if algorithm == "ppo" else "binding._call*.nbc"))

    subprocess.run([sys.executable, "-m", "upslope.training.warm_up", algorithm], check=True)
    before, train = gradients(), f"upslope.train('Pendulum-v1', '{algorithm}', steps=300, env_backend='gymnasium')"
    python(f"import upslope; {train}", env=os.environ | {"NUMBA_NUM_THREADS": "1"})
    assert (len(before), len(gradients())) == (1, 1 + (algorithm == "sac"))  # the other is the step of a rollout


@pytest.mark.slow
def test_locks_that_are_never_released_cost_one_wait_in_all(python, tmp_path):
    python(SCRIPT)
    with contextlib.ExitStack() as stack:
        for path in list(tmp_path.rglob("*.nbi")):
            stack.enter_context(filelock.FileLock(path.with_suffix(".lock")))
            path.unlink()
        impatient = "from upslope.jit import cache; cache._Cache.patience = 0.1"
        assert python(f"{impatient}{SCRIPT}print(cache._Cache.patience)").split() == ["53.0", "1", "1", "0"]


@pytest.mark.slow
def test_the_second_process_ends_with_one_that_is_killed(python, tmp_path):
    (tmp_path / "endless.py").write_text("import time; time.sleep(300)")
    script = """
import os, psutil
from upslope.jit import ahead
ahead.plan("endless"), ahead.missed()
print(psutil.Process().children()[0].pid, flush=True), os._exit(0)
"""
    pid = int(python(script, env=os.environ | {"PYTHONPATH": str(tmp_path), "NUMBA_NUM_THREADS": "2"}))
    with contextlib.suppress(psutil.NoSuchProcess):
        deadline = time.monotonic() + 60
        while psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline
            time.sleep(0.05)


def test_a_bound_kernel_sees_what_its_arrays_hold_at_each_call():
    values, spans = np.zeros(6)[::2], np.array([[1.0, 0, 4], [0, 0, 1]])
    draw, expected = bound(disturbances.draw, values, spans), np.zeros(3)
    for key in keys.spawn(1, 3).tolist():
        draw(key), disturbances.draw(expected, spans, key)
        spans[0] += 1
    assert values.tolist() == expected.tolist() != [0, 0, 0]


@pytest.mark.parametrize(("n_in", "n_out", "inputs"), [(16, 24, 16), (19, 11, 19), (21, 17, 9), (3, 1, 3)])
def test_transposing_agrees_with_numpy(n_in, n_out, inputs):
    weights = np.arange(5 + n_in * n_out, dtype=np.float32)
    out = np.zeros_like(weights)
    numba.njit(lambda *args: mlp.transpose(*args))(weights, np.array([[5, n_in, n_out]]), out, inputs)
    last = weights[5:].reshape(n_in, n_out)[-inputs:]
    assert out.tolist() == [0] * (len(out) - last.size) + last.T.ravel().tolist()
