"""Three presses that wear as they run. The fitter's call-out fee is the same for one press as for three."""

import functools
import itertools

import gymnasium
import numpy as np

GENTLE, FLAT_OUT, SERVICE = range(3)
BROKEN = 7  # wear runs from 0, as new, to this

PRESSES = [
    {"output": 900.0, "wear_rate": 0.40},
    {"output": 600.0, "wear_rate": 0.25},
    {"output": 450.0, "wear_rate": 0.50},
]
COSTS = {"call_out": 1500.0, "service": 300.0, "rebuild": 2500.0}


def shift_outcome(press, wear, mode):
    """One press's earnings in a shift, and the chance that it wears by a grade."""
    if mode == SERVICE:
        return -COSTS["rebuild" if wear == BROKEN else "service"], 0.0
    if wear == BROKEN:
        return 0.0, 0.0
    good_parts = press["output"] * (1 - 0.05 * wear)
    if mode == GENTLE:
        return 0.65 * good_parts, 0.35 * press["wear_rate"]
    return good_parts, press["wear_rate"]


def allowed(wear):
    return [True, wear < BROKEN, wear > 0]


class PressShop(gymnasium.Env):
    shifts = 200

    def __init__(self):
        self.action_space = gymnasium.spaces.MultiDiscrete([3] * len(PRESSES))
        self.observation_space = gymnasium.spaces.Box(0, BROKEN, (len(PRESSES),), np.float32)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.wear = self.np_random.integers(0, 4, len(PRESSES)).tolist()
        self.shift = 0
        return np.array(self.wear, np.float32), {}

    def action_masks(self):
        return np.array([ok for wear in self.wear for ok in allowed(wear)])

    def step(self, action):
        modes = [int(mode) for mode in action]
        earnings = -COSTS["call_out"] if SERVICE in modes else 0.0
        for i, press in enumerate(PRESSES):
            earned, chance = shift_outcome(press, self.wear[i], modes[i])
            earnings += earned
            if self.np_random.random() < chance:
                self.wear[i] += 1
            if modes[i] == SERVICE:
                self.wear[i] = 0
        self.shift += 1
        info = {"broken": self.wear.count(BROKEN)}
        return np.array(self.wear, np.float32), earnings, False, self.shift == self.shifts, info


@functools.cache
def _plan():
    """Value iteration over the three presses' wear."""
    grades = BROKEN + 1
    earn, move = np.zeros((3, 3, grades)), np.zeros((3, 3, grades, grades))
    for i, mode, wear in itertools.product(range(3), range(3), range(grades)):
        earned, chance = shift_outcome(PRESSES[i], wear, mode)
        earn[i, mode, wear] = earned if allowed(wear)[mode] else -np.inf
        move[i, mode, wear, 0 if mode == SERVICE else wear] += 1 - chance
        move[i, mode, wear, min(wear + 1, BROKEN)] += chance
    actions = list(itertools.product(range(3), repeat=3))
    now = np.array([sum(np.ix_(*earn[range(3), modes])) - COSTS["call_out"] * (SERVICE in modes) for modes in actions])
    value = np.zeros((grades,) * 3)
    for _ in range(200):
        q = now + np.einsum("aix,bjy,ckz,xyz->abcijk", *move, value, optimize=True).reshape(now.shape)
        value = q.max(0)
    return np.array(actions)[q.argmax(0)]


def expert(obs, mask):
    return _plan()[tuple(map(int, obs))]
