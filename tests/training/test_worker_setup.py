"""Who does the work: `workers="auto"`, and processes for evaluation."""

import os
import time
from functools import partial

import pytest
from toys import Walk, bits, small, train, untimed, workers

from upslope.evaluation import parallel
from upslope.jit import threads

pytestmark = pytest.mark.slow


class Slow(Walk):
    def advance(self, action):
        time.sleep(0.002)
        return super().advance(action)


class Signed(Walk):
    """Says which process played it."""

    def advance(self, action):
        *result, info = super().advance(action)
        return *result, info | {"elsewhere": os.getpid() != self.parent}

    def __init__(self, parent):
        super().__init__()
        self.parent = parent


@pytest.mark.parametrize(
    ("env", "steps", "count"), [(Slow, 1e6, 3), (Slow, 500, 0), ("CartPole-v1", 1e8, 0), (Slow(), 1e6, 0)]
)
def test_auto_takes_the_cores_only_for_a_long_wait_on_the_environment(env, steps, count, monkeypatch):
    def stop(run):
        seen.append(len(workers()))
        return True

    monkeypatch.setattr(threads, "count", lambda: 3)
    run, seen = partial(train, env, "a2c", steps=steps, no_preset=True, on_iteration=stop), []
    assert bits(run(workers="auto")) == bits(run())
    assert seen == [count, 0]


def test_slow_evaluation_moves_to_other_processes_and_changes_nothing(monkeypatch):
    monkeypatch.setattr(parallel, "PATIENCE", 1e-9)
    run = partial(small, partial(Signed, os.getpid()), "ppo", eval_episodes=4)
    alone, shared = run(), run(workers=2)
    assert [row["eval_info/elsewhere"] for row in shared.history if "eval_return" in row][:2] == [0.75, 1]
    assert bits(shared) == bits(alone)  # which the plateau rule would change, if the evaluations differed
    for ours, theirs in zip(untimed(shared.history), untimed(alone.history), strict=True):
        assert all(ours[name] == theirs[name] for name in theirs if "elsewhere" not in name)
    assert not workers()
