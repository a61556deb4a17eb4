"""Holding an island grid at 50 Hz with an inverter that is rated for a generator trip, and mostly meets ripples."""

import functools

import gymnasium
import numpy as np

from benchmarks.problems.solvers import lqr_gain

NOMINAL_HZ = 50.0
RATING_W = 5e6
HZ_PER_MW = 0.1  # in a step, from the inertia of the diesel sets
DAMPING = 0.06
GOVERNOR_RATE, DROOP_MW_PER_HZ = 0.05, 1.5
LOAD_MEMORY, LOAD_NOISE_MW = 0.93, 0.08
CAPACITY_PAYMENT = 120.0
FREQUENCY_PENALTY, CYCLING_PENALTY = 60.0, 4.0  # per Hz squared, and per MW squared


class IslandGrid(gymnasium.Env):
    """Observation: frequency in Hz, and the governors' response and unplanned load in W. Action: inverter power."""

    def __init__(self, duration=300):
        self.duration = duration
        self.action_space = gymnasium.spaces.Box(-RATING_W, RATING_W, (1,))
        self.observation_space = gymnasium.spaces.Box(np.float32([47, -1e7, -1e7]), np.float32([53, 1e7, 1e7]))

    def measurements(self):
        return np.array([NOMINAL_HZ + self.df, self.governor * 1e6, self.load * 1e6], dtype=np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.df = self.np_random.normal(scale=0.05)
        self.governor = 0.0
        self.load = self.np_random.normal(scale=0.2)
        self.n = 0
        return self.measurements(), {}

    def step(self, action):
        mw = float(np.clip(action[0], -RATING_W, RATING_W)) / 1e6
        penalty = FREQUENCY_PENALTY * self.df**2 + CYCLING_PENALTY * mw**2

        df = (1 - DAMPING) * self.df + HZ_PER_MW * (mw + self.governor - self.load)
        self.governor += GOVERNOR_RATE * (-DROOP_MW_PER_HZ * self.df - self.governor)
        self.df = max(-3.0, min(3.0, df))  # protection relays hold it inside this band
        self.load = LOAD_MEMORY * self.load + self.np_random.normal(scale=LOAD_NOISE_MW)
        self.n += 1
        return self.measurements(), CAPACITY_PAYMENT - penalty, False, self.n >= self.duration, {"penalty": penalty}


@functools.cache
def _gain():
    a = [
        [1 - DAMPING, HZ_PER_MW, -HZ_PER_MW],
        [-GOVERNOR_RATE * DROOP_MW_PER_HZ, 1 - GOVERNOR_RATE, 0],
        [0, 0, LOAD_MEMORY],
    ]
    return lqr_gain(a, [[HZ_PER_MW], [0], [0]], np.diag([FREQUENCY_PENALTY, 0, 0]), CYCLING_PENALTY)[0]


def expert(obs):
    hz, governor, load = obs.tolist()
    watts = -_gain() @ [(hz - NOMINAL_HZ) * 1e6, governor, load]
    return np.array([min(max(watts, -RATING_W), RATING_W)], np.float32)
