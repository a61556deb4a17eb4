import copy
import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike
from torch import nn

from upslope.optim import ReduceLROnPlateau, RMSprop, RMSpropTF


def combinations(**options):
    return [dict(zip(options, values, strict=True)) for values in itertools.product(*options.values())]


def trajectory(make, start, steps=300, first=0):
    """Where an optimizer takes a copy of `start` under fixed random gradients and a falling rate."""
    p = nn.Parameter(start)
    optimizer = make([p])
    advance(optimizer, p, range(first, steps))
    return p.detach()


def gradient(step, shape):
    return np.random.default_rng(step).normal(0.2, 1, shape)


def advance(optimizer, p, steps):
    for step in steps:
        optimizer.param_groups[0]["lr"] = 0.01 / (1 + step // 50)
        p.grad = torch.empty_like(p).copy_(torch.from_numpy(gradient(step, p.shape)))
        kept = p.grad.clone()
        optimizer.step()
        assert torch.equal(p.grad, kept)


SHARED = combinations(momentum=[0, 0.9], centered=[False, True], weight_decay=[0, 0.1])


@pytest.mark.slow
@pytest.mark.parametrize("options", SHARED, ids=str)
@pytest.mark.parametrize("maximize", [False, True])
def test_it_follows_torch(options, maximize):
    ours, theirs = (
        trajectory(lambda p, kind=kind: kind(p, maximize=maximize, **options), torch.ones(37))
        for kind in (RMSprop, torch.optim.RMSprop)
    )
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("options", SHARED, ids=str)
def test_the_tf_flavour_follows_stable_baselines(options):
    ours = trajectory(lambda p: RMSpropTF(p, eps=1e-2, lr_in_momentum=False, **options), torch.ones(37))
    theirs = trajectory(lambda p: RMSpropTFLike(p, eps=1e-2, **options), torch.ones(37))
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-4)


