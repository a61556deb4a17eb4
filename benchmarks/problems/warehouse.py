"""A robot that must reach a pick face among racks. It is paid only on arrival, and more for being quick."""

import functools
from collections import deque

import gymnasium as gym
import numpy as np

FLOOR = [
    "...........",
    ".##P#.#P##.",
    ".####.####.",
    "...........",
    ".#P##.##P#.",
    ".####.####.",
    "...........",
]
MOVES = [(-1, 0), (0, 1), (1, 0), (0, -1)]
CELLS = {(r, c): mark for r, row in enumerate(FLOOR) for c, mark in enumerate(row) if mark != "#"}
AISLES = [cell for cell, mark in CELLS.items() if mark == "."]
PICK_FACES = [cell for cell, mark in CELLS.items() if mark == "P"]


def neighbours(cell):
    return [(cell[0] + dr, cell[1] + dc) for dr, dc in MOVES]


class PickerRobot(gym.Env):
    max_steps = 60
    wheel_slip = 0.05

    def __init__(self):
        self.action_space = gym.spaces.Discrete(len(MOVES))
        self.observation_space = gym.spaces.Box(0, len(FLOOR[0]), shape=(5,), dtype=np.float32)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.pos = AISLES[self.np_random.integers(len(AISLES))]
        self.target = PICK_FACES[self.np_random.integers(len(PICK_FACES))]
        self.steps = 0
        return self.get_obs(), {}

    def get_obs(self):
        return np.array([*self.pos, *self.target, self.steps / self.max_steps], dtype=np.float32)

    def action_masks(self):
        return [cell in CELLS for cell in neighbours(self.pos)]

    def step(self, action):
        self.steps += 1
        wanted = neighbours(self.pos)[action]
        slipped = self.np_random.random() < self.wheel_slip
        if wanted in CELLS and not slipped:
            self.pos = wanted

        arrived = self.pos == self.target
        reward = 1 - 0.5 * self.steps / self.max_steps if arrived else 0.0
        timed_out = not arrived and self.steps >= self.max_steps
        return self.get_obs(), reward, arrived, timed_out, {"is_success": arrived}


@functools.cache
def _routes(target):
    """Each cell's first move on a shortest path, by breadth-first search from the target."""
    first_move, queue = {target: 0}, deque([target])
    while queue:
        cell = queue.popleft()
        for before in neighbours(cell):
            if before in CELLS and before not in first_move:
                first_move[before] = neighbours(before).index(cell)
                queue.append(before)
    return first_move


def expert(obs, mask):
    row, column, *target = map(int, obs[:4])
    return _routes(tuple(target))[row, column]
