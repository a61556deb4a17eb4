import json
from pathlib import Path

import numpy as np
import pytest
from toys import Walk, small, untimed

import upslope


def doubled(run):
    run.log({"mine/half": np.float32(0.5)}, doubled=2 * run.steps)


@pytest.mark.parametrize("algorithm", ["a2c", "es"])
def test_logged_numbers_are_in_the_row_of_their_step(algorithm):
    run = small(Walk, algorithm, on_iteration=doubled, out="a")
    rows = [json.loads(line) for line in Path("a/metrics.jsonl").read_text().splitlines()]
    assert rows == run.history
    assert [(row["doubled"], row["mine/half"]) for row in rows] == [(2 * row["steps"], 0.5) for row in rows]
    assert run.metrics["doubled"] == 2 * run.steps


@pytest.mark.slow
def test_they_survive_a_resume():
    def pausing(run):
        doubled(run)
        return run.steps > 1000

    small("toys:Walk", "ppo", on_iteration=pausing, out="a")
    resumed = upslope.resume("a", on_iteration=doubled, progress=False)
    assert untimed(resumed.history) == untimed(small(Walk, "ppo", on_iteration=doubled).history)


@pytest.mark.parametrize(
    "numbers", [{"steps": 1}, {"entropy": 1}, {"eval_return": 1}, {"a": "1"}, {"a": [1, 2]}, {"a": None}, {1: 1}, 3]
)
def test_what_cannot_be_logged(numbers):
    with pytest.raises(upslope.UsageError, match=r"run\.log"):
        small(Walk, "a2c", on_iteration=lambda run: run.log(numbers))
