"""One run: train a learner on a task, and play the scored episodes."""

import functools
import sys
import time
import warnings
from typing import NamedTuple

import numpy as np
from gymnasium import spaces, wrappers

import upslope
from benchmarks.quality.sb3_peer import train_sb3
from benchmarks.quality.sets import TASKS
from upslope.errors import RunError

LEARNERS = ("ppo", "a2c", "es", "sac", "dqn", "sb3")
_ONLY = {"sac": spaces.Box, "dqn": spaces.Discrete}


class Result(NamedTuple):
    score: float
    mean_return: float
    seconds: float  # of training, with any compiling
    failed: bool = False


def takes(learner, task):
    """Whether the learner takes the task's kind of action."""
    if learner not in _ONLY:
        return True
    with task.factory() as env:
        return isinstance(env.action_space, _ONLY[learner])


def shifted(factory, shift):
    return wrappers.TransformReward(factory(), lambda reward: reward + shift)


def train(factory, learner, steps, seed, settings):
    if learner == "sb3":
        return train_sb3(factory, steps, seed)
    return upslope.train(factory, learner, steps=steps, seed=seed, **{"progress": False} | settings).policy


def run(name, learner=None, steps=None, seed=0, settings=None, shift=None):
    """By default with the task's own learner and budget. A run that fails is given the floor, and so collapses."""
    task, began = TASKS[name], time.perf_counter()
    factory = functools.partial(shifted, task.factory, shift) if shift else task.factory
    warnings.simplefilter("ignore")  # some packages warn at every reset
    np.random.seed(seed)  # some packages draw from NumPy's global generator
    try:
        policy = train(factory, learner or task.learner, steps or task.steps, seed, settings or {})
    except RunError as error:
        print(f"{name}, seed {seed}: {error}", file=sys.stderr)
        return Result(0.0, task.floor, time.perf_counter() - began, failed=True)
    seconds, mean_return = time.perf_counter() - began, task.mean_return(policy)
    return Result(task.scaled(mean_return), mean_return, seconds)
