import subprocess
import sys
from pathlib import Path

import pytest
from toys import Sign, train

from upslope import A2C, RunError, UsageError
from upslope.jit import threads

OVERSIZED = {"n_envs": 1000, "n_steps": 50_000, "steps": 1}  # 3.7 GB in CartPole


def join_cgroup(monkeypatch, membership, limits):
    Path("membership").write_text(membership)
    for name, limit in limits.items():
        Path("groups", name).parent.mkdir(parents=True, exist_ok=True)
        Path("groups", name).write_text(f"{limit}\n")
    monkeypatch.setattr("upslope.ram._MEMBERSHIP", Path("membership"))
    monkeypatch.setattr("upslope.ram._CGROUPS", Path("groups"))


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces these")
@pytest.mark.parametrize("flag", ["-v", "-d"])
def test_a_run_is_held_to_the_ulimit(flag):
    command = f'ulimit {flag} 3000000; exec "$0" -m upslope train a2c CartPole-v1 --n-envs 1000 --n-steps 50000'
    done = subprocess.run(["sh", "-c", command, sys.executable], capture_output=True, text=True, timeout=300)
    assert (done.returncode, f"ulimit {flag} leaves" in done.stderr) == (2, True), done.stderr


@pytest.mark.parametrize(
    ("membership", "limits"),
    [
        ("0::/", {"memory.max": "500000000"}),
        ("0::/jobs/7/step", {"jobs/7/step/memory.max": "max", "jobs/7/memory.max": "500000000"}),
        ("5:cpu,cpuacct:/\n4:memory:/docker/abc\n0::/", {"memory/memory.limit_in_bytes": "500000000"}),
        (
            "4:memory:/job",
            {"memory/memory.limit_in_bytes": 2**63 - 4096, "memory/job/memory.limit_in_bytes": 500000000},
        ),
    ],
    ids=["v2 container", "v2 parent", "v1 container", "v1 job"],
)
def test_a_run_is_held_to_its_cgroup(monkeypatch, membership, limits):
    join_cgroup(monkeypatch, membership, limits)
    with pytest.raises(UsageError, match=r"limited to 0\.50 GB: lower n_envs or n_steps"):
        train("CartPole-v1", "a2c", **OVERSIZED)
    assert train("CartPole-v1", "a2c", steps=1).stop_reason == "steps"


@pytest.fixture
def on_64_cores(monkeypatch):
    monkeypatch.delenv("NUMBA_NUM_THREADS", raising=False)
    monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", 64)
    threads._within_quota.cache_clear()
    yield
    threads._within_quota.cache_clear()


def v1_quota(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": quota, f"{folder}/cpu.cfs_period_us": 100_000}


@pytest.mark.parametrize(
    ("membership", "limits", "cores"),
    [
        ("0::/", {"cpu.max": "200000 100000"}, 2),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/", {"cpu.max": "10000 100000"}, 1),
        ("0::/", {"cpu.max": "9000000 100000"}, 64),
        ("0::/pod/box", {"pod/box/cpu.max": "max 100000", "pod/cpu.max": "125000 50000"}, 3),
        ("5:cpu,cpuacct:/docker/abc\n3:cpuset:/\n0::/", v1_quota("cpu,cpuacct", 200_000), 2),
        ("5:cpuacct,cpu:/job", v1_quota("cpu", -1) | v1_quota("cpu/job", 400_000), 4),
        ("5:cpu:/", v1_quota("cpu", -1), 64),
        ("", {}, 64),
    ],
)
def test_the_cores_are_held_to_the_cpu_quota(monkeypatch, on_64_cores, membership, limits, cores):
    join_cgroup(monkeypatch, membership, limits)
    assert threads.count() == cores


def test_a_number_of_threads_that_the_user_gave_overrides_the_quota(monkeypatch, on_64_cores):
    join_cgroup(monkeypatch, "0::/", {"cpu.max": "200000 100000"})
    monkeypatch.setenv("NUMBA_NUM_THREADS", "64")
    assert threads.count() == 64


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has sched_setaffinity")
def test_the_cores_are_held_to_the_affinity(monkeypatch, python):
    monkeypatch.delenv("NUMBA_NUM_THREADS", raising=False)
    pin = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])"
    assert python(f"{pin}; from upslope.jit import threads; print(threads.count())") == "1"


def test_running_out_all_the_same_keeps_the_policy():
    def exhaust(run):
        raise MemoryError

    with pytest.raises(RunError, match="out of memory") as caught:
        train(Sign, A2C(), on_iteration=exhaust)
    assert caught.value.run.steps == 40
