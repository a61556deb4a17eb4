"""Pack 40 parcels into as few trucks as possible, with five loading at a time.

The count of parcels left ends the episode but is not observed, which biases a critic.
"""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

DOCKS, ROOM, PARCELS = 5, 10, 40


class Trucks(gym.Env):
    def __init__(self):
        room, parcel = spaces.Box(0, ROOM, (DOCKS,), np.float32), spaces.Box(0, ROOM, (1,), np.float32)
        self.observation_space = spaces.Dict(room=room, parcel=parcel)
        self.action_space = spaces.Discrete(DOCKS + 1)  # the last sends the fullest truck off and calls a new one

    def _obs(self):
        return {"room": self.room.astype(np.float32), "parcel": np.array([self.parcel], dtype=np.float32)}

    def action_masks(self):
        return np.append(self.room >= self.parcel, True)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.room, self.left, self.parcel = np.zeros(DOCKS), PARCELS, self.np_random.integers(1, 8)
        return self._obs(), {}

    def step(self, action):
        opened = action == DOCKS or self.room[action] < self.parcel
        dock = np.argmin(self.room) if opened else action
        self.room[dock] = (ROOM if opened else self.room[dock]) - self.parcel
        self.room = np.sort(self.room)
        self.left -= 1
        self.parcel = self.np_random.integers(1, 8)
        return self._obs(), -float(opened), self.left == 0, False, {}


def expert(obs, mask):
    """Best fit: the trucks are sorted by room, so it is the first that is allowed."""
    return int(np.argmax(mask))
