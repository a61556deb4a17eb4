import pytest
from hypothesis import given
from hypothesis import strategies as st

from upslope import ES, PPO, UsageError
from upslope.schedules import Cosine
from upslope.settings.ranges import Span, around, in_place_of, read_range


@pytest.mark.parametrize(
    ("name", "text", "middle"),
    [
        ("learning_rate", "1e-4:1e-2", 1e-3),
        ("gamma", " 0.9 : 0.999 ", 0.9896),  # odds of 9 and 999, so 94.8
        ("log_std_init", "-3:0", -1.5),
        ("ent_coef", "0:0.1", 0.05),
        ("n_epochs", "2:32", 8),
        ("n_epochs", (2, 32), 8),
        ("batch_size", "256, 64,1e3", 256),
        ("hidden", "32,64-64,", (64, 64)),
        ("hidden", [[8], [8, 8], []], (8, 8)),
        ("target_kl", "0.1,None,0.2", None),
        ("activation", "Tanh,ReLU", "relu"),
        ("learning_rate", "1e-3,linear:1e-3", "linear:1e-3"),
    ],
)
def test_the_middle_of_a_range(name, text, middle):
    found = read_range(PPO, name, text).at(0.5)
    assert type(found) is type(middle)
    assert found == (pytest.approx(middle, rel=3e-4) if isinstance(middle, float) else middle)


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("gamma", "0.9", "To hold one value"),
        ("gamma", "0.9-0.99", "finite number"),
        ("gamma", "0.99:0.9", "low to high"),
        ("gamma", "0.9:1.5", "at most 1"),
        ("gamma", "0,9:0,99", "finite number"),
        ("gamma", "nan:1", "finite number"),
        ("gamma", 0.9, "LOW:HIGH"),
        ("learning_rate", "log:1e-4:1e-2", "log scale"),
        ("n_epochs", "1.5:4", "whole number"),
        ("hidden", "16:64", "commas"),
        ("activation", "tanh,rellu", "Did you mean 'relu'"),
    ],
)
def test_a_bad_range_is_explained(name, text, said):
    with pytest.raises(UsageError, match=f"{name}: .*{said}"):
        read_range(PPO, name, text)


@given(st.floats(-5, 5), st.floats(1e-4, 50), st.floats(0, 1))
def test_a_value_stays_in_its_span_and_near_its_place(low, width, place):
    span = Span(low, low + width)
    assert span.low <= span.at(place) <= span.high
    assert span.place(span.at(place)) == pytest.approx(place, abs=0.006)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (0.5, 0.2),
        ("linear:0.1", "linear:0.2"),
        ("linear:0:0.1:500", "linear:0.0:0.2:500.0"),
        (Cosine(0.4, 0.1), "cosine:0.2:0.05"),
        ("piecewise:0=0.1,100=0.01", "piecewise:0.0=0.2,100.0=0.02"),
    ],
)
def test_a_schedule_keeps_its_shape(old, new):
    assert in_place_of(old, 0.2) == new


def test_a_range_around_a_value():
    assert read_range(ES, "sigma", around("linear:0.08:0.02", 4)) == Span(0.02, 0.32)
    assert around(2, 4) == "1:8"
