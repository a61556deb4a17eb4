"""A setting is applied, or the run says that it is not."""

import gc
import threading
import weakref

import pytest
from toys import Aim, one, train

from upslope import PPO


@pytest.mark.slow
def test_log_std_init_applies_over_init():
    source = train(Aim, PPO(log_std_init=-3), steps=1, learning_rate=0).policy
    for options, log_std in (({}, -3), ({"log_std_init": 0.5}, 0.5)):
        assert train(Aim, "ppo", init=source, steps=1, learning_rate=0, **options).policy._core.heads.log_std == [
            log_std
        ]
    assert train(Aim, PPO(log_std_init=0.5), init=source, steps=1, learning_rate=0).policy._core.heads.log_std == [0.5]


def test_a_threads_scratch_goes_with_it():
    policy, scratch = train(Aim, "a2c", steps=1).policy, []

    def act():
        policy.predict(one())
        scratch.append(weakref.ref(policy._core.network.levels()))

    thread = threading.Thread(target=act)
    thread.start()
    thread.join()
    gc.collect()
    assert scratch[0]() is None
