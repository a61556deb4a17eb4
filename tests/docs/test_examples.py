"""The worked examples run, on small budgets, and draw their pictures. test_manual.py runs that of the FMU."""

import runpy
from pathlib import Path

import pytest
from matplotlib import image

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "picture", "budget"),
    [
        ("hot_reactor", "reactor.png", {"steps": 1000, "requirement": "max(temperature) <= 375 in 50%"}),
        ("battery", "battery.png", {"steps": 1000, "trials": 2}),
        ("job_shop", "job_shop.png", {"steps": 1000}),
        ("crane", "crane.png", {"steps": 1000, "trials": 2, "episodes": 3}),
    ],
)
def test_it_draws_a_picture_like_the_manuals(name, picture, budget, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    runpy.run_path(str(ROOT / f"examples/{name}.py"))["main"](**budget)
    assert image.imread(picture).shape == image.imread(ROOT / "docs/images" / picture).shape
