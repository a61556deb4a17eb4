"""`solve` on real workers."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
from searching import journal, solve
from toys import bits, survivors, workers

import upslope

pytestmark = pytest.mark.slow

STEPS = 140_000


def untimed(folder):
    return sorted(str(run | {"seconds": 0, "step_seconds": 0}) for run in journal(folder))


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    return solve("control:Free", steps=STEPS, against="control:line", out=tmp_path_factory.mktemp("alone"))


@pytest.mark.skipif(os.name != "posix", reason="Windows cannot send this to another process")
def test_neither_cores_nor_a_kill_change_the_winner(alone, cli):
    words = ["solve", "control:Free", "--steps", str(STEPS), "--against", "control:line", "--env-backend", "gymnasium"]
    folder, environ = Path("runs/solve-control-Free-1"), os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    process = subprocess.Popen(
        [sys.executable, "-m", "upslope", *words, "--workers", "3"], stderr=subprocess.PIPE, env=environ
    )
    while not ((folder / "search.jsonl").exists() and len(journal(folder)) >= 3):
        assert process.poll() is None
        time.sleep(0.002)
    children = workers(process.pid)
    process.kill()
    process.communicate()
    assert survivors(children) == []
    assert upslope.evaluate(folder, episodes=1)
    kept = journal(folder)

    result = cli(*words, "--workers", 2, "--json")
    assert (result.code, f"after {len(kept)} runs" in result.err) == (0, True)
    assert untimed(folder) == untimed(alone.out)
    assert upslope.load(folder).weights.tobytes() == alone.policy.weights.tobytes()
    assert result.json["evaluation"]["returns"] == alone.evaluation.returns
    assert not workers()


def test_ray_gives_the_same_winner(alone):
    pytest.importorskip("ray")
    assert bits(solve("control:Free", steps=STEPS, against="control:line", ray="local", workers=2)) == bits(alone)


def test_a_scripts_own_class_reaches_workers_from_a_spawned_process():
    Path("script.py").write_text("""
import multiprocessing, control, upslope

class Own(control.Free):
    pass

def main():
    print(upslope.solve(Own, steps=1000, workers=1, progress=False).stop_reason)

if __name__ == "__main__":
    multiprocessing.get_context("spawn").Process(target=main).start()
""")
    environ = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, env=environ)
    assert done.stdout.strip() == "finished", done.stderr
