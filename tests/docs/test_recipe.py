"""The recipe for adding an algorithm is complete: its one file and one registry line are taken from the page."""

import re
from pathlib import Path

import pytest
from toys import bits, train

import upslope
from upslope import registry

PAGE = (Path(__file__).parents[2] / "docs/architecture.md").read_text()
OPTIONS = {"steps": 30_000, "learning_rate": 0.05, "tries": 6}


@pytest.fixture(autouse=True)
def climb(tmp_path, monkeypatch):
    file, line = re.search(r"^(# climb.py\n.*?)^```.*^(ALGORITHMS.*?)$", PAGE, re.DOTALL | re.MULTILINE).groups()
    (tmp_path / "climb.py").write_text(file)
    monkeypatch.syspath_prepend(tmp_path)
    exec(line, {"ALGORITHMS": (added := {})})
    monkeypatch.setitem(registry.ALGORITHMS, *added.popitem())


def test_it_learns_from_the_command_line(cli):
    result = cli("train", "climb", "CartPole-v1", "--steps", 50_000, "--learning-rate", 0.05, "--tries", 6, "--json")
    assert result.json["mean_return"] > 100  # a random policy lasts about 22 steps


@pytest.mark.slow
def test_it_resumes_on_workers_with_the_same_bits():
    whole = train("CartPole-v1", "climb", **OPTIONS)
    assert train("CartPole-v1", "climb", out="a", on_iteration=lambda run: run.steps > 9000, **OPTIONS).steps < 30_000
    assert bits(upslope.resume("a", workers=2, progress=False)) == bits(whole)
