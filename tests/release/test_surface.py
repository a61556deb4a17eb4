"""A program that follows the manual of 0.1.0 keeps working. The fixture has the names and flags that it showed."""

import json
import pickle
import typing
from pathlib import Path

import pytest
import surface

import upslope
from upslope import keywords
from upslope.registry import ALGORITHMS, settings_class
from upslope.settings import imitation
from upslope.settings.options import Options
from upslope.settings.search import UNFIT, SearchOptions
from upslope.settings.solve import RUN_OPTIONS, SolveOptions

RELEASED = json.loads((Path(__file__).parents[1] / "fixtures/documented-names.json").read_text())
# CHANGELOG.md has the upgrade step of each.
REMOVED_FLAGS = {"upslope train es --max-staleness", "upslope tune es --max-staleness"}
CHANGED = {"upslope.agents.ESAgent.predict"}  # it still takes `is_eval` second, unless the model takes that argument
SETTINGS = {name for algorithm in ALGORITHMS for name in settings_class(algorithm).names(stored=True)}


def test_every_name_and_signature_is_kept():
    today = surface.names()
    assert [name for name in RELEASED["names"] if name not in today] == []
    for name in RELEASED["names"].keys() - CHANGED:
        now, then = ([x for x in side[name] or [] if "VAR" not in x[1]] for side in (today, RELEASED["names"]))
        positional = [[each for each in side if each[1].startswith("POSITIONAL")] for side in (then, now)]
        assert positional[1][: len(positional[0])] == positional[0], name
        assert [each for each in then if each not in now] == [], name
        assert [each for each in now if then and each not in then and each[2] is None] == [], name


def test_every_flag_is_kept():
    assert {flag for flag, _ in RELEASED["flags"].items() - surface.flags().items()} == REMOVED_FLAGS


@pytest.mark.parametrize("name", ["A2C", "PPO", "ES"])
def test_pickles_find_the_settings_classes(name):
    assert pickle.loads(f"cupslope.settings\n{name}\n.".encode()) is getattr(upslope, name)


def test_the_typed_keywords_are_the_settings_and_options():
    of_a_run = SETTINGS | {*Options.names(), "config", "no_preset"}
    assert keywords.TrainKeywords.__optional_keys__ == of_a_run
    assert keywords.TuneKeywords.__optional_keys__ == of_a_run - UNFIT.keys() | {*SearchOptions.names()}
    assert keywords.SolveKeywords.__optional_keys__ == {*SolveOptions.names(), *RUN_OPTIONS}
    assert keywords.ImitateKeywords.__optional_keys__ == {*imitation.SETTINGS, *imitation.OPTIONS}
    assert {*Options.names(on_resume="free")} <= keywords.ResumeKeywords.__optional_keys__ <= of_a_run


def test_every_class_that_the_api_returns_is_exported():
    def classes(hint):
        if isinstance(hint, type) and hint.__module__.startswith("upslope"):
            yield hint
        for part in typing.get_args(hint):
            yield from classes(part)

    public, seen = [getattr(upslope, name) for name in upslope.__all__], set()
    for thing in public:
        hints = [*typing.get_type_hints(thing).values()] if thing in (upslope.Study, upslope.Comparison) else []
        members = [m for name, m in vars(thing).items() if name[0] != "_"] if isinstance(thing, type) else [thing]
        for function in (getattr(member, "fget", member) for member in members):
            if returned := getattr(function, "__annotations__", {}).get("return"):
                hints.append(eval(returned, function.__globals__ if hasattr(function, "__globals__") else {"Self": 0}))
        seen |= {kind for hint in hints for kind in classes(hint)}
    assert {upslope.Run, upslope.Study, upslope.Session, upslope.Difference, upslope.Verdict} <= seen <= set(public)


def test_a_policy_shows_only_what_a_user_needs():
    policy = upslope.load(Path(__file__).parents[1] / "fixtures/format1-ppo")
    acting = {"predict", "predict_batch", "sample", "value", "session", "observation_space", "action_space"}
    keeping = {"save", "export", "to_torch", "copy", "restore", "weights", "model", "origin", "rate_limit", "resized"}
    assert {name for name in dir(policy) if name[0] != "_"} == acting | keeping
    assert (policy.origin.algorithm, policy.origin.env) == ("ppo", "Pendulum-v1")
