"""The same network as a user would write it for `model`, for a bare table and an option for each row."""

import torch
from torch import nn

WIDTH = 32


class Tower(nn.Module):
    def __init__(self, features, points):
        super().__init__()
        self.embed, self.count = nn.Linear(features, WIDTH), nn.Linear(1, WIDTH)
        self.mix, self.last = nn.Linear(1 + 2 * WIDTH, WIDTH), nn.Linear(WIDTH, 1)
        self.scorer = nn.Linear(WIDTH, WIDTH) if points else None

    def forward(self, rows, present):
        count = present.sum(1).float()
        e = (self.embed(rows) + self.count(count.log1p())[:, None]).tanh()
        mean, most = (e * present).sum(1) / count.clamp(min=1), e.masked_fill(~present, -1).amax(1)
        mixed = self.mix(torch.cat([count.log1p(), mean, most], 1))
        return self.last((self.scorer(e) + mixed[:, None] if self.scorer else mixed).tanh())[..., 0]


class DeepSet(nn.Module):
    def __init__(self, observation_space, action_space):
        super().__init__()
        self.actor, self.critic = (Tower(observation_space.shape[1], points) for points in (True, False))

    def forward(self, obs):
        present = (obs != 0).any(2, keepdim=True)
        rows = obs / 100
        return self.actor(rows, present).masked_fill(~present[..., 0], -1e9), self.critic(rows, present)
