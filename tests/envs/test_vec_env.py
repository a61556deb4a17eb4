"""Stable-Baselines3's VecEnvs, through the vector adapter."""

from functools import partial

import pytest
from gymnasium.wrappers import NormalizeObservation
from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor, VecNormalize
from toys import Constant, Gates, train

import upslope


@pytest.mark.slow
@pytest.mark.parametrize(("terminated", "value"), [(False, 2.0), (True, 1.0)])
def test_a_time_limit_bootstraps_and_a_termination_does_not(terminated, value):
    env = VecMonitor(DummyVecEnv([partial(Constant, 1, terminated)] * 4))
    run = train(env, upslope.A2C(gamma=0.5, learning_rate="linear:0.01"), steps=8000)
    assert run.settings.n_envs == 4
    assert run.policy.value([0.0]) == pytest.approx(value, abs=0.03)


class GatesByInfo(Gates):
    action_masks = property(lambda self: self.missing)

    def reset(self, **options):
        return super().reset(**options)[0], {"action_mask": Gates.action_masks(self)}

    def step(self, action):
        return *super().step(action)[:4], {"action_mask": Gates.action_masks(self), "t": self.t}


@pytest.mark.slow
@pytest.mark.parametrize("gates", [Gates, GatesByInfo])
@pytest.mark.parametrize("algorithm", ["ppo", "es"])
def test_masks_are_used_and_a_seed_repeats(gates, algorithm):
    first, second = (train(lambda: DummyVecEnv([gates] * 3), algorithm, steps=600, eval_episodes=4) for _ in range(2))
    assert first.policy._core.masked  # and Gates asserts that no shut gate is taken
    assert first.evaluation.lengths == [9] * 4
    assert first.evaluation.returns == second.evaluation.returns


@pytest.mark.parametrize(
    "env",
    [
        lambda: VecMonitor(VecNormalize(DummyVecEnv([Constant]))),
        lambda: DummyVecEnv([lambda: NormalizeObservation(Constant())]),
    ],
)
def test_statistics_that_the_policy_would_lack_are_refused(env):
    with pytest.raises(upslope.UsageError, match=r"statistics.*--skip-check normalization"):
        train(env, steps=10)
    train(env, steps=10, skip_check="normalization")
