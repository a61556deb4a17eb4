"""Wrappers with arguments, by name."""

from pathlib import Path

import pytest
from toys import bits, small

import upslope
from upslope import UsageError
from upslope.settings.literals import with_arguments

PAY = """
import gymnasium

def pay(env, each, *, also=()):
    return gymnasium.wrappers.TransformReward(env, lambda reward: each + sum(also))
"""


@pytest.mark.slow
def test_arguments_are_saved_for_workers_eval_and_resume(cli):
    Path("my (old) files").mkdir()
    Path("my (old) files/w.py").write_text(PAY)
    names = ["my (old) files/w.py:pay(-2, also=[0.5, 1e-1])", "gymnasium.wrappers.TimeLimit(max_episode_steps=5)"]
    small("CartPole-v1", "a2c", wrapper=names, out="a", workers=2, on_iteration=lambda run: run.steps > 1000)
    assert bits(upslope.resume("a", progress=False)) == bits(small("CartPole-v1", "a2c", wrapper=names))
    assert cli("eval", "a", "--json").json["mean_return"] == pytest.approx(5 * -1.4)


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("a.b:C", ("a.b:C", [], {})),
        (r"C:\Files (x86)\w.py:C", (r"C:\Files (x86)\w.py:C", [], {})),
        (
            " a.C( (64, 64), name='w.py:f(1)', t=dict(a=None) ) ",
            ("a.C", [(64, 64)], {"name": "w.py:f(1)", "t": {"a": None}}),
        ),
    ],
)
def test_what_is_read(text, parts):
    assert with_arguments(text) == parts


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("(open('made', 'w'))", "holds a call"),
        ("(2 ** 9)", "holds an expression"),
        ("(five)", "put text in quotes"),
        ("(5)(6)", "expected a name and its arguments"),
        ("(5,,)", "cannot read"),
        ("(steps=5)", "cannot call the wrapper"),
        (f"({'[' * 4000}{']' * 4000})", "cannot read"),
    ],
    ids=range(7),
)
def test_arguments_are_never_run(arguments, said):
    with pytest.raises(UsageError, match=said):
        small("CartPole-v1", "a2c", wrapper=f"gymnasium.wrappers.TimeLimit{arguments}")
    assert not Path("made").exists()
