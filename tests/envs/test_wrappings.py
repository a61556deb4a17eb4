"""Values that come in another form than the usual one."""

from functools import partial

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv
from toys import UNIT, Toy, one, train

import upslope

WRAPPINGS = {
    "array": lambda x: np.array([x]),
    "list": lambda x: [x],
    "tuple": lambda x: (x,),
    "no axes": np.array,
    "two axes": lambda x: np.array([[x]]),
    "tensor": lambda x: pytest.importorskip("torch").tensor([x]),
}


@pytest.mark.parametrize("vector", [False, True])
@pytest.mark.parametrize("wrap", WRAPPINGS.values(), ids=WRAPPINGS)
def test_an_info_number_in_an_array_or_a_tensor_is_read(wrap, vector):
    class Wrapped(Toy):
        def advance(self, action):
            info = {"is_success": wrap(True), "cost": wrap(2.5), "pair": np.ones(2), "name": np.array(["x"])}
            return one(), 0.0, True, False, info

    result = upslope.evaluate("random", partial(SyncVectorEnv, [Wrapped] * 2) if vector else Wrapped, 2)
    assert (result.success_rate, result.info) == (1, {"is_success": 1, "cost": 2.5})


def native(**functions):
    given = {"reset": lambda *_: None, "step": lambda *_: (0.0, True), "observe": lambda *_: None} | functions
    return upslope.NativeEnv(**given, state_size=1, observation_space=UNIT, action_space=spaces.Discrete(2))


@pytest.mark.parametrize("backend", ["auto", "gymnasium"])
@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("reset", lambda state, params, rng: np.array([0.5])),
        ("reset", lambda state, params, rng: rng.random()),
        ("reset", lambda state, params, rng: (np.array([0.5]), {})),
        ("observe", lambda state, obs, params: state[0] + 1),
        ("mask", lambda state, allowed, params: np.array([True, False])),
    ],
)
def test_a_native_function_that_returns_what_it_should_fill_is_refused(name, function, backend):
    with pytest.raises(upslope.UsageError, match=f"{name} must fill"):
        train(native(**{name: function}), "a2c", steps=10, env_backend=backend)


def test_one_that_fills_it_and_returns_it_too_is_fine():
    def reset(state, params, rng):
        state[0] = 0.5
        return state

    (env := native(reset=reset)).reset()
    assert env.state.tolist() == [0.5]
