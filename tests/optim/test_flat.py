import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from upslope import A2C, UsageError, schedules
from upslope.errors import DivergedError
from upslope.optim.flat import LearningRate, Optimizer
from upslope.schedules import Cosine, Linear, Piecewise


@pytest.mark.parametrize(
    ("name", "peer", "options"),
    [
        ("sgd", torch.optim.SGD, {}),
        ("sgd", torch.optim.SGD, {"momentum": 0.9, "weight_decay": 0.1}),
        ("adam", torch.optim.Adam, {"eps": 1e-5, "weight_decay": 0.1}),
        ("adam", torch.optim.AdamW, {"eps": 1e-8, "weight_decay": 0.1}),
        ("rmsprop", torch.optim.RMSprop, {"eps": 1e-5}),
        ("rmsprop", torch.optim.RMSprop, {"eps": 1e-3, "alpha": 0.9, "momentum": 0.5, "centered": True}),
    ],
)
def test_clipped_steps_follow_torch(name, peer, options):
    rng = np.random.default_rng(0)
    weights = rng.normal(size=37).astype(np.float32)
    theirs = torch.tensor(weights, requires_grad=True)
    ours = Optimizer(A2C(optimizer=name, decoupled_decay=peer is torch.optim.AdamW, **options), weights, 1)
    optimizer = peer([theirs], lr=0.01, **options)
    for _ in range(200):
        grad = rng.normal(size=37).astype(np.float32)
        theirs.grad = torch.tensor(grad)
        norm = torch.nn.utils.clip_grad_norm_([theirs], 6.0)
        optimizer.step()
        assert ours.descend(grad, 0.01, 6.0) == pytest.approx(norm.item())
    np.testing.assert_allclose(weights, theirs.detach(), atol=2e-5)


def test_rmsprop_tf_by_hand():
    weights = np.zeros(1, np.float32)
    optimizer = Optimizer(A2C(optimizer="rmsprop-tf", alpha=0.5, eps=4, momentum=0.5), weights, 1)
    optimizer.descend(np.array([3], np.float32), 1.0)  # v = (1 + 9) / 2, so d = 3 and b = 1
    optimizer.descend(np.array([0], np.float32), 100.0)  # the old rate stays inside the buffer: b = 0.5
    assert weights[0] == pytest.approx(-1.5)


def test_a_nan_gradient_changes_nothing():
    weights = np.ones(2, np.float32)
    with pytest.raises(DivergedError):
        Optimizer(A2C(), weights, 1).descend(np.array([1, np.nan], np.float32), 0.1, 0.5)
    assert weights.tolist() == [1, 1]


def test_schedules_by_hand():
    assert [Linear(4, 2, steps=100)(step) for step in (0, 50, 100, 1e9)] == [4, 3, 2, 2]
    assert [Cosine(4, 0, steps=90)(step) for step in (0, 30, 90, 1e9)] == pytest.approx([4, 3, 0, 0])
    piecewise = Piecewise([(5, 3), (10, 2), (20, 1)])
    assert [piecewise(step) for step in (1e9, 0, 9, 10, 19)] == [1, 3, 3, 2, 2]


@pytest.mark.parametrize(
    ("text", "halfway"),
    [
        ("linear:1e-3", 5e-4),
        ("linear:3:1", 2),
        ("cosine:3:1", 2),
        ("linear:3:1:10", 1),
        ("piecewise:0=2,5e2=1", 1),
    ],
)
def test_schedules_as_text(text, halfway):
    assert schedules.over(text, 1000)(500) == pytest.approx(halfway)
    assert schedules.parse(str(schedules.parse(text))) == schedules.parse(text)


@pytest.mark.parametrize("points", [[], [(1, 1), (1, 2)], [(2, 1), (1, 2)], [(math.nan, 1)]])
def test_piecewise_steps_must_increase(points):
    with pytest.raises(UsageError, match="strictly increasing"):
        Piecewise(points)


def rates(returns, **settings):
    rate, seen = LearningRate(A2C(**{"learning_rate": 1.0, "plateau_factor": 0.5, **settings}), 100), []
    for value in returns:
        rate.see_return(value, 0)
        seen.append(rate(0))
    return seen


def test_plateau_is_off_unless_asked_for():
    assert rates([-200] * 50) == [1] * 50


def test_plateau_cuts_on_flat_negative_returns():
    assert rates([-200] * 7, plateau_patience=1, plateau_cooldown=1) == [1, 1, 0.5, 0.5, 0.5, 0.25, 0.25]


def test_nan_is_never_better():
    assert rates([math.nan, -5, math.nan, -4], plateau_patience=0) == [0.5, 0.5, 0.25, 0.25]


def test_the_plateau_floor_never_raises_the_schedule():
    rate = LearningRate(A2C(learning_rate="linear:1", plateau_patience=0, plateau_min_lr=0.2), 100)
    for _ in range(5):
        rate.see_return(0, 0)
    assert [rate(0), rate(50), rate(90), rate.cuts] == pytest.approx([0.2, 0.2, 0.1, 1])


@given(
    st.lists(st.floats(0.1, 10), max_size=40),
    st.integers(0, 3),
    st.integers(0, 3),
    st.sampled_from(["rel", "abs"]),
)
def test_plateau_follows_torch_on_positive_metrics(returns, patience, cooldown, mode):
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=1.0)
    peer = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, "max", 0.5, patience, 0.125, mode, cooldown, 0.01)
    expected = []
    for value in returns:
        peer.step(value)
        expected.append(optimizer.param_groups[0]["lr"])
    rule = {
        "patience": patience,
        "cooldown": cooldown,
        "threshold": 0.125,
        "threshold_mode": mode,
        "min_lr": 0.01,
    }
    assert rates(returns, **{f"plateau_{name}": value for name, value in rule.items()}) == expected
