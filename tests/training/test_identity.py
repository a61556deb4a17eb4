"""Scores from different simulators are never mixed."""

import itertools
import os
import re
import sys
import time
import types
from functools import partial
from pathlib import Path

import pytest
from gymnasium.wrappers import TransformReward
from plants import Flat, Guess
from searching import in_this_process, tune
from toys import bits, train

import upslope
from upslope import UsageError
from upslope.envs import lookup
from upslope.reports import groups, page

SIM = """
import os, time
import numpy as np
from toys import Toy, one

PRICE = 2.0
LOG = []

def tariff(t):
    return 1 + t % 2

class Sim(Toy):
    fee = 0.5

    def __init__(self):
        self.demand = np.loadtxt("demand.txt")
        self.born, self.luck = time.time(), np.random.default_rng().random()

    def advance(self, action):
        LOG.append(action)
        rare = 100 * (self.t == 10**6)
        return one(), PRICE * action * tariff(self.t) * self.demand[0] - self.fee - rare, False, self.t >= 3, {}

def rule(obs):
    return 0
"""
EDITS = {
    "Sim.advance": ("return one(), PRICE", "return one(), -PRICE"),
    "PRICE": ("2.0", "3.0"),
    "tariff": ("t % 2", "t % 3"),
    "Sim": ("0.5", "0.6"),
}


@pytest.fixture(autouse=True)
def sim():
    Path("sim.py").write_text(SIM)
    Path("demand.txt").write_text("1\n2\n")


def paused():
    return train("sim.py:Sim", steps=600, eval_episodes=2, eval_every=100, out="a", on_iteration=lambda run: True)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "edit"), [*EDITS.items(), ("Sim.advance", ("100 *", "200 *"))])
def test_an_edited_simulator_is_refused_by_name(name, edit):
    paused()
    Path("sim.py").write_text(SIM.replace(*edit))
    with pytest.raises(UsageError, match=rf"has changed since a was written \({name}\).*--skip-check edited"):
        upslope.resume("a", progress=False)


def test_other_data_is_refused():
    paused()
    Path("demand.txt").write_text("1\n3\n")
    with pytest.raises(UsageError, match="the attribute demand"):
        upslope.resume("a", progress=False)


def test_comments_layout_and_a_rule_beside_it_are_no_edit():
    paused()
    edited = SIM.replace("return 0", "return 1").replace("def tariff(t):", '# new\n\ndef tariff( t ):\n    "Doc."')
    Path("sim.py").write_text(edited)
    assert bits(upslope.resume("a", progress=False)) == bits(train("sim.py:Sim", steps=600))


def test_going_on_deliberately_forgets_the_old_scores(cli):
    paused()
    Path("sim.py").write_text(SIM.replace("0.5", "50"))
    result = cli("resume", "a", "--skip-check", "edited", "--json").json
    assert result["best_return"] < -100
    assert cli("resume", "a", "--steps", 900).code == 0


def test_a_search_is_not_taken_as_finished_after_an_edit(monkeypatch):
    in_this_process(monkeypatch)
    search = partial(tune, "sim.py:Sim", steps=40, trials=2, eval_episodes=1, out="s")
    search()
    Path("sim.py").write_text(SIM.replace(*EDITS["PRICE"]))
    with pytest.raises(UsageError, match=r"has changed.*PRICE"):
        search()
    assert search(skip_check="edited").stop_reason == "finished"


def sections():
    page.write(["runs"], Path("report.html"))
    text = Path("report.html").read_text()
    return re.findall(r"<h1>(.*)</h1>", text), text


@pytest.mark.slow
@pytest.mark.parametrize(
    "tasks",
    [
        [{"env": "Flat-v0", "env_kwargs": {"length": n}} for n in (5, 10)],
        [{"env": "Flat-v0", "max_episode_steps": n} for n in (2, 3)],
        [{"env": "Flat-v0"}, {"env": "Flat-v0", "wrapper": "plants:Double"}],
        [{"env": lambda: Flat(pay=1)}, {"env": lambda: Flat(pay=2)}],
        [{"env": Flat}, {"env": Guess}],
    ],
    ids=["arguments", "limits", "wrappers", "factories", "classes"],
)
def test_a_report_ranks_only_within_one_task(tasks):
    for number, task in enumerate(tasks):
        for seed in range(2):
            train(steps=64, eval_episodes=2, seed=seed, out=f"runs/{number}-{seed}", **task)
    assert [[len(group.runs) for group in task] for task in groups.by_task(groups.find(["runs"]))] == [[2], [2]]


@pytest.mark.slow
def test_the_page_has_a_section_for_each_and_compares_what_shares_an_evaluation():
    for name, pay, held_out in (("a", 1, 3), ("b", 2, 3), ("c", 2, 4)):
        train(
            "Flat-v0",
            steps=64,
            env_kwargs={"pay": pay},
            eval_env_kwargs={"pay": held_out},
            eval_episodes=2,
            out=f"runs/{name}",
        )
    titles, text = sections()
    assert [re.findall(r"task \d|: \d", title) for title in titles] == [["task 1", ": 3"], ["task 2", ": 4"]]
    assert re.findall(r"to tell (\w from \w)", text) == ["A from B"]


