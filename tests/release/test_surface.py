"""A program written against a release keeps working. The release itself wrote the fixture: never regenerate it."""

import json
import pickle
from pathlib import Path

import pytest
import surface

import upslope

RELEASED = json.loads((Path(__file__).parents[1] / "fixtures/release1-surface.json").read_text())


def test_every_name_and_signature_is_kept():
    today = surface.names()
    assert [name for name in RELEASED["names"] if name not in today] == []
    for name, then in RELEASED["names"].items():
        now = today[name] or []
        positional = [[each for each in side if each[1].startswith("POSITIONAL")] for side in (then or [], now)]
        assert positional[1][: len(positional[0])] == positional[0], name
        assert [each for each in then or [] if each not in now] == [], name
        assert [each for each in now if then and each not in then and each[2] is None and "VAR" not in each[1]] == []


def test_every_flag_is_kept():
    assert RELEASED["flags"].items() - surface.flags().items() == set()


@pytest.mark.parametrize("name", ["A2C", "PPO", "ES"])
def test_pickles_find_the_settings_classes(name):
    assert pickle.loads(f"cupslope.settings\n{name}\n.".encode()) is getattr(upslope, name)
