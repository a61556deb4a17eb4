"""Other people's tasks that serve only to report. Whoever chooses settings should neither read nor train on them.

Nine tasks were chosen, with their budgets and learners, before upslope trained on any. These are the first seven by the
SHA-256 of the name, and the other two are in tuning.py.
"""

import functools
import itertools
import os

import gymnasium
import numpy as np
from gymnasium.wrappers import TimeLimit

from benchmarks.quality.controllers import gem_controller, pcgym_mpc
from benchmarks.quality.optima import least_average_cost
from benchmarks.quality.task import Task, episodes


def cstr_parameters():
    """Those of the quick start in PC-Gym's README."""
    return {
        "model": "cstr",
        "N": 100,
        "tsim": 25,
        "SP": {"Ca": [0.85] * 50 + [0.9] * 50},
        "x0": np.array([0.8, 330, 0.8]),
        "o_space": {"low": np.array([0.7, 300, 0.8]), "high": np.array([1, 350, 0.9])},
        "a_space": {"low": np.array([295]), "high": np.array([302])},
    }


def cstr():
    import pcgym

    return pcgym.make_env(cstr_parameters())


def blackjack():
    return gymnasium.make("Blackjack-v1")


def blackjack_optimum(task):
    cards = [*range(1, 11), 10, 10, 10]

    def mean_over_cards(worth, total, soft):
        """`soft` says that an ace counts as 11."""
        hands = [(total - 10 * soft + card, soft or card == 1) for card in cards]
        return np.mean([worth(low + 10, True) if ace and low <= 11 else worth(low, False) for low, ace in hands])

    @functools.cache
    def stick(mine, total, soft):
        if total < 17:
            return mean_over_cards(functools.partial(stick, mine), total, soft)
        return 1 if total > 21 else np.sign(mine - total)

    @functools.cache
    def choices(shown, total, soft):
        hit = mean_over_cards(lambda total, soft: -1 if total > 21 else max(choices(shown, total, soft)), total, soft)
        return stick(total, 11 if shown == 1 else shown, shown == 1), hit

    return task.mean_return(lambda obs, mask: int(np.argmax(choices(obs[1], obs[0], bool(obs[2])))))


def double_pendulum():
    os.environ.setdefault("MUJOCO_GL", "disable")  # nothing here draws
    return gymnasium.make("InvertedDoublePendulum-v5")


DC_MOTOR = "Finite-CC-PermExDc-v0"


def dc_motor():
    import gym_electric_motor

    # It has no limit of its own. Over 500 steps, tripping the motor at once would beat its controller.
    return TimeLimit(gym_electric_motor.make(DC_MOTOR, visualization=(), disable_env_checker=True), 200)


def reorder_point():
    return gymnasium.make("stokasta:stokasta/DynamicInventory-v0")


def reorder_point_optimum(task):
    env = task.factory().unwrapped
    levels, orders, demand = np.arange(env.min_state, env.max_state + 1), np.arange(env.max_action + 1), np.arange(50)
    chances = np.exp(-env.demand_mean) * np.cumprod([1, *env.demand_mean / demand[1:]])
    left = levels[:, None, None] + orders[:, None] - demand
    cost = np.maximum(env.holding_cost * left, -env.shortage_cost * left) @ chances + env.ordering_cost * (orders > 0)
    after = np.clip(left, env.min_state, env.max_state) - env.min_state
    _, best = least_average_cost(lambda values: cost + values[after] @ chances, len(levels))
    return task.mean_return(lambda obs, mask: best[obs[0] - env.min_state])


def cruise_control():
    return gymnasium.make("uppaal_gym:CruiseControl-v0")


def cruise_control_optimum(task):
    """Within the sensor's range speeds are even and gaps are whole, so the states can be listed."""
    own, front, gap = np.ix_(range(-10, 21, 2), range(-8, 21, 2), range(201))
    pushes, values = (-2, 2, 0), np.zeros((own.size, front.size, gap.size))  # by action

    def index(own, front, gap):
        return (own + 10) // 2, (front + 8) // 2, np.clip(gap, 0, 200)

    for _ in range(120):
        costs = np.zeros((len(pushes), *values.shape))
        for (action, push), theirs in itertools.product(enumerate(pushes), pushes):
            new_own, new_front = np.clip(own + push, -10, 20), np.clip(front + theirs, -8, 20)
            new_gap = gap + (front - own + new_front - new_own) // 2
            costs[action] += np.where(new_gap > 0, new_gap + values[index(new_own, new_front, new_gap)], 10_000) / 3
        values = costs.min(0)
    best = costs.argmin(0)
    return task.mean_return(lambda obs, mask: best[index(*np.clip(obs.astype(int), (-10, -8, 0), (20, 20, 200)))])


def greenhouse():
    return gymnasium.make("lettuce_greenhouse_gym:LettuceGreenhouse-v0")


KEPT_OUT = {
    "cstr": Task(
        cstr,
        steps=20_000,
        floor=-0.058517,
        yardstick=-0.011826,
        source="PC-Gym's own nonlinear MPC, with a horizon of 19",
        seeds=episodes(1),
        measure_yardstick=lambda task: pcgym_mpc(task, cstr_parameters(), {"N": 19}),
        learner="sac",
    ),
    "blackjack": Task(
        blackjack,
        steps=200_000,
        floor=-0.1896,
        yardstick=-0.0432,
        source="the optimal policy, by dynamic programming",
        seeds=episodes(20_000),
        measure_yardstick=blackjack_optimum,
    ),
    "double_pendulum": Task(
        double_pendulum,
        steps=150_000,
        floor=85.697,
        yardstick=9100.0,
        source="the reward_threshold with which Gymnasium registers InvertedDoublePendulum-v5",
        seeds=episodes(20),
    ),
    "dc_motor": Task(
        dc_motor,
        steps=100_000,
        floor=-11.47,
        yardstick=-6.3812,
        source="gym-electric-motor's own switching current controller",
        seeds=episodes(20),
        measure_yardstick=lambda task: gem_controller(task, DC_MOTOR),
    ),
    "reorder_point": Task(
        reorder_point,
        steps=300_000,
        floor=-23822.8,
        yardstick=-8034.15,
        source="the optimal policy for Stokasta's inventory with a fixed cost of ordering, by value iteration",
        seeds=episodes(20),
        measure_yardstick=reorder_point_optimum,
        terminates=False,
    ),
    "cruise_control": Task(
        cruise_control,
        steps=300_000,
        floor=-10020.4,
        yardstick=-1434.12,
        source="dynamic programming on uppaal-gym's model: the best action with a whole episode still to go",
        seeds=episodes(300),
        measure_yardstick=cruise_control_optimum,
    ),
    "greenhouse": Task(
        greenhouse,
        steps=100_000,
        floor=-5.6222,
        yardstick=3.62,
        source="the README of lettuce-greenhouse-gym 0.1.3: its NominalMPC, which sees the weather six hours ahead."
        " Its grower's rule earns -4.35",
        seeds=episodes(1),
    ),
}
