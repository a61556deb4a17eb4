import csv
import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from toys import Anything, Constant, Gates, Toy, Walk, one, train

import upslope
from upslope.imitation import logs

SEEN = spaces.Dict(price=spaces.Box(-9, 9, (1,)), hour=spaces.Discrete(3, start=5), wind=spaces.Box(-9, 9, (2,)))
DONE = spaces.Tuple([spaces.Box(0, 9, (2, 2)), spaces.MultiDiscrete([2, 3])])


def rows_of(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("mode", [None, *AutoresetMode])
def test_every_step_is_recorded_as_it_happened(mode):
    env = Walk if mode is None else lambda: SyncVectorEnv([Walk] * 3, autoreset_mode=mode)
    policy = train(Walk, upslope.A2C(), steps=80).policy
    result = upslope.evaluate(policy, env, 7, against={"up": lambda obs: 1}, record="steps.npz")
    assert result.returns == upslope.evaluate(policy, Walk, 7).returns
    with np.load("steps.npz") as file:
        for name, own in {"policy": result, "up": result.against["up"]}.items():
            steps = {field: file[field][file["controller"] == name] for field in file}
            assert np.bincount(steps["episode"], steps["reward"]).tolist() == own.returns
            assert np.bincount(steps["episode"]).tolist() == own.lengths
            assert (steps["observation"][:, 1] == steps["step"]).all()  # from before the action
            assert (steps["info.t"] == steps["step"] + 1).all()  # from after it
            assert (steps["terminated"] == (abs(steps["reward"]) > 2)).all()
            assert (steps["truncated"] == (steps["step"] == 5) & ~steps["terminated"]).all()
            assert steps["action"].tolist() == [name == "up" or policy.predict(obs) for obs in steps["observation"]]


@pytest.mark.parametrize("name", ["log.csv", "log.npz"])
def test_a_recording_reads_back_to_the_bit(name):
    space, given = spaces.Tuple([DONE, SEEN], seed=0), []

    def rule(obs):
        given.append((spaces.flatten(SEEN, obs), action := space.sample()[0]))
        return action

    upslope.evaluate(rule, lambda: Anything(SEEN, DONE), 4, against="random", record=name)
    read = logs.read(Path(name), SEEN, DONE)
    assert np.array_equal(read.obs, [obs for obs, _ in given])
    assert np.array_equal(
        read.controls.astype("f"), [[*choices, *continuous.flat] for _, (continuous, choices) in given]
    )
    assert read.starts.tolist() == [True, False, False] * 4


def test_masks_are_recorded():
    upslope.evaluate("random", Gates, 3, record="log.csv")
    read = logs.read(Path("log.csv"), Gates.observation_space, Gates.action_space)
    assert (read.masks.sum(axis=1) == 2).all()
    assert read.masks[np.arange(27), read.controls[:, 0].astype(int)].all()


HOSTILE = ["=1+1", "@SUM(A1)", "a;=b", '"><script>alert(1)</script>', "../up", "line\nbreak", "é"]


class Hostile(Toy):
    observation_space = spaces.Dict({key: spaces.Discrete(2) for key in HOSTILE})

    def start(self):
        return dict.fromkeys(HOSTILE, 1)

    def advance(self, action):
        return self.start(), 1.0, self.t == 2, False, dict.fromkeys(HOSTILE, 0.5) if self.t == 2 else {}


def test_names_stay_text():
    against = dict.fromkeys([*HOSTILE, "-3", "2024-01-02"], "random")
    for name in ("a.csv", "a.html", "a.npz"):
        upslope.evaluate("random", Hostile, 1, against=against, record=name)
    rows = rows_of("a.csv")
    for text in {*rows[0], *(row["controller"] for row in rows)}:
        assert not re.search(r"^[-=+@\d]|;[-=+@]|\n", text)
    assert [row["info.é"] for row in rows[:2]] == ["", "0.5"]
    assert len(logs.read(Path("a.csv"), Hostile.observation_space, Hostile.action_space).obs) == 2
    with np.load("a.npz") as file:
        assert not [name for name in file if "/" in name]

    tags, texts, parser = set(), [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, attrs: tags.add(tag), texts.append
    parser.feed(Path("a.html").read_text(encoding="utf-8"))
    assert "script" not in tags
    assert {HOSTILE[3], f"observation.{HOSTILE[3]}", f"info.{HOSTILE[3]}"} <= set(texts)


def test_the_page_draws_every_controller_on_the_same_axes():
    class Spiky(Toy):
        def advance(self, action):
            return one(), 1.0, self.t == 3000, False, {"load": (1 + action) * (self.t == 1234)}

    upslope.evaluate(lambda obs: 0, Spiky, 1, against={"twice": lambda obs: 1}, record="a.html")
    (chart,) = re.findall(r"<figcaption>info.load</figcaption>(.*?)</figure>", Path("a.html").read_text())
    twice, once = (
        np.array(re.findall(r"[ML]([\d.]+) ([\d.]+)", path), float) for path in re.findall(r' d="(.*?)"', chart)
    )
    assert np.ptp(twice[:, 1]) == pytest.approx(2 * np.ptp(once[:, 1]), abs=0.3)  # the one step survives thinning
    across = (once[once[:, 1].argmin(), 0] - once[0, 0]) / np.ptp(once[:, 0])
    assert across == pytest.approx(1234 / 3000, abs=0.01)


def test_what_cannot_be_recorded_is_refused_before_it_is_played():
    def never(obs):
        raise AssertionError

    images = lambda: Anything(spaces.Box(0, 255, (84, 84, 3), np.uint8), spaces.Discrete(2))  # noqa: E731
    for env, name, said in [
        (Constant, "a.xlsx", "an .npz"),
        (Constant, "no/a.csv", "no folder"),
        (images, "a.csv", "--video"),
    ]:
        with pytest.raises(upslope.UsageError, match=said):
            upslope.evaluate(never, env, record=name)


CLEAN = "episode,observation.hour,observation.price,observation.wind.0,observation.wind.1,action\n"
CLEAN += "0,5,1.5,-2,3,0.25\n0,7,2.5,0,1e-3,-1\n1,6,0.125,4,5,1\n"


def read(text, encoding="utf-8"):
    Path("log.csv").write_text(text, encoding=encoding, newline="")
    return logs.read(Path("log.csv"), spaces.Dict(sorted(SEEN.items())), spaces.Box(-1, 1, (1,)))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n\r\n"),
        "Boiler 3, March\n,,\n" + CLEAN.upper() + ",,,\n",
        "sep=;\n" + re.sub(r"(\d)\.(\d)", r"\1,\2", CLEAN.replace(",", ";")),
        CLEAN.replace(",", "\t").replace("-2", "\N{MINUS SIGN}2"),
        CLEAN.replace(",", " , ").replace("observation.", "obs_"),
        CLEAN[: CLEAN.index("1,6")] + CLEAN.splitlines(True)[0] + "# restarted\n1,6,0.125,4,5,1",
        'Action[0],Wind 1,Wind 0,"Price (EUR, net)",Hour,Done,Note\n'
        "0.25,3,-2,1.5,5.0,FALSE,a\n-1,.001,0,2.5,7,TRUE\n+1,5,4,0.125,6,false,",
    ],
)
def test_a_log_as_people_save_it(text):
    found = read(text)
    assert np.allclose(found.obs, [[1, 0, 0, 1.5, -2, 3], [0, 0, 1, 2.5, 0, 0.001], [0, 1, 0, 0.125, 4, 5]])
    assert found.controls.tolist() == [[0.25], [-1], [1]]
    assert found.starts.tolist() == [True, False, True]


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("2.5", "n/a", "row 4, column 'observation.price': 'n/a' is not a finite number"),
        ("2.5", "", "row 4, column 'observation.price': an empty cell"),
        ("0,7,2.5", "#N/A,7,#N/A", "row 4, column 'observation.price'"),
        ("2.5", "1e39", "row 4, column 'observation.price'"),
        ("0,7", "0,8", "row 4, column 'observation.hour': '8' is not a whole number from 5 to 7"),
        ("2.5", '"2,500"', "row 4, column 'observation.price': '2,500' has a comma"),
        ("2.5", "2,5", "row 4: it has 7 cells"),
        (",action", ",valve", "no column action. Its columns are .*'valve'"),
        ("episode", "action", "two columns for action"),
        ("episode", "observation.wind.2", "'observation.wind.2', which the environment has not"),
        (CLEAN[CLEAN.index("0,5") :], "", "a header and no steps"),
    ],
)
def test_a_log_that_cannot_be_read_names_the_place(old, new, said):
    with pytest.raises(upslope.UsageError, match=said):
        read("A title\n" + CLEAN.replace(old, new))


def test_a_log_that_could_be_read_two_ways_or_not_at_all():
    with pytest.raises(upslope.UsageError, match="decimal comma or a thousands separator"):
        read(CLEAN.splitlines()[0] + '\n0,5,"1,234",0,0,1')
    with pytest.raises(upslope.UsageError, match="is empty"):
        read("\n")


def test_an_archive_of_plain_arrays():
    box, obs = spaces.Box(-9, 9, (2,)), np.arange(6).reshape(3, 2)
    np.savez("a.npz", obs=obs, actions=[1, 0, 1], dones=[0, 1, 0], version=2)
    found = logs.read(Path("a.npz"), box, spaces.Discrete(2))
    assert (found.obs.tolist(), found.starts.tolist()) == (obs.tolist(), [True, False, True])
    for arrays, said in [
        ({"actions": [1, 0]}, "obs has 3, actions has 2"),
        ({"actions": [{}] * 3}, "no Python objects"),
    ]:
        np.savez("a.npz", obs=obs, **arrays)
        with pytest.raises(upslope.UsageError, match=said):
            logs.read(Path("a.npz"), box, spaces.Discrete(2))
