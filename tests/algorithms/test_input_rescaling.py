"""`steady_inputs`: with nothing learned, new statistics must not change what a policy does."""

from functools import partial

import numpy as np
import pytest
from gymnasium import spaces
from toy_models import Shared
from toys import Toy, train

from upslope import PPO, UsageError


class Drifting(Toy):
    """After its first 64 steps, what it shows is moved a little and has its spread multiplied by `later`."""

    observation_space, action_space = spaces.Box(-np.inf, np.inf, (2,)), spaces.Box(-1, 1, (1,))

    def __init__(self, later):
        self.later = later

    def start(self):
        noise = self.np_random.normal(size=2)
        return np.float32([100, -3] + [20, 1] * (noise if self.t < 64 else 0.3 + self.later * noise))

    def advance(self, action):
        return self.start(), 1.0, False, False, {}


def outputs(later, steps, **options):
    settings = PPO(n_envs=1, n_steps=64, learning_rate=0, normalize_reward=False, **options)
    session, seen = train(partial(Drifting, later), settings, steps=steps).policy.session(), []
    for obs in np.float32([[100, -3], [120, -4], [85, -2.5]]):
        seen += [session.value(obs), 100 * session.predict(obs).item()]
    return np.array(seen)


@pytest.mark.parametrize("recurrent", [None, 4])
def test_narrower_observations_change_neither_actions_nor_values(recurrent):
    first = outputs(0.1, 64, recurrent=recurrent)
    np.testing.assert_allclose(outputs(0.1, 640, recurrent=recurrent, steady_inputs=True), first, atol=1e-4)
    assert np.abs(outputs(0.1, 640, recurrent=recurrent) - first).max() > 0.1


def test_wider_observations_grow_no_weight():
    settings = PPO(n_envs=1, n_steps=64, learning_rate=0, steady_inputs=True)
    first, last = (train(partial(Drifting, 1000), settings, steps=steps).policy._core.tensors() for steps in (64, 128))
    np.testing.assert_array_equal(last["actor.0.weight"], first["actor.0.weight"])


def test_a_model_is_refused():
    with pytest.raises(UsageError, match="steady_inputs"):
        train("Pendulum-v1", PPO(steady_inputs=True), model=Shared)
