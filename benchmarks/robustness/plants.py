"""Plants with an uncertain parameter, each with a rule to tune."""

from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from examples.crane import Crane, state_feedback
from examples.stage import Stage, pd


class Heater(gym.Env):
    """An element heats a block, which loses heat to the room. The set point jumps halfway through."""

    def __init__(self):
        self.capacity = 1.0
        self.action_space, self.observation_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Box(-np.inf, np.inf, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.element = self.block = self.np_random.uniform(20, 40)
        self.target, self.t = self.np_random.uniform(40, 70), 0
        return self.sense(), {}

    def sense(self):
        return np.array([self.target - self.block, self.target], dtype=np.float32)

    def step(self, action):
        flow = 0.5 * (self.element - self.block)
        self.element += 20 * float(action[0]) - flow
        self.block += (flow - 0.1 * (self.block - 20)) / (2 * self.capacity)
        self.t += 1
        cost = abs(self.target - self.block) / 10
        if self.t == 40:
            self.target = self.np_random.uniform(40, 70)
        return self.sense(), -cost, False, self.t >= 80, {}


class Pid:
    """With feedforward from the set point, and an integral that stops at the limits."""

    def __init__(self, kp=0.05, ki=0.003, kd=0.05, feedforward=0.005):
        self.gains = kp, ki, kd, feedforward

    def reset(self):
        self.integral, self.last = 0.0, None

    def predict(self, obs):
        (kp, ki, kd, feedforward), (error, target) = self.gains, obs.tolist()
        rise, self.last = 0.0 if self.last is None else target - error - self.last, target - error
        power = feedforward * (target - 20) + kp * error + self.integral - kd * rise
        self.integral += ki * error * (0 < power < 1)
        return [min(max(power, 0.0), 1.0)]


def swing_up(obs, pump=1.0, energy=15.0, kp=10.0, kd=2.0, catch=0.85):
    """For Gymnasium's pendulum: pump energy in, and catch it near the top (Astrom and Furuta, 2000)."""
    cos, sin, speed = obs.tolist()
    lacking = energy - (speed**2 / 2 + 15 * cos)
    torque = -kp * np.arctan2(sin, cos) - kd * speed if cos > catch else pump * lacking * speed
    return [min(max(torque, -2.0), 2.0)]


class Plant(NamedTuple):
    make: Any
    parameter: str
    ends: tuple[float, float]
    rule: Any
    search: dict[str, tuple[float, float]]
    steps: int
    delay: tuple[int, int] = (0, 2)


GAINS = {"position": (0.05, 3), "angle": (-2, 2), "speed": (0.05, 2), "swing": (-0.5, 0.5)}
PID = {"kp": (0.005, 0.5), "ki": (0.0001, 0.03), "kd": (0, 0.6), "feedforward": (0, 0.01)}
SWING = {"pump": (0.01, 3), "energy": (12, 18), "kp": (2, 30), "kd": (0.3, 6), "catch": (0.6, 0.98)}
PLANTS = {
    "stage": Plant(Stage, "mass", (0.5, 3), pd, {"kp": (2, 80), "kd": (1, 25)}, 2_000_000),
    "heater": Plant(Heater, "capacity", (0.5, 3), Pid, PID, 2_000_000),
    "crane": Plant(Crane, "model.body_mass[2]", (0.3, 4), state_feedback, GAINS, 1_000_000),
    "pendulum": Plant("Pendulum-v1", "m", (0.5, 1.5), swing_up, SWING, 1_000_000),
}
