"""Tiny PyTorch models, apart from the toys so that those load without PyTorch."""

import torch


class Shared(torch.nn.Module):
    """For a flat Box observation and one real action."""

    def __init__(self, observation_space, action_space):
        super().__init__()
        self.body, self.heads = torch.nn.Linear(observation_space.shape[0], 6), torch.nn.Linear(6, 2)

    def forward(self, obs):
        return self.heads(self.body(obs).tanh()).split([1, 1], 1)
