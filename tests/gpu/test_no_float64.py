"""Apple's GPU has no float64. PyTorch's meta device stands in for it, and refuses that type in the same way."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch.overrides import TorchFunctionMode
from toys import Anything, train

from upslope.agents import ESAgent
from upslope.agents.model_copies import as_input


class NoFloat64(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), options=None):
        result = function(*args, **options or {})
        if isinstance(result, torch.Tensor) and result.is_meta and result.dtype == torch.float64:
            raise TypeError("this device has no float64")
        return result


def test_the_agents_cast_before_they_send():
    model = torch.nn.Linear(2, 1, device="meta")
    with NoFloat64():
        inputs = as_input({"a": np.ones(2), "b": ([0.5], np.arange(2))}, model.weight)
        assert ESAgent(model).predict([[1.0, 2.0]]).is_meta
    assert [x.dtype for x in (inputs["a"], *inputs["b"])] == [torch.float32, torch.float32, torch.int64]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_to_torch_moves_there_and_acts(dtype):
    box = spaces.Box(0, 1, (2,), dtype)
    policy = train(lambda: Anything(box, spaces.Tuple([spaces.Discrete(3), box])), "a2c", steps=100).policy
    module = policy.to_torch()
    assert module.to("cpu")(torch.ones(1, 2))[1].numpy(force=True).dtype == dtype
    with NoFloat64():
        choice, real = module.to("meta")(torch.ones(5, 2, device="meta"))
    assert (choice.dtype, real.dtype, real.shape) == (torch.int64, torch.float32, (5, 2))
