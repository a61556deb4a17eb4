import re
from pathlib import Path

import imageio_ffmpeg
import numpy as np
import pytest
from toys import Constant, train

import upslope


def test_eval_gives_an_interval_and_the_success_rate(cli):
    train("toys:Sign", "a2c", steps=1, learning_rate=0, hidden=(), out="a")
    policy = upslope.load("a")
    policy.weights[:] = 0  # always the first action, which is right half the time
    Path("a/policy.safetensors").unlink()
    policy.save("a/policy.safetensors")
    result = cli("eval", "a", "--episodes", 400, "--json").json
    assert result["success_rate"] == result["mean_return"] == pytest.approx(0.5, abs=0.08)
    assert np.diff(result["interval"])[0] == pytest.approx(2 * 1.96 * 0.5 / 20, abs=0.01)
    assert re.match(r"Mean return .*95% interval.*\nSuccess rate \d\d\.\d%\n", cli("eval", "a").out)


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


def test_a_film_that_fails_leaves_the_earlier_one():
    class Jamming(Constant):
        render_mode = "rgb_array"

        def __init__(self, render_mode=None):
            super().__init__(length=9)

        def render(self):
            return np.zeros((16, 16, 3 // (self.t < 5)), np.uint8)

    upslope.evaluate("random", Jamming, 1, video="a.mp4", max_episode_steps=2)
    earlier = Path("a.mp4").read_bytes()
    with pytest.raises(upslope.UsageError, match="could not render"):
        upslope.evaluate(train(Constant, "a2c", steps=1).policy, Jamming, 1, video="a.mp4")
    assert {path.name: path.read_bytes() for path in Path().iterdir()} == {"a.mp4": earlier}