WAYS = """
import json, os, time
from functools import partial
import numpy as np
from gymnasium.wrappers import TransformReward
from toys import Toy, one

with open("plant.json") as file:
    CONFIG = json.load(file)
if os.environ.get("WINTER"):
    FINE = 7
else:
    FINE = 5
STARTED, PORT, PLAYED = time.time(), 5000 + os.getpid() % 1000, {"steps": 0}
CURVES = {"flat": lambda t: 1, "steep": lambda t: 11 * t}

class Sim(Toy):
    toll = CONFIG["toll"]

    def __init__(self, bonus=0):
        self.bonus, self.cost, self.gain = bonus, lambda t: 12 * (t > 99), lambda t: 13 * (t > 99)
        self.pid, self.born, self.port, self.since = os.getpid(), int(time.time()), PORT + 1, STARTED

    def start(self):
        self.demand = float(np.loadtxt("demand.txt")[0])
        return one()

    def advance(self, action):
        PLAYED["steps"] += 1
        rare = (self.t > 99) * (CONFIG["penalty"] + FINE + self.bonus + CURVES["flat"](self.t))
        reward = self.demand * (1 if CONFIG["mode"] == "buy" else -1) - rare - self.cost(self.t)
        return one(), reward, False, self.t >= 3, {"port": PORT, "age": time.time() - STARTED}

def make():
    env = Sim(bonus=14)
    return TransformReward(env, lambda reward: reward if reward < 15 else 0)
"""
PLANT = '{"penalty": 20, "mode": "buy", "toll": 40, "seed": 31}'
UNSEEN = {
    "an attribute's lambda": ("sim.py", "12 *", "22 *", "<lambda>"),
    "the second lambda of a line": ("sim.py", "13 *", "23 *", "<lambda>"),
    "a table's lambda": ("sim.py", "11 *", "21 *", "CURVES"),
    "a wrapper's lambda": ("sim.py", "< 15", "< 25", "<lambda>"),
    "the factory": ("sim.py", "bonus=14", "bonus=24", "make"),
    "under an if": ("sim.py", "FINE = 5", "FINE = 6", "FINE"),
    "the other branch": ("sim.py", "if os.environ", "if not os.environ", "the value of FINE"),
    "a number from a file": ("plant.json", "20", "21", "the value of CONFIG['penalty']"),
    "a class attribute from a file": ("plant.json", "40", "41", "the value of CONFIG['toll']"),
    "text from a file": ("plant.json", "buy", "sell", "what it returns"),
    "a file that reset reads": ("demand.txt", "1", "4", "what it returns"),
}


@pytest.fixture
def start(monkeypatch):
    """Trains as a new process would, with the module run again at another time and with another process id."""
    Path("sim.py").write_text(WAYS)
    Path("plant.json").write_text(PLANT)
    turns, now = iter(range(1, 9)), time.time

    def start(out, **options):
        turn = next(turns)
        monkeypatch.setattr("upslope.envs.lookup._files", {})
        os_then = types.SimpleNamespace(getpid=lambda: 4000 + turn, environ=os.environ)
        with monkeypatch.context() as patch:
            patch.setitem(sys.modules, "os", os_then)
            patch.setitem(sys.modules, "time", types.SimpleNamespace(time=lambda: now() + 1000 * turn))
            lookup.find("sim.py:make")
        return train("sim.py:make", steps=600, out=out, resume=True, on_iteration=lambda run: True, **options)

    return start


def sizes():
    return [[len(group.runs) for group in task] for task in groups.by_task(groups.find(["runs"]))]


@pytest.mark.slow
@pytest.mark.parametrize(("file", "old", "new", "name"), UNSEEN.values(), ids=UNSEEN)
def test_an_edit_outside_the_class_is_refused_and_is_another_task(start, file, old, new, name):
    start("runs/a")
    Path(file).write_text(Path(file).read_text().replace(old, new))
    with pytest.raises(UsageError, match=rf"has changed since .*{re.escape(name)}"):
        start("runs/a")
    start("runs/b", seed=1)
    assert sizes() == [[1], [1]]


def test_the_time_the_process_id_and_a_setting_that_it_never_reads_are_no_edit(start):
    steps = start("runs/a").steps
    Path("plant.json").write_text(PLANT.replace("31", "32"))
    assert start("runs/a").steps > steps
    start("runs/b", seed=1)
    assert sizes() == [[2]]


def test_a_closure_tells_tasks_apart_and_a_seed_in_the_factory_does_not():
    def make(scale, seed):
        return lambda: (print(seed), TransformReward(Flat(), lambda reward: scale * reward))[1]

    for scale, seed in itertools.product((2, 3), (0, 1)):
        train(make(scale, seed), steps=64, seed=seed, out=f"runs/{scale}-{seed}")
    assert sizes() == [[2], [2]]
