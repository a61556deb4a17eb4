import json
import re
from html.parser import HTMLParser
from pathlib import Path

import imageio_ffmpeg
import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from toys import Sign, bits, small, train

import upslope
from upslope.evaluation import stats


def test_the_interquartile_mean_by_hand():
    assert stats.iqm([8, 1, 100, 3, 5, -50, 2, 4]) == (2 + 3 + 4 + 5) / 4
    assert stats.iqm([1, 2, 6, 7, 99]) == 5
    assert stats.iqm([1, 2, 6]) == 3


def test_the_bootstrap_by_hand():
    # The mean of four draws from (0, 0, 0, 4) is binomial: P(0) = 32%, P(4) = 0.4%, and P(3 or 4) = 5.1%.
    assert stats.interval([0, 0, 0, 4], np.mean).tolist() == [0, 3]
    values = np.random.default_rng(0).normal(size=400)
    assert stats.interval(values, np.mean) == pytest.approx(
        values.mean() + 1.96 * values.std() / 20 * np.array([-1, 1]), abs=0.01
    )


def test_what_is_said():
    assert "all 3 episodes returned the same" in stats.of_episodes([500, 500, 500])
    assert "too few to trust" in stats.of_seeds([1, 2, 3])
    assert "too few seeds to tell A from B" in stats.compare("A", [9, 9, 9, 8], "B", [1, 2, 3, 4, 5])
    assert "A is ahead of B" in stats.compare("A", [9, 9, 9, 8, 7], "B", [1, 2, 3, 4, 5])
    assert "do not tell A from B" in stats.compare("A", [1, 3, 5, 7, 9], "B", [0, 2, 4, 6, 8])


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.source = set(), "", Path(path).read_text()
        self.feed(self.source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def test_seeds_are_trained_grouped_and_compared(cli):
    flags = ["--no-preset", "--steps", 2000, "--seed", 3, "--seeds", 5]
    result = cli("train", "a2c", "CartPole-v1", *flags, "--out", "runs/slow", "--json")
    scores = [run["mean_return"] for run in result.json["runs"]]
    assert result.json["iqm"] == pytest.approx(np.mean(sorted(scores)[1:4]))
    assert upslope.load("runs/slow/seed-4").weights.tobytes() == (
        train("CartPole-v1", "a2c", no_preset=True, steps=2000, seed=4).policy.weights.tobytes()
    )
    assert cli("train", "a2c", "CartPole-v1", *flags, "--out", "runs/slow").code == 2
    small("CartPole-v1", "es", out="runs/other")

    assert cli("report", "runs").code == 0
    page = Page("runs/report.html")
    assert re.search(r"\((95% interval.*over 5 seeds)\)", result.err)[1] in page.text
    for expected in ("too few seeds to tell", "Fitness", "Entropy", "KL", "Time per phase", "learning_rate"):
        assert expected in page.text
    assert 'id="plateau-cuts"' in page.source
    assert not page.tags & {"script", "link", "img", "iframe"}


def test_seeds_from_python():
    runs = small(lambda: Sign(), "ppo", seeds=2)
    assert [bits(run) for run in runs] == [bits(small(Sign, "ppo", seed=seed)) for seed in (5, 6)]


def test_names_stay_text(cli):
    name = "<script>alert(1)</script>"
    train("toys:Sign", "a2c", steps=80, out=name)
    train("toys:Sign", "a2c", steps=80, out="$x_{$", env_kwargs={"scale": 2})
    Path("$x_{$/config.toml").write_text(Path("$x_{$/config.toml").read_text() + "note = '<img src=x>'")
    assert cli("report", name, "$x_{$").code == 0
    page = Page("report.html")
    assert not page.tags & {"script", "img"}
    assert all(text in page.text for text in (name, "$x_{$", "<img src=x>"))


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


def test_eval_gives_an_interval_and_the_success_rate(cli):
    train("toys:Sign", "a2c", steps=1, learning_rate=0, hidden=(), out="a")
    policy = upslope.load("a")
    policy.weights[:] = 0  # always the first action, which is right half the time
    policy.save("a/policy.safetensors")
    result = cli("eval", "a", "--episodes", 400, "--json").json
    assert result["success_rate"] == result["mean_return"] == pytest.approx(0.5, abs=0.08)
    assert np.diff(result["interval"])[0] == pytest.approx(2 * 1.96 * 0.5 / 20, abs=0.01)
    assert re.fullmatch(r"Mean return .*95% interval.*\nSuccess rate \d\d\.\d%\n", cli("eval", "a").out)


@pytest.mark.parametrize("name", ["-film.mp4", "film.gif"])
def test_video(cli, name, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    train("CartPole-v1", "a2c", steps=40, out="a")
    lengths = cli("eval", "a", "--episodes", 2, f"--video={name}", "--json").json["lengths"]
    reader = imageio_ffmpeg.read_frames(Path(name).absolute())
    assert next(reader)["size"] == (600, 400)
    frames = list(reader)
    assert len(frames) == lengths[0] + 1
    assert frames[0] != frames[-1]


def test_what_cannot_be_filmed(cli):
    train("toys:Sign", "a2c", steps=1, out="a")
    assert "render_mode" in cli("eval", "a", "--video", "a.mp4").err
    assert ".mp4 or a .gif" in cli("eval", "a", "--video", "a.avi").err


def test_tensorboard_reads_the_events_of_a_resumed_run():
    small(Sign, "ppo", out="a", tensorboard=True, on_iteration=lambda run: run.steps > 1000)
    upslope.resume("a", env=Sign, progress=False)
    rows = [json.loads(line) for line in Path("a/metrics.jsonl").read_text().splitlines()]
    events = EventAccumulator("a").Reload()
    for tag, name, factor in [
        ("rollout/ep_rew_mean", "episode_return", 1),
        ("rollout/success_rate", "info/is_success", 1),
        ("eval/mean_reward", "eval_return", 1),
        ("train/entropy_loss", "entropy", -1),
        ("train/policy_gradient_loss", "policy_loss", 1),
        ("train/approx_kl", "approx_kl", 1),
    ]:
        expected = [(row["steps"], factor * row[name]) for row in rows if name in row]
        np.testing.assert_allclose([(event.step, event.value) for event in events.Scalars(tag)], expected, rtol=1e-6)
