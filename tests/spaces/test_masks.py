from functools import partial

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from toys import Toy, one, train

from upslope import UsageError
from upslope.policy.core import PolicyCore


class Menu(Toy):
    """A higher action pays more, but only some are on offer. At the end none is."""

    action_space = spaces.Discrete(4, start=1)

    def offer(self):
        self.mask = self.np_random.permutation([1, 1, 0, 0]).astype(np.int8) * (self.t < 3)

    def start(self):
        self.offer()
        return one()

    def advance(self, action):
        assert self.mask[action - 1], "a masked action was taken"
        self.offer()
        return one(), float(action), self.t == 3, False, {}


class ByMethod(Menu):
    def action_masks(self):
        return self.mask


class ByInfo(Menu):
    def reset(self, **options):
        return super().reset(**options)[0], {"action_mask": self.mask}

    def step(self, action):
        return *super().step(action)[:4], {"action_mask": self.mask}


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["a2c", "ppo", "es"])
@pytest.mark.parametrize("env", [ByInfo, ByMethod])
@pytest.mark.parametrize("mode", [None, *AutoresetMode])
def test_a_masked_action_is_never_taken(algorithm, env, mode):
    make = partial(SyncVectorEnv, [env] * 3, autoreset_mode=mode) if mode else env
    policy = train(make, algorithm, steps=4000, eval_episodes=5).policy
    assert policy.predict(one(), mask=[1, 0, 0, 1]) == 4
    assert {policy.sample(one(), mask=[True, False, False, False], seed=seed) for seed in range(20)} == {1}
    assert policy.predict(one(), mask=[1, 0, 0, 0]) == 1


@pytest.mark.slow
def test_an_all_false_mask_is_an_error():
    class Stuck(ByMethod):
        def action_masks(self):
            return self.mask * (self.t < 2)

    with pytest.raises(UsageError, match="environment 0, step 2: the action mask is all false"):
        train(Stuck, "a2c")
    policy = train(ByInfo, "a2c", steps=1).policy
    with pytest.raises(UsageError, match="all false"):
        policy.predict(one(), mask=[0, 0, 0, 0])
    with pytest.raises(UsageError, match="needs 4 flags, not 2"):
        policy.predict(one(), mask=[1, 1])


@pytest.mark.parametrize(
    "mask",
    [
        [0, 1, 0, 0, 1],
        {"pick": (np.array([0, 1]), np.array([0, 0, 1])), "aim": None},
        {"pick": [0, 1, 0, 0, 1]},
    ],
)
def test_masks_for_nested_spaces(mask):
    space = spaces.Dict(aim=spaces.Box(0, 1), pick=spaces.MultiDiscrete([2, 3]))
    policy = PolicyCore(spaces.Box(0, 1), space, {"hidden": (), "activation": "tanh", "critic": False})
    assert policy.predict(one(), mask=mask)["pick"].tolist() == [1, 2]


@pytest.mark.slow
def test_taxi_with_masks_earns_a_positive_return():
    assert train("Taxi-v4", "ppo", steps=400_000, eval_episodes=100).mean_return > 0


@pytest.mark.slow
@pytest.mark.parametrize("mask", [[0, -np.inf, -np.inf, 0], np.array([0, -1e9, 0, 0]), [1, np.nan, 1, 1], list("1001")])
def test_a_mask_that_would_be_misread_is_refused(mask):
    with pytest.raises(UsageError, match="is not an action mask"):
        train(ByInfo, "a2c", steps=1).policy.predict(one(), mask=mask)
    with pytest.raises(UsageError, match="is not an action mask"):
        train(type("Additive", (Menu,), {"action_masks": lambda self: mask}), "a2c")


def test_a_list_of_actions_is_not_taken_for_a_mask():
    with pytest.raises(UsageError, match="other than 0 and 1"):
        train(ByInfo, "a2c", steps=1).policy.predict(one(), mask=[1, 2, 3, 4])
