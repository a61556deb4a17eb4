"""Cached code names the module that it came from, which a later process may not have."""

from pathlib import Path

import pytest

SOURCE = """
from gymnasium import spaces
from upslope import NativeEnv

def reset(state, params, rng):
    state[0] = 1

def step(state, action, params, rng):
    return 3.0 * state[0], True

def observe(state, obs, params):
    obs[0] = state[0]

def make():
    box, choice = spaces.Box(0, 1, (1,)), spaces.Discrete(2)
    return NativeEnv(reset, step, observe, state_size=1, observation_space=box, action_space=choice)
"""


@pytest.mark.slow
@pytest.mark.parametrize("env", ['"sim.py:make"', 'runpy.run_path("sim.py")["make"]'], ids=["by name", "no module"])
def test_a_file_trains_again_after_a_comment_is_added(python, env):
    script = f"""
import runpy, upslope
print(upslope.train({env}, "es", steps=10, env_backend="native", progress=False).evaluation.mean_return)
"""
    for comment in ("", "# checked\n"):
        Path("sim.py").write_text(SOURCE + comment)
        assert python(script) == "3.0"
