import hypothesis
import pytest
from hypothesis import strategies

from upslope.errors import UsageError
from upslope.settings.requirements import parse, read_requirements


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("max(temperature) <= 375 in 99%", ("max", "temperature", False, 1, 375, 0.99)),
        ("  MIN( tank level )>=-1.5e1   IN 99.9 %", ("min", "tank level", False, -1, -15, 0.999)),
        ("sum(cost/hazard) \u2264 25", ("sum", "cost/hazard", False, 1, 25, None)),
        ("fill_rate\u00a0\u2265 \u22120.5", ("last", "fill_rate", False, -1, -0.5, None)),
        ("length >= 500 in 95%", ("sum", "length", True, -1, 500, 0.95)),
        ("mean(length) <= 2", ("mean", "length", False, 1, 2, None)),
    ],
)
def test_what_it_means(text, expected):
    assert parse(text)[1:] == expected
    assert parse(parse(text).text) == parse(text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("heat < 3", "<= or >="),
        ("0 <= heat <= 3", "of its own"),
        ("heat <= 375 K", "no unit"),
        ("heat <= 1,500", "plain number"),
        ("heat <= nan", "plain number"),
        ("heat <= 3 in 0.99", "percentage"),
        ("heat <= 3 in 0.99%", "percentage"),
        ("heat <= 3 in 100%", "no number of episodes"),
        ("avg(heat) <= 3", "sum, mean, max or min"),
        ("max(abs(heat)) <= 3", "Compute it in info"),
        ("__import__('os').mkdir('ran') <= 3", "Compute it in info"),
        ("max(heat)", "quotes"),
        ("x" * 10**6 + " <= 3", "expected FIGURE"),
    ],
    ids=lambda text: text[:30],
)
def test_what_is_refused(text, cause):
    with pytest.raises(UsageError, match=cause):
        parse(text)


def test_one_that_is_given_twice_counts_once():
    assert len(read_requirements(["sum(cost) <= 25", "sum(cost)<=25.0", "sum(cost) <= 26"])) == 2
    assert read_requirements([]) is None


@hypothesis.given(strategies.text("max()sun <>=%.19e-i", max_size=25))
def test_any_text_is_read_or_refused(text):
    try:
        requirement = parse(text)
    except UsageError:
        return
    assert parse(requirement.text) == requirement
