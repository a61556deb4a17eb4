"""Plants with a limit that their reward pulls against."""

from benchmarks.problems.heat_pump import House
from benchmarks.problems.inventory import InventoryEnv
from benchmarks.problems.maintenance import PressShop


class Shop(InventoryEnv):
    """With its fill rate so far: the share of demand that was served."""

    def reset(self, *, seed=None, options=None):
        self.served, self.lost = 0, 0
        return super().reset(seed=seed)

    def step(self, action):
        before = self.on_hand
        obs, profit, terminated, truncated, info = super().step(action)
        sold = round((profit + 12.0 * (int(action) > 0) + 0.4 * before) / 5.4)
        self.served, self.lost = self.served + sold, self.lost + info["lost_sales"]
        fill_rate = self.served / max(self.served + self.lost, 1)
        return obs, profit, terminated, truncated, {"lost_sales": info["lost_sales"], "fill_rate": fill_rate}


class Presses(PressShop):
    """With the parts that are scrapped, which grow with wear."""

    def step(self, action):
        obs, earnings, terminated, truncated, _ = super().step(action)
        return obs, earnings, terminated, truncated, {"scrap": float(sum(wear * wear for wear in self.wear))}


class Home(House):
    """With the indoor temperature in Celsius, and the energy drawn at the evening peak."""

    def step(self, action):
        peak = 16 <= self.hour < 21
        obs, reward, terminated, truncated, info = super().step(action)
        return obs, reward, terminated, truncated, {"indoor": self.indoor - 273.15, "peak_kwh": info["kwh"] * peak}
