"""The quality benchmark's arithmetic and options, on tasks that need no other package."""

import pytest
from traps import TwoShots

from benchmarks.quality import floors, runs, table
from benchmarks.quality.__main__ import main
from benchmarks.quality.runs import Result
from benchmarks.quality.sets import SETS, TASKS
from benchmarks.quality.task import Task, episodes
from upslope.errors import RunError

AIM = Task(TwoShots, 10, floor=-2, yardstick=0, source="no miss", seeds=episodes(2), terminates=False)


@pytest.fixture
def printed(monkeypatch, capsys):
    """Runs the command line with `train` in place of training, and gives the rows below each table's head."""
    monkeypatch.setitem(TASKS, "aim", AIM)
    monkeypatch.setitem(TASKS, "ends", AIM._replace(terminates=True))

    def rows(words, train=runs.train):
        monkeypatch.setattr(runs, "train", train)
        main(words.split())
        tables = capsys.readouterr().out.split("\n\n")
        return [[line[2:-2].split(" | ") for line in text.splitlines()[2:]] for text in tables]

    return rows


def test_the_table_against_figures_worked_by_hand(printed):
    def train(factory, learner, steps, seed, settings):
        return lambda obs, mask: obs + [0, 0.5, 2][seed]  # returns of 0, -0.5 and -8, so scores of 1, 0.75 and -3

    (row,), (summary,) = printed("aim --seeds 3", train)
    assert row[:-1] == ["aim", "ppo", "10", "-0.42", "0.75", "-3.00", "33% (1 of 3)", "-2.833", "0", "-2.83"]
    assert summary == ["default", "default", "1", "-0.42", "0.75", "33% (1 of 3)"]


def test_the_summary_takes_medians_over_tasks_and_counts_every_run():
    scores = [[1, 1, 0.1], [0.5, 0.09, 0.91], [-9, 0, 0.6]]  # means 0.7, 0.5 and -2.8; medians 1, 0.5 and 0
    results = [[Result(score, 0, 0) for score in each] for each in scores]
    assert table.summary_cells(results) == ["3", "0.50", "0.50", "33% (3 of 9)"]


def test_a_run_that_fails_collapses_and_the_rest_go_on(printed):
    def train(factory, learner, steps, seed, settings):
        if seed == 0:
            raise RunError("the loss is not finite")
        return lambda obs, mask: obs

    (row,), _ = printed("aim --seeds 2", train)
    assert row[3:7] == ["0.50", "0.50", "0.00", "50% (1 of 2, 1 failed)"]


def test_options_reach_training_and_a_shift_does_not_reach_the_score(printed):
    seen = []

    def train(factory, learner, steps, seed, settings):
        env = factory()
        seen.append((learner, steps, settings, env.step(env.reset()[0])[1]))
        return lambda obs, mask: obs

    words = "aim ends --learners sac dqn --steps 2e1 --seeds 1 --shift 100 --no-preset --set a=0.5 b=false c=tanh"
    (row,), _ = printed(words, train)
    assert seen == [("sac", 20, {"a": 0.5, "b": False, "c": "tanh", "no_preset": True}, 100)]
    assert row[:4] == ["aim", "sac", "20", "1.00"]


@pytest.mark.parametrize("words", ["nothing", "aim --seeds 0", "aim --set gamma", "aim --set seed=1", "ends --shift 1"])
def test_bad_options_are_refused(printed, words):
    with pytest.raises(SystemExit, match="2"):
        printed(words)


@pytest.mark.slow
def test_a_real_run_is_scored(printed):
    (row,), _ = printed("aim --steps 64 --seeds 1")
    assert float(row[3]) <= 1


def test_the_floor_is_the_best_constant():
    assert floors.floor(AIM) == pytest.approx(-2)


def test_a_third_of_the_third_party_tasks_are_kept_out():
    assert 2 * len(SETS["kept-out"]) >= len(SETS["tuning"])


def test_no_name_is_used_twice_and_every_yardstick_is_above_its_floor():
    assert len({*TASKS, *SETS}) == sum(map(len, SETS.values())) + len(SETS)
    assert all(task.yardstick > task.floor for task in TASKS.values())
