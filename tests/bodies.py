"""An environment class around a step body given as text, and playing it in both forms."""

import textwrap
from pathlib import Path

import numpy as np

from upslope.envs.task import Task
from upslope.settings.options import EnvOptions
from upslope.spaces.actions import Actions, to_controls

TEMPLATE = """\
import bisect, collections, copy, dataclasses, enum, functools, heapq, itertools, logging, math, random, time
from collections import deque
import gymnasium
import numpy as np
from gymnasium import spaces

def show(r, out):
    if isinstance(r, (list, tuple)):
        out.append(float(len(r)))
        for part in r:
            show(part, out)
    elif isinstance(r, np.ndarray) and r.ndim:
        out.append(r.ndim + r.dtype.itemsize / 10 + len(r) * 10)
        for part in r.flatten():
            out.append(float(part))
    else:
        out.append(-7.0 if r is None else float(r))

{module}

class Env(gymnasium.Env):
    observation_space = spaces.Box(-np.inf, np.inf, (160,), np.float32)
    action_space = spaces.Box(-1, 1, (3,), np.float32)

    def __init__(self):
        self.gain, self.size, self.table = 0.75, 4, np.arange(12.0).reshape(4, 3)
{init}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
{reset}
        return np.zeros(160, np.float32), {{}}

    def step(self, action):
        rng, self.t = self.np_random, self.t + 1
        t, x, n = self.t, float(action[0]), int(action[1] * 3.5)
        v, r = action.astype(float), 0
{step}
        obs, shown = np.zeros(160, np.float32), []
        show(r, shown)
        for place, number in enumerate(shown):
            obs[place % 160] += -1.5 if number != number else min(max(number, -1e30), 1e30)
        return obs, 0.0, False, t >= 12, {{}}
"""


def written(step, reset="", init="", module="", folder="."):
    """The name of the class's file and class. `r` is what the step shows in its observation."""
    parts = {"step": step, "reset": reset, "init": init}
    parts = {name: textwrap.indent(textwrap.dedent(text).strip("\n"), " " * 8) for name, text in parts.items()}
    path = Path(folder, "body.py")
    path.write_text(TEMPLATE.format(module=textwrap.dedent(module), **parts))
    return f"{path}:Env"


def made(*args, **parts):
    return Task(written(*args, **parts), EnvOptions()).first


def compiled(env, **options):
    return Task(env, EnvOptions(**options), backend="native")


def played(envs, space, steps=30):
    """All that training would see of random actions, which are allowed by the masks."""
    actions, rng, count = Actions(space), np.random.default_rng(5), len(envs.obs)
    rewards, outcomes, seen, infos = np.zeros(count), np.zeros(count, np.int8), [], []
    envs.reset(list(range(1000, 1000 + count)))
    for _ in range(steps):
        seen += [envs.obs.ravel().copy(), envs.masks.ravel().copy()]
        scores = rng.random((count, actions.n_logits)) + (envs.masks if envs.masks.size else 0)
        chosen = [part.argmax(1) for part in np.split(scores, np.cumsum(actions.sizes), 1)[:-1]]
        raw = np.column_stack([*chosen, rng.normal(0, 0.7, (count, actions.n_continuous))])
        ended = envs.step(to_controls(actions.mapping, raw), rewards, outcomes)
        seen += [envs.obs.ravel().copy(), rewards.copy(), outcomes.copy()]
        infos += [envs.infos[n] for n in np.flatnonzero(outcomes)]
        if ended:
            envs.restart()
    return np.concatenate(seen), infos


def assert_alike(env, count=2, steps=30, tolerance=2e-6, **options):
    """Both forms, running free from the same seeds, give the same numbers. This does not rely on the comparison."""
    task = compiled(env, **options)
    ours, theirs = (played(envs, task.action_space, steps) for envs in (task.open(count), task.open_real(count)))
    np.testing.assert_allclose(ours[0], theirs[0], rtol=tolerance, atol=tolerance)
    assert [info.keys() for info in ours[1]] == [info.keys() for info in theirs[1]]
    for own, other in zip(ours[1], theirs[1], strict=True):
        np.testing.assert_allclose([own[key] for key in other], list(other.values()), rtol=tolerance, atol=tolerance)
    return task
