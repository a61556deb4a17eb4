"""A search on real workers."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from searching import POOR, flags, journal, tune
from toys import Aim, bits, survivors, workers

import upslope

pytestmark = pytest.mark.slow

OPTIONS = POOR | {"trials": 14, "seed": 3}  # enough for TPE to learn from the first trials
posix = pytest.mark.skipif(os.name != "posix", reason="Windows cannot send these to another process")


def untimed(folder):
    return sorted(str(run | {"seconds": 0}) for run in journal(folder))


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    return tune(lambda: Aim(), **OPTIONS, out=tmp_path_factory.mktemp("alone"))


@posix
def test_neither_cores_nor_signals_change_the_outcome(alone, cli):
    words, folder = ["tune", "a2c", "toys:Aim", *flags(OPTIONS)], Path("runs/tune-a2c-toys-Aim-1")
    environ = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}

    def until(runs, cores):
        command = [sys.executable, "-m", "upslope", *words, "--workers", str(cores)]
        process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environ)
        while not ((folder / "search.jsonl").exists() and len(journal(folder)) >= runs):
            assert process.poll() is None
            time.sleep(0.002)
        return process, workers(process.pid)

    process, _ = until(2, cores=1)
    process.send_signal(signal.SIGINT)
    assert "The same command goes on" in process.communicate()[1]
    assert process.returncode == 130

    process, children = until(11, cores=2)
    process.kill()
    process.communicate()  # which returns once the workers, who share its stderr, have gone too
    assert survivors(children) == []
    with (folder / "search.jsonl").open("a") as file:
        file.write('{"op_code":4,"worker_id":"cut sh')
    kept = journal(folder)

    result = cli(*words, "--workers", 2)
    assert (result.code, f"after {len(kept)} runs" in result.err) == (0, True)
    assert journal(folder)[: len(kept)] == kept
    assert untimed(folder) == untimed(alone.out)
    assert upslope.load(folder).weights.tobytes() == alone.policy.weights.tobytes()
    assert not workers()


def test_ray_gives_the_same_outcome(alone):
    pytest.importorskip("ray")
    on_ray = tune(lambda: Aim(), **OPTIONS, ray="local", workers=2, out="a")
    assert (untimed("a"), bits(on_ray)) == (untimed(alone.out), bits(alone))
