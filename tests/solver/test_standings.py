import pytest
from gymnasium import spaces

from upslope.envs.task import EnvSpec
from upslope.solver.budget import Budget
from upslope.solver.recipes import Recipe, recipes
from upslope.solver.results import Candidate
from upslope.solver.standings import champion, promoted, ranked
from upslope.training.request import read_request
from upslope.training.resolve import resolve

RECIPES = [Recipe(name, "ppo", name[0], 1) for name in ("a1", "a2", "a3", "b1", "c1", "d1")]


def run(recipe, *returns, round=1, length=100, failure=None):
    return Candidate(round, 0, recipe, 0, returns=returns, length=length, failure=failure)


def going_on(scores, count, last=False):
    field = [run(name, score, score) for name, score in scores.items()]
    return [recipe.name for recipe in promoted(field, RECIPES, count, last, 100)]


def test_luck_in_episodes_that_only_one_played_does_not_rank_it():
    few, many, broken, unscored = run("a1", 10), run("a2", 11, 0, 0), run("a3", failure="it diverged"), run("b1")
    assert ranked([unscored, broken, few, many]) == [many, few, unscored]


def test_leaders_go_on_with_one_place_for_another_family():
    assert going_on({"constant": 0, "a1": 7, "a2": 9, "a3": 8, "b1": 1, "c1": 2}, 3) == ["a2", "a3", "c1"]


def test_collapsed_runs_give_way_to_recipes_not_yet_tried():
    assert going_on({"constant": 0, "a1": 5, "a2": 0, "a3": 0, "b1": 0}, 3) == ["a1", "c1", "d1"]


def test_a_collapsed_run_does_not_beat_a_slow_learner_below_it():
    assert going_on({"constant": 0, "a1": -50, "a2": 0, "a3": 0}, 1) == ["a1"]


def test_the_final_goes_to_a_lone_leader_twice():
    assert going_on({"constant": 0, "a1": 5, "b1": 10}, 2, last=True) == ["b1", "b1"]
    assert going_on({"constant": 0, "a1": 9, "b1": 10}, 2, last=True) == ["b1", "a1"]


@pytest.mark.parametrize(("random_length", "finalists"), [(12, ["b1", "a1"]), (500, ["a1", "a2"])])
def test_a_run_that_lasts_keeps_a_place_where_quitting_is_easy(random_length, finalists):
    field = [run("a1", -11, length=10), run("a2", -11.5, length=10), run("b1", -20, length=400)]
    assert [recipe.name for recipe in promoted(field, RECIPES, 2, True, random_length)] == finalists


def test_an_earlier_winner_must_be_beaten_clearly():
    holder, lucky, better = run("a1", 0, 0, 0), run("a2", 3, -2, 0, round=5), run("a3", 1, 1.1, 0.9, round=5)
    assert champion([holder, lucky], None) == lucky
    assert champion([holder, lucky], holder) == holder
    assert champion([holder, lucky, better], holder) == better


def test_steps_are_shared_alike_on_any_number_of_workers():
    steps, time = Budget(1000, False, 0), Budget(12, True, 0)
    steps.width = time.width = 4
    assert (steps.filling(6), steps.each(600, 6).steps) == (6, 100)
    assert (time.filling(6), time.each(12, 8).seconds) == (8, 6)


@pytest.mark.parametrize("recipe", recipes().values(), ids=recipes())
def test_no_recipe_is_refused_where_its_algorithm_is_not(recipe):
    """The race would leave it out without a word."""
    only = {"sac": [spaces.Box(-1, 1)], "dqn": [spaces.Discrete(2)]}
    for actions in only.get(recipe.algorithm, [spaces.Box(-1, 1), spaces.Discrete(2)]):
        spec = EnvSpec(spaces.Box(-1, 1), actions)
        assert resolve(read_request(None, recipe.algorithm, recipe.flags(spec)), spec).given == {*recipe.flags(spec)}
