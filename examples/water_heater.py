"""From a thermostat to a better controller in C: `python examples/water_heater.py`.

A hot-water tank pays three prices a day for its power. The thermostat holds 55 degrees whatever the price. This
imitates it, improves on it, proves the gain on the same days, and writes heater.c.
"""

import math

import gymnasium
import numpy as np
from gymnasium import spaces

import upslope

DEGREES_PER_KWH = 4.3  # of 200 litres
STEP_HOURS = 0.5


def price(hour):
    return 0.10 if hour < 6 else 0.45 if 16 <= hour < 21 else 0.25


class Tank(gymnasium.Env):
    """Two days. The action is the heater's power in kW, and the reward is minus the bill and the discomfort."""

    observation_space = spaces.Dict(
        {"celsius": spaces.Box(0, 100, (1,)), "clock": spaces.Box(-1, 1, (2,)), "price": spaces.Box(0, 1, (1,))}
    )
    action_space = spaces.Box(0, 3, (1,))

    def __init__(self, people=3.0):
        self.people = people

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.hours, self.celsius, self.bill, self.cold_hours = 0.0, self.np_random.uniform(50, 60), 0.0, 0.0
        return self.observe(), {}

    def step(self, action):
        hour, kwh = self.hours % 24, float(action[0]) * STEP_HOURS
        busy = 6 <= hour < 9 or 17 <= hour < 22
        drawn = self.people * (0.15 if busy else 0.02) * self.np_random.uniform(0.5, 1.5)  # kWh
        self.celsius = min(self.celsius + DEGREES_PER_KWH * (kwh - drawn) - 0.004 * (self.celsius - 20), 80.0)
        cost, shortfall = kwh * price(hour), max(48 - self.celsius, 0.0)
        self.hours += STEP_HOURS
        self.bill += cost
        self.cold_hours += STEP_HOURS * (shortfall > 0)
        info = {"celsius": self.celsius, "bill": self.bill, "cold_hours": self.cold_hours}
        return self.observe(), -cost - 0.1 * shortfall, False, self.hours >= 48, info

    def observe(self):
        angle = math.tau * self.hours / 24
        return {
            "celsius": np.array([self.celsius], np.float32),
            "clock": np.array([math.sin(angle), math.cos(angle)], np.float32),
            "price": np.array([price(self.hours % 24)], np.float32),
        }


def thermostat(obs):
    return np.clip(0.4 * (55 - obs["celsius"]), 0, 3)


def main(steps=500_000):
    student = upslope.imitate(thermostat, Tank).policy
    policy = upslope.train(Tank, "ppo", init=student, steps=steps).policy

    result = upslope.evaluate(policy, Tank, seed=1, against=[thermostat], record="days.html")
    rule = result.against["thermostat"]
    gain = result.minus(rule)
    print(f"Two days cost {result.info['bill']:.2f}, against the thermostat's {rule.info['bill']:.2f}.")
    print("The return is higher by {:.2f} (95% interval {:.2f} to {:.2f}).".format(gain.mean, *gain.interval))

    made = policy.export("heater.c")
    print(f"See days.html. heater.c needs about {made['flash']:,} bytes of flash: {made['function']}")
    return gain


if __name__ == "__main__":
    main()
