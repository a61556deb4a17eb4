import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from toys import Sign, bits, small, train

import upslope


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.source = set(), "", Path(path).read_text()
        self.feed(self.source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


@pytest.mark.slow
def test_seeds_are_trained_grouped_and_compared(cli):
    flags = ["--no-preset", "--steps", 2000, "--seed", 3, "--seeds", 5]
    result = cli("train", "a2c", "CartPole-v1", *flags, "--out", "runs/slow", "--json")
    scores = [run["mean_return"] for run in result.json["runs"]]
    assert result.json["iqm"] == pytest.approx(np.mean(sorted(scores)[1:4]))
    assert upslope.load("runs/slow/seed-4").weights.tobytes() == (
        train("CartPole-v1", "a2c", no_preset=True, steps=2000, seed=4).policy.weights.tobytes()
    )
    assert cli("train", "a2c", "CartPole-v1", *flags, "--out", "runs/slow").code == 2
    small("CartPole-v1", "es", out="runs/other", max_episode_steps=None)

    assert cli("report", "runs").code == 0
    page = Page("runs/report.html")
    assert re.search(r"\((95% interval.*over 5 seeds)\)", result.err)[1] in page.text
    for expected in ("too few seeds to tell", "Fitness", "Entropy", "KL", "Time per phase", "learning_rate"):
        assert expected in page.text
    assert 'id="plateau-cuts"' in page.source
    assert not page.tags & {"script", "link", "img", "iframe"}


@pytest.mark.slow
def test_seeds_from_python():
    runs = small(lambda: Sign(), "ppo", seeds=2)
    assert [bits(run) for run in runs] == [bits(small(Sign, "ppo", seed=seed)) for seed in (5, 6)]


def test_names_stay_text(cli):
    name = "<script>alert(1)</script>"
    train("toys:Sign", "a2c", steps=80, out=name)
    train("toys:Sign", "a2c", steps=80, out="$x_{$", gamma=0.5)
    Path("$x_{$/config.toml").write_text(Path("$x_{$/config.toml").read_text() + "note = '<img src=x>'")
    assert cli("report", name, "$x_{$").code == 0
    page = Page("report.html")
    assert not page.tags & {"script", "img"}
    assert all(text in page.text for text in (name, "$x_{$", "<img src=x>"))


@pytest.mark.slow
def test_a_run_in_progress(cli):
    def look(run):
        if run.steps == 80:
            metrics = Path("a/metrics.jsonl")
            Path("b").mkdir()
            Path("b/config.toml").write_text(Path("a/config.toml").read_text())
            Path("b/metrics.jsonl").write_text(metrics.read_text()[:-30])
            assert cli("report", "a").code == cli("report", "b").code == 0
            return True

    train(Sign, "a2c", steps=1000, out="a", on_iteration=look)
    assert "80 of 1,000" in Page("a/report.html").text
    assert "40 of 1,000" in Page("b/report.html").text
    Path("b/metrics.jsonl").write_text("")
    assert cli("report", "b").code == 0
    assert (cli("report", "nowhere").code, cli("report", "a", "--out", "a/config.toml").code) == (2, 2)
