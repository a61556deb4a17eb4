"""Taking or refusing bookings for a freighter's two holds. Tall freight fits only on the main deck."""

import functools
import itertools

import gymnasium as gym
import numpy as np
from gymnasium import spaces

REFUSE, MAIN_DECK, BELLY = 0, 1, 2
POSITIONS = {MAIN_DECK: 18, BELLY: 14}
REQUESTS = 40
MAX_PALLETS = 4
TALL_SHARE, TALL_PREMIUM = 0.35, 1.4
RATES = (600.0, 3000.0)  # dollars a pallet, uniform between these


class CargoBooking(gym.Env):
    def __init__(self):
        self.action_space = spaces.Discrete(3)
        self.observation_space = spaces.Dict(
            free=spaces.Box(0, max(POSITIONS.values()), (2,)),
            request=spaces.Box(0, np.float32([MAX_PALLETS, RATES[1] * TALL_PREMIUM, 1])),
            to_come=spaces.Box(0, REQUESTS, (1,)),
        )

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.free = dict(POSITIONS)
        self.to_come = REQUESTS
        return self._next_request()

    def step(self, action):
        hold, revenue = int(action), 0.0
        if hold != REFUSE and self._fits(hold):
            self.free[hold] -= self.pallets
            revenue = self.pallets * self.rate
        self.to_come -= 1
        obs, info = self._next_request()
        departed = self.to_come == 0 or not any(self.free.values())
        return obs, revenue, departed, False, info

    def _fits(self, hold):
        return self.pallets <= self.free[hold] and not (self.tall and hold == BELLY)

    def _next_request(self):
        rng = self.np_random
        self.pallets = 1 + int(rng.random() * MAX_PALLETS)
        self.tall = rng.random() < TALL_SHARE
        self.rate = rng.uniform(*RATES) * (TALL_PREMIUM if self.tall else 1.0)
        obs = {
            "free": np.array([self.free[MAIN_DECK], self.free[BELLY]], dtype=np.float32),
            "request": np.array([self.pallets, self.rate, self.tall], dtype=np.float32),
            "to_come": np.array([self.to_come], dtype=np.float32),
        }
        return obs, {"action_mask": np.array([True, self._fits(MAIN_DECK), self._fits(BELLY)])}


@functools.cache
def _values():
    """Backward induction: the revenue to come by requests left, and positions free in each hold."""
    rates = RATES[0] + (RATES[1] - RATES[0]) * (np.arange(40) + 0.5) / 40
    values = [np.zeros((POSITIONS[MAIN_DECK] + 1, POSITIONS[BELLY] + 1))]
    for _ in range(REQUESTS):
        ahead, value = values[-1], 0.0
        for pallets, tall in itertools.product(range(1, MAX_PALLETS + 1), (False, True)):
            loaded = np.full_like(ahead, -np.inf)
            loaded[pallets:] = ahead[:-pallets]
            if not tall:
                loaded[:, pallets:] = np.maximum(loaded[:, pallets:], ahead[:, :-pallets])
            revenue = pallets * rates * (TALL_PREMIUM if tall else 1.0)
            best = np.maximum(ahead[..., None], loaded[..., None] + revenue).mean(-1)
            value = value + best * (TALL_SHARE if tall else 1 - TALL_SHARE) / MAX_PALLETS
        values.append(value)
    return values


def expert(obs, mask):
    ahead = _values()[int(obs["to_come"][0]) - 1]
    main, belly = map(int, obs["free"])
    pallets, rate = int(obs["request"][0]), float(obs["request"][1])
    worth = {REFUSE: ahead[main, belly]}
    if mask[MAIN_DECK]:
        worth[MAIN_DECK] = pallets * rate + ahead[main - pallets, belly]
    if mask[BELLY]:
        worth[BELLY] = pallets * rate + ahead[main, belly - pallets]
    return max(worth, key=worth.get)
