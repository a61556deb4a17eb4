"""A batch of A -> B -> C, where B is sold at the end. Heat speeds both reactions, and the unwanted one more."""

import functools
import math

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from benchmarks.problems.solvers import nearest

N_STEPS = 150
T_MIN, T_MAX, T_REF = 300.0, 400.0, 350.0  # K
KINETICS = {"k1": 0.016, "E1": 3000.0, "k2": 0.005, "E2": 7000.0}  # rates a step at T_REF; E/R in K
CHARGE = 2000.0  # mol/m3 of A
PRICE = 12.5  # $ a batch for each mol/m3 of B


def conversions(temperature, activity):
    """The shares of A and of B that react in one step. The catalyst acts on both."""
    x = 1 / T_REF - 1 / temperature
    k1 = activity * KINETICS["k1"] * math.exp(KINETICS["E1"] * x)
    k2 = activity * KINETICS["k2"] * math.exp(KINETICS["E2"] * x)
    return 1 - math.exp(-k1), 1 - math.exp(-k2)


class BatchReactor(gym.Env):
    def __init__(self):
        self.action_space = spaces.Box(T_MIN, T_MAX, (1,))
        # [A], [B], the catalyst's assayed activity, steps left
        self.observation_space = spaces.Box(0.0, np.array([CHARGE, CHARGE, 4.0, N_STEPS], dtype=np.float32))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.conc = {"A": CHARGE, "B": 0.0, "C": 0.0}
        self.activity = math.exp(self.np_random.uniform(-1.0, 1.0))
        self.steps_left = N_STEPS
        return self.state(), {}

    def state(self):
        return np.array([self.conc["A"], self.conc["B"], self.activity, self.steps_left], dtype=np.float32)

    def step(self, action):
        setpoint = min(max(float(action[0]), T_MIN), T_MAX)
        first, second = conversions(setpoint + self.np_random.normal(0, 1.0), self.activity)
        made, spoilt = first * self.conc["A"], second * self.conc["B"]
        self.conc["A"] -= made
        self.conc["B"] += made - spoilt
        self.conc["C"] += spoilt
        self.steps_left -= 1

        if self.steps_left > 0:
            return self.state(), 0.0, False, False, {}
        return self.state(), PRICE * self.conc["B"], True, False, {"yield": self.conc["B"] / CHARGE}


LOG_ACTIVITY = np.linspace(-1, 1, 15)
PURITY = np.linspace(0, 1, 101)
SETPOINTS = np.linspace(T_MIN, T_MAX, 51)


@functools.cache
def _recipe(grade):
    """Backward induction. The kinetics are linear, so the value is A + B times a function of B / (A + B)."""
    first, second = np.transpose([conversions(t, math.exp(LOG_ACTIVITY[grade])) for t in SETPOINTS])
    a, b = 1 - PURITY[:, None], PURITY[:, None]
    a, b = a * (1 - first), b * (1 - second) + a * first
    value, best = PURITY, {}
    for steps_left in range(1, N_STEPS + 1):
        q = (a + b) * np.interp(b / (a + b), PURITY, value)
        value, best[steps_left] = q.max(1), SETPOINTS[q.argmax(1), None].astype(np.float32)
    return best


def expert(obs):
    a, b, activity, steps_left = obs.tolist()
    return _recipe(nearest(LOG_ACTIVITY, math.log(activity)))[int(steps_left)][nearest(PURITY, b / (a + b))]
