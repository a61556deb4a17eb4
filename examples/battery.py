"""A home battery that buys and sells power: `python examples/battery.py`. Needs pandas and matplotlib.

It trains on the first three quarters of a table of hourly prices, is evaluated on the rest beside a rule, and draws
battery.png. Prices and sunshine are made up here: pass your own table as `data`. The class compiles as it is.
"""

import gymnasium
import numpy as np
import pandas as pd
from gymnasium import spaces

import upslope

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


def thresholds(obs, cheap=0.15, dear=0.25):
    price = obs["prices"][0]
    return [1.0 if price < cheap else -1.0 if price > dear else 0.0]


def main(steps=1_000_000, trials=60):
    import matplotlib.pyplot as plt

    data = made_up_data()
    split = len(data) * 3 // 4

    def training():
        return Battery(data[:split])

    def held_out():
        return Battery(data[split:])

    tuned = upslope.tune(training, thresholds, search={"cheap": (0.05, 0.2), "dear": (0.2, 0.35)}, trials=trials).policy
    run = upslope.train(training, "ppo", steps=steps, eval_env=held_out, against=tuned)

    upslope.evaluate(run.policy, held_out, episodes=1, against={"tuned rule": tuned}, record="battery.csv")
    figure, (prices, charges) = plt.subplots(2, sharex=True, figsize=(8, 3.6), layout="constrained")
    for name, rows in pd.read_csv("battery.csv").groupby("controller"):
        charges.plot(rows["step"], rows["observation.charge"], label=name)
    prices.plot(rows["step"], rows["observation.prices.0"], color="grey")
    prices.set(ylabel="price")
    charges.set(ylabel="state of charge", xlabel="hour of two held-out days")
    figure.legend(loc="outside upper right", ncols=2)
    figure.savefig("battery.png")
    return run.evaluation


if __name__ == "__main__":
    main()
