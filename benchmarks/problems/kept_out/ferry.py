"""Steering a ferry across a river to a slip on the far bank. Only a landing at the slip counts."""

import math

import gymnasium as gym
import numpy as np
from gymnasium import spaces

WIDTH = 240.0  # m
SLIP_HALF_WIDTH = 12.0  # m
SPEED = 3.0  # m/s through the water
DT = 2.0  # s
TURN = 8.0  # degrees a step at full helm
MAX_HEADING = 80.0  # degrees from straight across, positive downstream


class RiverFerry(gym.Env):
    """Helm: 0 upstream, 1 amidships, 2 downstream. The current is strongest in midstream."""

    def __init__(self):
        self.action_space = spaces.Discrete(3)
        # metres still to cross, metres downstream of the slip, heading, midstream current
        low, high = np.float32([-10, -2000, -MAX_HEADING, 0]), np.float32([WIDTH, 2000, MAX_HEADING, 2])
        self.observation_space = spaces.Box(low, high)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.across, self.heading, self.elapsed = 0.0, 0.0, 0.0
        self.downstream = self.np_random.uniform(-90, 50)
        self.current = self.np_random.uniform(0.3, 1.6)
        return self.fix(), {}

    def fix(self):
        return np.array([WIDTH - self.across, self.downstream, self.heading, self.current], dtype=np.float32)

    def step(self, action):
        self.heading += TURN * (int(action) - 1) + self.np_random.normal(0, 1.5)
        self.heading = max(-MAX_HEADING, min(MAX_HEADING, self.heading))
        stream = self.current * math.sin(math.pi * self.across / WIDTH)
        self.across += DT * SPEED * math.cos(math.radians(self.heading))
        self.downstream += DT * (SPEED * math.sin(math.radians(self.heading)) + stream)
        self.elapsed += DT

        landed = self.across >= WIDTH
        berthed = landed and abs(self.downstream) <= SLIP_HALF_WIDTH
        return self.fix(), 100.0 if berthed else 0.0, landed, not landed and self.elapsed >= 240, {"berthed": berthed}


def expert(obs):
    """Steer the one heading that would offset the drift over the rest of the crossing."""
    to_cross, downstream, heading, current = obs.tolist()
    mean_stream = current * WIDTH * (1 - math.cos(math.pi * to_cross / WIDTH)) / (math.pi * to_cross)
    bearing = math.atan2(-downstream, to_cross)
    wanted = math.degrees(bearing - math.asin(mean_stream * math.cos(bearing) / SPEED))
    return 1 + (wanted > heading + TURN / 2) - (wanted < heading - TURN / 2)
