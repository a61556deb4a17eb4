"""Code written for torch's classes does the same with ours."""

import copy
import pickle

import pytest
import torch
from torch import nn

from upslope.optim import ReduceLROnPlateau, RMSprop, RMSpropTF

THEIR_PLATEAU = torch.optim.lr_scheduler.ReduceLROnPlateau


def stepped(kind, shape=(8, 2), **options):
    p = nn.Parameter(torch.ones(shape))
    p.grad, optimizer = torch.linspace(1, 2, p.numel()).view(shape), kind([p], **options)
    optimizer.step()
    return p, optimizer


@pytest.mark.parametrize("shape", [(2, 8), (16,), (8, 2, 1), (3,)])
@pytest.mark.parametrize("name", ["square_avg", "grad_avg", "momentum_buffer"])
def test_state_of_another_shape_raises_and_changes_nothing(shape, name):
    p, optimizer = stepped(RMSprop, momentum=0.5, centered=True)
    saved, before = copy.deepcopy(optimizer.state_dict()), p.detach().clone()
    saved["state"][0][name], saved["param_groups"][0]["lr"] = torch.ones(shape), 9
    with pytest.raises(RuntimeError, match=rf"{name} of parameter 0 has the shape"):
        optimizer.load_state_dict(saved)
    assert (optimizer.param_groups[0]["lr"], optimizer.state[p][name].shape) == (0.01, (8, 2))
    optimizer.state[p][name] = torch.ones(shape)
    with pytest.raises(RuntimeError, match="shape"):
        optimizer.step()
    assert torch.equal(p, before)


def test_groups_of_another_size_raise_as_in_torch():
    saved = stepped(RMSprop)[1].state_dict()
    with pytest.raises(ValueError, match="doesn't match the size"):
        RMSprop(nn.Linear(2, 2).parameters()).load_state_dict(saved)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("whole", [False, True])
def test_under_torch_compile(whole):
    def fit(kind, wrap):
        torch.manual_seed(0)
        model = nn.Linear(3, 2)
        optimizer = kind(model.parameters(), lr=torch.tensor(0.01) if whole else 0.01, momentum=0.5)

        def gradient():
            optimizer.zero_grad()
            model(torch.ones(3)).square().sum().backward()

        step = wrap(lambda: (gradient(), optimizer.step()) if whole else optimizer.step())
        for _ in range(3):
            gradient()
            step()
        return model.state_dict()

    compiled = fit(RMSprop, lambda function: torch.compile(function, backend="aot_eager"))
    torch.testing.assert_close(compiled, fit(torch.optim.RMSprop, lambda function: function))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr, torch.sparse_csc], ids=str)
def test_every_sparse_layout_is_refused_before_anything_moves(layout):
    dense, sparse = nn.Parameter(torch.ones(2)), nn.Parameter(torch.eye(2).to_sparse(layout=layout))
    dense.grad, sparse.grad = torch.ones(2), sparse.detach().clone()
    with pytest.raises(RuntimeError):
        torch.optim.RMSprop([sparse]).step()
    with pytest.raises(RuntimeError, match="does not support sparse gradients"):
        RMSprop([dense, sparse]).step()
    assert dense.tolist() == [1, 1]


@pytest.mark.parametrize("kind", [RMSprop, RMSpropTF])
def test_groups_have_torchs_keys_and_survive_round_trips(kind):
    _, optimizer = stepped(kind, foreach=True)
    groups = copy.deepcopy(optimizer.state_dict()["param_groups"])
    assert groups[0].items() >= stepped(torch.optim.RMSprop, foreach=True)[1].state_dict()["param_groups"][0].items()
    optimizer.load_state_dict(optimizer.state_dict())
    for other in (optimizer, copy.deepcopy(optimizer), pickle.loads(pickle.dumps(optimizer))):
        assert other.state_dict()["param_groups"] == groups


def rates(kind, metrics):
    scheduler = kind(torch.optim.SGD([nn.Parameter(torch.ones(1))], lr=1.0), patience=1, cooldown=1)
    return [scheduler.step(metric) or scheduler.get_last_lr()[0] for metric in metrics]


def own_cut(base):
    class Own(base):
        def _reduce_lr(self, epoch):
            super()._reduce_lr(epoch)
            self.optimizer.param_groups[0]["lr"] += epoch

    return Own


def own_judgement(base):
    class Own(base):
        def _is_better(self, a, best):
            return a < best - 2

        is_better = _is_better  # torch's earlier name

    return Own


def own_cooldown(base):
    class Own(base):
        in_cooldown = False

    return Own


@pytest.mark.parametrize("subclass", [own_cut, own_judgement, own_cooldown])
def test_a_plateau_subclass_overrides_what_it_would_in_torch(subclass):
    metrics = [9, 8, 7, 7, 7, 7, 7, 7, 6, 5.5, 5, 5, 5]
    assert rates(subclass(ReduceLROnPlateau), metrics) == rates(subclass(THEIR_PLATEAU), metrics)
    assert rates(subclass(ReduceLROnPlateau), metrics) != rates(THEIR_PLATEAU, metrics)
