"""What a recording or a film may replace, how large it may grow, and frames in odd forms."""

import csv
import json
import sys
import zipfile
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import imageio_ffmpeg
import numpy as np
import pytest
from gymnasium import spaces
from PIL import Image
from toys import Constant, Toy, one

import upslope
from upslope import UsageError

PICTURE = np.full((16, 24, 3), (219, 109, 0), np.uint8)
PICTURE[:, 12:] = (0, 36, 170)


class Painted(Constant):
    def __init__(self, paint=lambda t: PICTURE, length=3, render_mode="rgb_array"):
        super().__init__(length)
        self.paint, self.render_mode = paint, render_mode

    def render(self):
        return self.paint(self.t)


def never(obs):
    raise AssertionError("an episode was played")


def film(paint, name="a.mp4", **options):
    upslope.evaluate("random", lambda: Painted(paint, **options), 1, video=name)
    about, *frames = imageio_ffmpeg.read_frames(name)
    return np.array([np.frombuffer(frame, np.uint8).reshape(*about["size"][::-1], 3) for frame in frames], int)


@pytest.mark.parametrize("name", ["a.csv", "a.npz", "a.html", "a.mp4", "a.gif"])
def test_only_our_own_file_is_replaced(name):
    output = {"video" if name in ("a.mp4", "a.gif") else "record": name}
    upslope.evaluate("random", Painted, 1, **output)
    first = Path(name).read_bytes()
    upslope.evaluate("random", partial(Painted, length=9), 1, **output)
    assert Path(name).read_bytes() != first

    Path(name).write_text("episode,step,reward\n0,0,1\n")
    if name == "a.npz":
        np.savez(name, episode=[0], step=[0])
    elif name == "a.gif":
        Image.fromarray(PICTURE).save(name)
    theirs = Path(name).read_bytes()
    with pytest.raises(UsageError, match="that upslope wrote"):
        upslope.evaluate(never, Painted, 1, **{"video": "b.mp4", "record": "b.csv"} | output)
    assert {path.name: path.read_bytes() for path in Path().iterdir()} == {name: theirs}


@pytest.mark.parametrize("suffix", ["csv", "npz"])
def test_a_log_with_our_columns_is_kept(suffix):
    names = ["controller", "episode", "step", "observation", "action", "reward", "terminated", "truncated"]
    path = Path(f"plant.{suffix}")
    if suffix == "npz":
        np.savez(path, **{name: [0] for name in names})
    else:
        path.write_bytes(f"{','.join(names)}\r\noperator,0,0,0.5,1,1.0,1,0\r\n".encode())
    theirs = path.read_bytes()
    with pytest.raises(UsageError, match="is there already"):
        upslope.evaluate(never, Painted, 1, record=path)
    assert path.read_bytes() == theirs


@pytest.mark.parametrize("name", ["a.csv", "a.npz", "a.html"])
def test_a_recording_that_was_added_to_is_kept(name):
    upslope.evaluate("random", Painted, 1, record=name)
    if name == "a.npz":
        with zipfile.ZipFile(name, "a") as archive:
            archive.writestr("notes.txt", "mine")
    else:
        Path(name).write_bytes(Path(name).read_bytes() + b"operator,1,0\r\n")
    with pytest.raises(UsageError, match="has been changed"):
        upslope.evaluate(never, Painted, 1, record=name)


def test_a_marked_gif_is_still_a_gif():
    film(lambda t: PICTURE // (t + 1), "a.gif")
    with Image.open("a.gif") as image:
        assert image.n_frames == 4


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
@pytest.mark.parametrize("name", ["a.mp4", "a.gif"])
@pytest.mark.parametrize("length", [3, 200])
def test_a_full_disk_keeps_the_earlier_film(name, length):
    import resource

    film(lambda t: PICTURE, name)
    earlier, rng = Path(name).read_bytes(), np.random.default_rng(0)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, limits[1]))
    try:
        with pytest.raises(UsageError, match=f"cannot write {name}"):
            film(lambda t: rng.integers(0, 255, (96, 96, 3), np.uint8), name, length=length)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {path.name: path.read_bytes() for path in Path().iterdir()} == {name: earlier}