def in_float64(momentum, centered, weight_decay, eps_in_sqrt, initial_square_avg, lr_in_momentum, decoupled_decay):
    p, v, m, b = np.ones(19), initial_square_avg, 0, 0
    for step in range(200):
        lr, g = 0.01 / (1 + step // 50), gradient(step, 19)
        p, g = (p * (1 - lr * weight_decay), g) if decoupled_decay else (p, g + weight_decay * p)
        v, m = 0.99 * v + 0.01 * g**2, 0.99 * m + 0.01 * g
        spread = v - m**2 if centered else v
        b = momentum * b + (lr if lr_in_momentum else 1) * g / (
            np.sqrt(spread + 0.01) if eps_in_sqrt else np.sqrt(spread) + 0.01
        )
        p = p - (1 if lr_in_momentum else lr) * b
    return torch.from_numpy(p)


@pytest.mark.slow
@pytest.mark.parametrize("shared", SHARED, ids=str)
def test_every_switch_against_float64_on_the_kernel_and_off_it(shared):
    both = [False, True]
    for switches in combinations(
        eps_in_sqrt=both, initial_square_avg=[0, 1], lr_in_momentum=both, decoupled_decay=both
    ):
        expected = in_float64(**shared, **switches)
        for start in (torch.ones(19, dtype=torch.float64), torch.ones(38, dtype=torch.float64)[::2]):
            found = trajectory(lambda p, switches=switches: RMSprop(p, eps=0.01, **shared, **switches), start, 200)
            torch.testing.assert_close(found, expected, rtol=1e-10, atol=1e-10)


def test_the_tf_flavour_is_those_three_switches():
    found = trajectory(lambda p: RMSpropTF(p, eps=0.01, momentum=0.9), torch.ones(19, dtype=torch.float64), 200)
    torch.testing.assert_close(found, in_float64(0.9, False, 0, True, 1, True, False))


@pytest.mark.parametrize(
    "start",
    [
        lambda: torch.ones(2, 3, 4, 5).to(memory_format=torch.channels_last),
        lambda: torch.ones(3, 4).T,
        lambda: torch.ones(4, 6)[:, 1:4],
        lambda: torch.ones(()),
        lambda: torch.ones(0),
        lambda: torch.ones(3, dtype=torch.complex64),
        lambda: torch.ones(300_001),  # split between threads
    ],
)
def test_any_layout(start, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    ours, theirs = (trajectory(lambda p, k=k: k(p, momentum=0.5), start(), 5) for k in (RMSprop, torch.optim.RMSprop))
    torch.testing.assert_close(ours, theirs)


def test_a_gradient_in_another_layout_than_its_parameter():
    p = nn.Parameter(torch.zeros(2, 2))
    p.grad = torch.tensor([[0.0, 1], [0, 0]]).T
    RMSprop([p], lr=0.1).step()
    torch.testing.assert_close(p.detach(), torch.tensor([[0, 0], [-1.0, 0]]))


@pytest.mark.parametrize(("first", "second"), [(RMSprop, torch.optim.RMSprop), (torch.optim.RMSprop, RMSprop)])
def test_state_dicts_pass_between_torch_and_us(first, second):
    options = {"momentum": 0.9, "centered": True, "alpha": 0.9}
    p = nn.Parameter(torch.ones(7))
    before, after = first([p], **options), second([p])
    advance(before, p, range(100))
    after.load_state_dict(copy.deepcopy(before.state_dict()))
    advance(after, p, range(100, 200))
    expected = trajectory(lambda p: torch.optim.RMSprop(p, **options), torch.ones(7), 200)
    torch.testing.assert_close(p.detach(), expected, rtol=1e-4, atol=1e-4)
    assert after.state[p]["step"] == 200


def test_centred_with_a_constant_gradient_stays_finite():
    for start in (torch.zeros(4), torch.zeros(8)[::2]):
        p = nn.Parameter(start)
        optimizer = RMSprop([p], alpha=0.9, centered=True)
        for _ in range(500):
            p.grad = torch.full_like(p, 3.0)
            optimizer.step()
        assert p.isfinite().all()


def test_half_precision_keeps_float32_state():
    p = nn.Parameter(torch.ones(2, dtype=torch.float16))
    p.grad = torch.tensor([0, 1e-4], dtype=torch.float16)
    RMSprop([p]).step()
    assert p.tolist() == pytest.approx([1, 0.9], abs=1e-3)

    p = nn.Parameter(torch.ones(1, dtype=torch.bfloat16))
    p.grad, optimizer = torch.ones_like(p), RMSprop([p], alpha=0.999)
    for _ in range(1000):
        optimizer.step()
    loaded = RMSprop([p])
    loaded.load_state_dict(optimizer.state_dict())
    assert loaded.state[p]["square_avg"].dtype == torch.float32
    assert loaded.state[p]["square_avg"].item() == pytest.approx(1 - 0.999**1000, rel=1e-4)


def test_groups_closures_hooks_schedulers_scalers_and_missing_gradients():
    def fit(kind):
        torch.manual_seed(0)
        model, unused, x, calls = nn.Linear(3, 2), nn.Parameter(torch.ones(2)), torch.randn(8, 3), []
        optimizer = kind([{"params": [model.weight, unused]}, {"params": [model.bias], "alpha": 0.5}])
        optimizer.register_step_post_hook(lambda *_: calls.append(1))
        scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=41)
        scaler = torch.amp.GradScaler("cpu")

        def closure(scale=lambda loss: loss):
            optimizer.zero_grad()
            loss = model(x).square().mean()
            scale(loss).backward()
            return loss

        for step in range(20):
            with torch.no_grad():
                loss = optimizer.step(closure)
            closure(lambda loss, step=step: scaler.scale(loss * (np.inf if step == 3 else 1)))
            scaler.step(optimizer)
            scaler.update()
            scheduler.step()
        return model.weight, model.bias, unused, loss, len(calls), len(optimizer.state)

    torch.testing.assert_close(fit(RMSprop), fit(torch.optim.RMSprop))


def test_autograd_notices_the_write():
    p = nn.Parameter(torch.ones(3))
    p.grad, loss = torch.ones(3), (p * p).sum()
    RMSprop([p]).step()
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


def test_what_is_refused():
    p = nn.Parameter(torch.ones(3))
    for name in ("lr", "alpha", "eps", "weight_decay", "momentum"):
        with pytest.raises(ValueError, match=name):
            RMSpropTF([p], **{name: -1})
    p.grad = torch.ones(3).to_sparse()
    with pytest.raises(RuntimeError, match="sparse"):
        RMSprop([p]).step()


def sgd(*rates):
    return torch.optim.SGD([{"params": [nn.Parameter(torch.ones(1))], "lr": rate} for rate in rates])


def rates(optimizer):
    return [group["lr"] for group in optimizer.param_groups]


@pytest.mark.slow
@given(
    st.lists(st.floats(0.1, 10), max_size=40),
    st.sampled_from(["min", "max"]),
    st.integers(0, 3),
    st.sampled_from(["rel", "abs"]),
    st.integers(0, 3),
    st.sampled_from([0, 0.1, [0.2, 0.001]]),
)
def test_plateau_follows_torch_on_positive_metrics(metrics, mode, patience, threshold_mode, cooldown, min_lr):
    arguments = (mode, 0.5, patience, 0.125, threshold_mode, cooldown, min_lr, 1e-3)
    ours = ReduceLROnPlateau(sgd(1.0, 0.05), *arguments)
    theirs = torch.optim.lr_scheduler.ReduceLROnPlateau(sgd(1.0, 0.05), *arguments)
    for metric in metrics:
        ours.step(metric)
        theirs.step(metric)
        assert rates(ours.optimizer) == ours.get_last_lr() == rates(theirs.optimizer)


def test_plateau_cuts_on_a_flat_negative_metric(capsys):
    scheduler = ReduceLROnPlateau(sgd(1.0), "max", verbose=True)
    for _ in range(50):
        scheduler.step(-200)
    assert rates(scheduler.optimizer) == pytest.approx([1e-4])
    assert capsys.readouterr().out.count("reducing") == 4


def test_plateau_keeps_its_counters_and_takes_a_new_group():
    before = ReduceLROnPlateau(sgd(1.0), patience=3, min_lr=0.5)
    for _ in range(4):
        before.step(torch.tensor(2.0))
    torch.save(before.state_dict(), "plateau.pt")
    after = ReduceLROnPlateau(sgd(1.0))
    after.load_state_dict(torch.load("plateau.pt"))
    after.optimizer.add_param_group({"params": [nn.Parameter(torch.ones(1))], "lr": 3.0})
    after.step(2.0)
    assert rates(after.optimizer) == [0.5, 0.5]


@pytest.mark.filterwarnings("ignore")
def test_inside_lightning():
    import lightning

    class Flat(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(1, 1)

        def training_step(self, batch, index):
            self.log("reward", -200.0)
            return self.layer(batch).sum()

        def configure_optimizers(self):
            optimizer = RMSpropTF(self.parameters(), lr=1.0)
            scheduler = ReduceLROnPlateau(optimizer, "max", 0.5, patience=1)
            return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "monitor": "reward"}}

    trainer = lightning.Trainer(max_epochs=5, logger=False, enable_progress_bar=False, accelerator="cpu")
    trainer.fit(Flat(), torch.utils.data.DataLoader(torch.ones(2, 1)))
    assert rates(trainer.optimizers[0]) == [0.25]
