"""Loading the state of another rule."""

import copy
import itertools

import pytest
import torch
from stable_baselines3.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike

from upslope.optim import RMSprop, RMSpropTF


def steps(optimizer, count, size=1.0):
    """How far the last one moved."""
    (p,) = optimizer.param_groups[0]["params"]
    for _ in range(count):
        before, p.grad = p.detach().clone(), size * torch.linspace(1, 2, 5, dtype=p.dtype)
        optimizer.step()
    return p.detach() - before


def made(kind, dtype=torch.float64, lr=1e-3):
    return kind([torch.nn.Parameter(torch.zeros(5, dtype=dtype))], lr=lr, momentum=0.9)


def loaded(kind, other, **options):
    optimizer = made(kind, **options)
    optimizer.load_state_dict(copy.deepcopy(other.state_dict()))
    return optimizer


@pytest.mark.parametrize(
    ("first", "second"), list(itertools.permutations([torch.optim.RMSprop, RMSprop, RMSpropTF, RMSpropTFLike], 2))
)
def test_the_next_step_keeps_its_size_there_and_back(first, second):
    steps(old := made(first), 50)
    new = loaded(second, old, lr=0.5)
    torch.testing.assert_close(steps(new, 1), steps(old, 1), rtol=1e-5, atol=0)
    steps(new, 20, size=-3.0)
    torch.testing.assert_close(steps(loaded(first, new), 1), steps(new, 1), rtol=1e-5, atol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("lr", [3e-4, 0.0])
def test_its_own_state_goes_on_bit_for_bit(dtype, lr):
    steps(old := made(RMSpropTF, dtype), 50)
    old.param_groups[0]["lr"] = lr
    new = loaded(RMSpropTF, old, dtype=dtype)
    for optimizer in (old, new):
        optimizer.param_groups[0]["params"][0].data.zero_()
        optimizer.param_groups[0]["lr"] = 0.1
    assert torch.equal(steps(new, 3), steps(old, 3))
    assert new.param_groups[0]["lr_in_momentum"]


def test_momentum_that_is_marked_as_holding_the_rate_is_taken_as_it_is():
    """As timm saves it."""
    steps(old := made(RMSpropTF), 50)
    new = made(RMSprop)
    new.load_state_dict(copy.deepcopy(torch.optim.Optimizer.state_dict(old)))
    torch.testing.assert_close(steps(new, 1), steps(old, 1))


@pytest.mark.parametrize("name", ["Adam", "AdamW", "SGD", "Adadelta", "ASGD", "Adagrad"])
@pytest.mark.parametrize("kind", [RMSprop, RMSpropTF])
def test_another_rule_is_refused_and_changes_nothing(name, kind):
    steps(other := getattr(torch.optim, name)([torch.nn.Parameter(torch.zeros(5))], lr=0.5), 2)
    optimizer = made(kind)
    with pytest.raises(RuntimeError, match="another optimizer than RMSprop"):
        optimizer.load_state_dict(other.state_dict())
    assert torch.equal(steps(optimizer, 2), steps(made(kind), 2))