GREY = PICTURE[..., :1].repeat(3, axis=2)
FRAMES = {
    "floats to 1": (PICTURE / 255, PICTURE),
    "floats to 255": (PICTURE.astype(np.float32), PICTURE),
    "nested lists": (PICTURE.tolist(), PICTURE),
    "a list of frames": ([PICTURE], PICTURE),
    "channels first": (PICTURE.transpose(2, 0, 1), PICTURE),
    "opaque": (np.dstack([PICTURE, np.full((16, 24), 255, np.uint8)]), PICTURE),
    "half clear": (np.dstack([PICTURE / 255, np.full((16, 24), 0.5)]), PICTURE / 2 + 127),
    "grey": (PICTURE[..., 0], GREY),
    "one channel": (PICTURE[..., :1] / 255, GREY),
    "flags": (PICTURE[..., 0] > 0, 255 * (GREY > 0)),
    "odd sides": (PICTURE[:15, :23], PICTURE),
}


@pytest.mark.slow
@pytest.mark.parametrize("form", FRAMES)
def test_frames_in_other_forms(form):
    given, expected = FRAMES[form]
    frames = film(lambda t: given)
    assert frames.shape == (4, 16, 24, 3)
    assert np.abs(frames - expected)[:, 6, [4, 18]].max() < 12


def test_a_dark_frame_stays_dark():
    assert film(lambda t: np.full((16, 16, 3), 1.0 if t else 200.0))[1:].max() < 12


@pytest.mark.parametrize(
    ("paint", "said"),
    [
        (lambda t: None, "not None"),
        (lambda t: None if t == 2 else PICTURE, "not None"),
        (lambda t: "a map", "array of pixels"),
        (lambda t: [], "no frame"),
        (lambda t: np.zeros(5), "shape"),
        (lambda t: PICTURE[t:], "change in shape"),
        (lambda t: PICTURE * np.nan, "from nan"),
        (lambda t: PICTURE / 128 - 1, "from -1"),
    ],
)
def test_frames_that_are_refused(paint, said):
    with pytest.raises(UsageError, match=f"cannot be filmed.*{said}"):
        film(paint)
    assert not list(Path().iterdir())


class Orders(Toy):
    def advance(self, action):
        return one(), 0.0, False, self.t == 20, {f"order {self.np_random.integers(10**12)}": self.t, "stock": 3}


def test_a_new_info_key_at_each_step_grows_with_the_episodes():
    for episodes in (10, 40):
        upslope.evaluate("random", Orders, episodes, against={"idle": lambda obs: 0}, record=f"{episodes}.csv")
    assert Path("40.csv").stat().st_size < 4.4 * Path("10.csv").stat().st_size
    with open("40.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [[*json.loads(row["info"]).values(), row["info.stock"]] for row in rows] == [
        [t, "3.0"] for t in range(1, 21)
    ] * 80
    for name in ("40.csv", "a.html", "a.npz"):
        upslope.evaluate("random", Orders, 10, record=name)
    with np.load("a.npz") as file:
        assert file["info"].tolist() == [row["info"] for row in rows[:200]]


def test_a_recording_is_refused_before_it_fills_the_memory(monkeypatch):
    class Wide(Toy):
        observation_space, taken = spaces.Box(-1, 1, (10_000,)), 0

        def start(self):
            return np.zeros(10_000, np.float32)

        def advance(self, action):
            Wide.taken += 1
            return self.start(), 0.0, False, self.t == 1000, {}

    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=10**8))
    with pytest.raises(UsageError, match="lower episodes"):
        upslope.evaluate("random", Wide, 5, record="a.npz")
    assert Wide.taken * 80_000 < 10**8 / 4
