"""Exact optima, by dynamic programming."""

import numpy as np


def tabular_optimum(task):
    """For a table `P` as in Gymnasium's toy-text tasks: the best expected return in the scored episodes."""
    with task.factory() as env:
        table, values = env.unwrapped.P, np.zeros(env.observation_space.n)

        def worth(moves):
            return sum(chance * (reward + (not ends) * values[to]) for chance, to, reward, ends in moves)

        for _ in range(env.spec.max_episode_steps):
            values = np.array([max(map(worth, table[state].values())) for state in range(len(values))])
        return float(np.mean([values[env.reset(seed=seed)[0]] for seed in task.seeds]))


def least_average_cost(action_costs, shape, tolerance=1e-6):
    """Relative value iteration: the least long-run cost a step, and the best action in each state.

    `action_costs(values)` gives each action's expected cost plus next value, with the actions on the last axis.
    """
    values = np.zeros(shape)
    while True:
        costs = action_costs(values)
        change = costs.min(-1) - values
        if np.ptp(change) < tolerance:  # the optimum lies between the least and the greatest change
            return float(change.mean()), costs.argmin(-1)
        values += 0.9 * (change - change.flat[0])  # a partial step also converges on a periodic chain
