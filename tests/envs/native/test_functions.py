"""What a NativeEnv can do beyond a Box, and where its compiled form could differ from its Python one."""

import types

import numpy as np
import pytest
from bodies import assert_alike, compiled
from gymnasium import spaces
from toys import UNIT, train

from upslope import A2C, ES, NativeEnv, RunError, UsageError

SETTINGS = types.ModuleType("settings")


def start(state, params, rng):
    state[0] = 0


def show(state, obs, params):
    obs[0] = state[0]


def native(step, observe=show, kind=NativeEnv, space=UNIT, **options):
    return kind(start, step, observe, state_size=2, observation_space=space, action_space=spaces.Discrete(3), **options)


def walk(state, action, params, rng):
    state[0], state[1] = action, state[1] + action
    return float(action), False


def lay_out(state, obs, params):
    obs[int(state[0])], obs[3] = 1, state[1]


def never_twice(state, allowed, params):
    allowed[int(state[0])] = False


def rich():
    space = spaces.Dict({"last": spaces.Discrete(3), "total": spaces.Box(0, 99, (1,))})
    info = {"total": lambda state, params: state[1], "is_success": lambda state, params: state[1] > 5}
    return native(walk, lay_out, space=space, mask=never_twice, info=info, max_episode_steps=4)


@pytest.mark.slow
def test_nested_observations_masks_and_infos():
    obs, info = rich().reset()
    assert (obs["last"], info["action_mask"].tolist()) == (0, [False, True, True])
    assert_alike(rich())
    for settings in (A2C(), ES(population=16)):
        run = train(rich(), settings, steps=6000, eval_episodes=2)
        assert (run.env_backend, run.mean_return, run.evaluation.info["is_success"]) == ("native", 6, 1)
        assert run.metrics["info/total"] <= 6


def test_a_category_must_be_one_hot():
    with pytest.raises(UsageError, match="one-hot"):
        train(native(walk, space=spaces.Discrete(3)), A2C())


def pay(state, action, params, rng):
    return params.table[-1, 1] * params.rate + params.fixed[1] + params.on + SETTINGS.bonus, True


@pytest.mark.slow
def test_other_parameters_need_no_new_compile_but_other_globals_do():
    found = []
    for SETTINGS.bonus, rows, rate in [(0, 2, 1.0), (0, 5, 3.0), (10, 5, 3.0)]:
        table = np.arange(2 * rows).reshape(rows, 2)
        task = assert_alike(
            native(pay, params={"table": table, "rate": rate, "fixed": (0, 4), "on": True, "no": None, "name": "a"})
        )
        found.append(task._program._dispatcher)
    assert sum(found[1].stats.cache_hits.values()) == 1
    assert found[0].py_func.__qualname__ != found[2].py_func.__qualname__


def test_a_parameter_that_cannot_compile_is_refused():
    with pytest.raises(UsageError, match="params must be"):
        train(native(walk, params={"costs": {"a": 1}}), A2C())


def test_a_write_to_params_is_refused():
    def spend(state, action, params, rng):
        params.stock[0] -= 1
        return params.stock[0], False

    with pytest.raises(UsageError, match=r"wrote to `params`.*\n.*params.stock\[0\] -= 1"):
        train(native(spend, params={"stock": [5.0]}), A2C())


def test_an_observe_that_returns_its_array_is_refused():
    with pytest.raises(UsageError, match="must fill `obs`"):
        train(native(walk, lambda state, obs, params: state[:1] + 1), A2C())


@pytest.mark.slow
def test_a_negative_power_of_an_integer_is_told():
    with pytest.raises(RunError, match=r"negative power .*test_functions.py, line \d+; make the base a float"):
        train(native(lambda state, action, params, rng: (2 ** (-1 - action), False)), A2C())
    assert_alike(native(lambda state, action, params, rng: (2**action + 2.0 ** (-1 - action), False)))


def test_an_integer_division_by_zero_is_told():
    with pytest.raises(UsageError, match="divided by zero"):
        train(native(lambda state, action, params, rng: (10 // action, False)), A2C())

    def late(state, action, params, rng):
        state[1] += 1
        return 10 // (1500 - int(state[1])), False

    with pytest.raises(ZeroDivisionError, match=r"test_functions.py, line \d+"):
        train(native(late), A2C())


class Masked(NativeEnv):
    def action_masks(self):
        return [True, False, False]


def test_a_subclasss_masks_are_kept():
    env = native(walk, kind=Masked, max_episode_steps=5)
    for backend in ("auto", "native"):
        assert train(env, A2C(), steps=200, env_backend=backend).metrics["episode_return"] == 0
    assert compiled(env).reason == "your class, compiled"
