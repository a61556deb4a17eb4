"""A home battery that buys and sells power, driven by a DataFrame. Its class compiles as it is.

    upslope train ppo examples/battery.py:Battery --env-backend native

Prices and sunshine are made up here; pass your own table as `data`. Needs pandas.
"""

import gymnasium
import numpy as np
import pandas as pd
from gymnasium import spaces

HOURS, AHEAD = 48, 6


def made_up_data(days=120, seed=0):
    rng, time = np.random.default_rng(seed), pd.date_range("2024-03-01", periods=24 * days, freq="h")
    hour = time.hour.to_numpy()
    price = 0.2 + 0.1 * np.sin((hour - 13) * np.pi / 12) + rng.normal(0, 0.02, len(time))
    sun = np.clip(np.sin((hour - 6) * np.pi / 12), 0, None) * rng.uniform(0.5, 3, days).repeat(24)
    return pd.DataFrame({"time": time, "price": price, "sun": sun, "load": rng.gamma(4, 0.2, len(time))})


class Battery(gymnasium.Env):
    observation_space = spaces.Dict(
        {"charge": spaces.Box(0, 1, (1,)), "prices": spaces.Box(-1, 1, (AHEAD,)), "hour": spaces.Discrete(24)}
    )
    action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, data=None, capacity=10.0, power=3.0, efficiency=0.92):
        self.data = made_up_data() if data is None else data
        self.capacity, self.power, self.efficiency = capacity, power, efficiency

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.start = self.now = self.np_random.integers(len(self.data) - HOURS - AHEAD)
        self.stored, self.bill, self.log = 0, 0, []
        return self.observe(), {}

    def step(self, action):
        row = self.data.iloc[self.now]
        flow = np.clip(action[0] * self.power, -self.stored, self.capacity - self.stored)
        self.stored += flow
        bought = row["load"] - row["sun"] + (flow / self.efficiency if flow > 0 else flow * self.efficiency)
        cost = bought * row["price"] * (1 if bought > 0 else 0.8)
        self.bill += cost
        self.log.append({"time": row["time"], "flow": flow, "cost": cost})
        self.now += 1
        return self.observe(), -cost, False, self.now - self.start >= HOURS, {"bill": self.bill}

    def observe(self):
        return {
            "charge": np.array([self.stored / self.capacity], np.float32),
            "prices": self.data["price"].iloc[self.now : self.now + AHEAD].to_numpy(np.float32),
            "hour": self.data["time"].iloc[self.now].hour,
        }
