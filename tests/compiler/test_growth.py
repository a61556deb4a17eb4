"""State that grows for ever stops the run while there is still memory, and is named."""

import types

import numpy as np
import psutil
import pytest
from bodies import made

from upslope import RunError
from upslope.envs.native.batch import NativeEnvs
from upslope.envs.native.compiled_class import ClassProgram

NODE = "class Node:\n    def __init__(self, before):\n        self.before, self.row = before, np.ones(4000)"


@pytest.fixture
def little_memory(monkeypatch):
    real = psutil.virtual_memory()
    monkeypatch.setattr(psutil, "virtual_memory", lambda: types.SimpleNamespace(total=real.total, available=100e6))


def _play(env, steps):
    envs = NativeEnvs(ClassProgram(env), None, 16)
    envs.reset(list(range(16)))
    for _ in range(steps):
        if envs.step(np.zeros((16, 3)), np.zeros(16), np.zeros(16, np.int8)):
            envs.restart()


@pytest.mark.parametrize(
    ("init", "step", "message"),
    [
        ("self.seen = []", "self.seen.append(np.ones(999)); r = self.seen[-1][0]", r"self.seen, which has grown to \d"),
        ("self.log = {'a': []}", "self.log['a'] += [np.ones(999)]; r = self.log['a'][0][0]", r"self.log\['a'\], which"),
        ("self.by = {}", "self.by[len(self.by)] = np.ones(999); r = self.by[0][0]", "self.by, which has grown"),
        (
            "self.last = None",
            "self.last = Node(self.last); r = self.last.row[0], self.last.before is None",
            "self.last",
        ),
    ],
)
def test_the_state_that_grows_is_named(little_memory, init, step, message):
    env = made(step + "\nr = r, self.other[t]", "self.other = [1.0] * 500", init, NODE)
    with pytest.raises(RunError, match=rf"memory is running out.* MB in {message}.*Empty it in reset"):
        _play(env, 1000)  # which would keep 128 MB or more


def test_garbage_is_not_taken_for_growth(little_memory):
    _play(made("self.row = np.ones(20_000); r = self.row[t]"), 200)
