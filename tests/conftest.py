import contextlib
import gc
import json
import os
import random
import subprocess
import sys
from typing import NamedTuple

import hypothesis
import numpy as np
import pytest

from upslope.cli import main

os.environ.setdefault("UPSLOPE_CHECKS", "1")  # before any kernel is imported; child processes inherit it

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
hypothesis.settings.load_profile("seeded")


class Result(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture(autouse=True, scope="module")
def earlier_objects_frozen():
    """Or every full collection would walk all of PyTorch, Numba and the collected tests."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def same_draws_every_run(monkeypatch):
    """Seed what a test leaves unseeded. Draws still differ within a test, so a seed that upslope drops still shows."""
    random.seed(0)
    np.random.seed(0)
    with contextlib.suppress(ModuleNotFoundError):  # the kernel tests also run where there is no PyTorch
        import torch

        torch.manual_seed(0)
    # NumPy's source of entropy, and so that of every Gymnasium space and environment without a seed
    monkeypatch.setattr("numpy.random.bit_generator.randbits", random.Random(0).getrandbits)


@pytest.fixture
def cli(capsys):
    """Run the command line in this process."""

    def run(*words):
        capsys.readouterr()
        return Result(main([str(word) for word in words]), *capsys.readouterr())

    return run


@pytest.fixture
def python():
    """Run a script in a new interpreter, and give what it printed."""

    def run(script, **options):
        done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=300, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return run
