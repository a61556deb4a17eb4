"""Scores from different simulators are never mixed."""

import re
from functools import partial
from pathlib import Path

import pytest
from plants import Flat, Guess
from searching import in_this_process, tune
from toys import bits, train

import upslope
from upslope import UsageError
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
