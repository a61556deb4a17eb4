"""Gymnasium's own wrappers compile as they are."""

import gymnasium
import numpy as np
import pytest
from bodies import assert_alike
from gymnasium import spaces, wrappers

from upslope.compiler.refusal import RefusalError
from upslope.compiler.translate.entry import translate


class Plant(gymnasium.Env):
    action_space = spaces.Box(-1, 1, (1,), np.float32)

    def __init__(self, nested=False):
        box, self.nested = spaces.Box(-5, 5, (2,), np.float32), nested
        self.observation_space = spaces.Dict(a=box, b=spaces.Discrete(3)) if nested else box

    def observe(self):
        return {"a": self.x.astype(np.float32), "b": self.t % 3} if self.nested else self.x.astype(np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.t = self.np_random.uniform(-1, 1, 2), 0
        return self.observe(), {}

    def step(self, action):
        self.x, self.t = np.clip(self.x * 0.9 + action, -5, 5), self.t + 1
        return self.observe(), float(self.x[0]), self.t >= 9, False, {"t": self.t}


def _stacked(env, *layers):
    for name, *args in layers:
        env = getattr(wrappers, name)(env, *args)
    return env


STACKS = {
    "actions": (False, ["StickyAction", 0.3], ["TransformAction", np.negative, None], ["RescaleAction", 0, 2]),
    "rewards": (False, ["ClipAction"], ["TransformReward", lambda r: 2 * r], ["ClipReward", -1, 1]),
    "episodes": (False, ["OrderEnforcing"], ["MaxAndSkipObservation", 2], ["RecordEpisodeStatistics"]),
    "observations": (
        False,
        ["RescaleObservation", 0, 1],
        ["ReshapeObservation", (2, 1)],
        ["DtypeObservation", np.float64],
    ),
    "history": (False, ["TimeLimit", 20], ["TimeAwareObservation"], ["DelayObservation", 2]),
    "frames": (False, ["FrameStackObservation", 3]),
    "dicts": (True, ["FrameStackObservation", 2], ["FilterObservation", ["a"]], ["FlattenObservation"]),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", STACKS)
def test_a_stack_of_wrappers_is_as_in_python(name):
    nested, *layers = STACKS[name]
    assert_alike(lambda: _stacked(Plant(nested), *layers), count=1)


def test_a_refusal_within_a_wrapper_names_the_wrappers_line():
    env = wrappers.TransformReward(Plant(), open)
    with pytest.raises(RefusalError, match=r"transform_reward.py, line \d+:\n.*func\(reward\)\n.*open` is not"):
        translate(env)
