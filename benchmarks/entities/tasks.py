"""The problems that took no part in choosing the preset."""

from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces

from benchmarks.quality.tuning import knapsack
from examples.job_shop import JobShop

# The least makespans of ta01 to ta10, all proven optimal (Taillard, 1993; van Hoorn, 2018).
TAILLARD_OPTIMA = (1231, 1244, 1218, 1175, 1224, 1238, 1227, 1217, 1274, 1241)


class Transposed(gymnasium.ObservationWrapper):
    """The knapsack has a column for each item, and a last one for its capacity and load."""

    def __init__(self, env):
        super().__init__(env)
        state = env.observation_space["state"]
        turned = spaces.Box(state.low.T, state.high.T, dtype=state.dtype)
        self.observation_space = spaces.Dict({**env.observation_space.spaces, "state": turned})

    def observation(self, observation):
        return observation | {"state": observation["state"].T}


def transposed_knapsack():
    return Transposed(knapsack())


class Tardiness(gymnasium.Env):
    """Total weighted tardiness on one machine, drawn as by Potts and Van Wassenhove (1985) with TF 0.6 and RDD 0.6.

    A row is a job's duration, its weight, and the time until it is due, none of them scaled.
    """

    def __init__(self, jobs=20, places=None):
        self.jobs, self.places = jobs, places or jobs
        self.observation_space = spaces.Box(-np.inf, np.inf, (self.places, 3), np.float32)
        self.action_space = spaces.Discrete(self.places)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        random, jobs = self.np_random, self.jobs
        self.rows, self.left = np.zeros((self.places, 3), np.float32), jobs
        self.rows[:jobs, 0], self.rows[:jobs, 1] = random.integers(1, 101, jobs), random.integers(1, 11, jobs)
        self.rows[:jobs, 2] = np.floor(random.uniform(0.1, 0.7, jobs) * float(self.rows[:, 0].sum()))
        return self.rows.copy(), {}

    def step(self, action):
        duration, weight, due = self.rows[action, 0], self.rows[action, 1], self.rows[action, 2]
        self.rows[action], self.left = 0, self.left - 1
        for job in range(self.jobs):
            if self.rows[job, 0] > 0:
                self.rows[job, 2] -= duration
        return self.rows.copy(), -float(weight * max(duration - due, 0)), self.left == 0, False, {}

    def action_masks(self):
        return self.rows[:, 0] > 0


def apparent_tardiness_cost(obs, look_ahead=2.0):
    """The rule of Vepsalainen and Morton (1987)."""
    left = np.flatnonzero(obs[:, 0])
    duration, weight, due = obs[left].T.astype(float)
    slack = np.maximum(due - duration, 0) / (look_ahead * duration.mean())
    return int(left[np.argmax(np.log(weight / duration) - slack)])


class Taillard(JobShop):
    """One of his 15 x 15 instances, from the files that JSSEnv ships."""

    def __init__(self, number):
        from JSSEnv.envs import jss_env

        super().__init__()
        self.table = np.loadtxt(Path(jss_env.__file__).parent / "instances" / f"ta{number:02}", int, skiprows=1)

    def draw(self):
        return self.table[:, ::2], self.table[:, 1::2].astype(float)


def _rule(priority):
    return lambda obs: int(np.argmax(np.where(obs[:, 0] > 0, priority(*obs.T.astype(float)[2:5]), -np.inf)))


DISPATCHING_RULES = {
    "most work remaining": _rule(lambda duration, work, operations: work),
    "most operations remaining": _rule(lambda duration, work, operations: operations),
    "most work after this operation": _rule(lambda duration, work, operations: work - duration),
    "least duration over work remaining": _rule(lambda duration, work, operations: work / duration.clip(1)),
    "shortest processing time": _rule(lambda duration, work, operations: -duration),
}
