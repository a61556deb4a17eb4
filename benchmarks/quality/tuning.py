"""Other people's tasks on which settings may be chosen. Each factory imports only its own package."""

import os
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import gymnasium
import numpy as np
from gymnasium.wrappers import TimeLimit

from benchmarks.quality import lost_sales, three_bins
from benchmarks.quality.adapters import FromDmEnv, MaskFromObservation, OldReset
from benchmarks.quality.controllers import gem_controller, pcgym_mpc
from benchmarks.quality.optima import tabular_optimum
from benchmarks.quality.task import Task, episodes

MOTOR, PROPOFOL = "Cont-CC-PMSM-v0", "anesthesim/PropofolControl-v0"
WARM_UP = 50  # steps


def inventory_network():
    from gym_invmgmt import CoreEnv

    demand = {"type": "combined_chaos", "effects": ["trend", "seasonal"], "base_mu": 20, "use_goodwill": False}
    return CoreEnv(scenario="network", demand_config=demand, num_periods=30, backlog=True)


def knapsack():
    from or_gymnasium import BinaryKnapsackEnv

    env = BinaryKnapsackEnv()
    env.randomize_params_on_reset = True  # otherwise each copy keeps the unseeded items that it was made with
    return MaskFromObservation(env)


def knapsack_optimum(task):
    env, optima = task.factory().unwrapped, []
    for seed in task.seeds:
        env.reset(seed=seed)
        best = np.zeros(env.max_weight + 1)
        for weight, value in zip(env.item_weights, env.item_values, strict=True):
            best[weight:] = np.maximum(best[weight:], best[:-weight] + value)
        optima.append(best[-1])
    return float(np.mean(optima))


def jobshop():
    from JSSEnv.envs import jss_env

    instance = Path(jss_env.__file__).parent / "instances" / "ta01"
    return MaskFromObservation(OldReset(jss_env.JssEnv({"instance_path": instance})))


def minus_makespan(env, rewards):
    return -float(env.unwrapped.current_time_step)


def best_dispatching_rule(task):
    from JSSEnv.dispatching import DISPATCHING_RULES

    def follow(rule):
        return task.play(lambda env: lambda obs, mask: rule(env.unwrapped))

    with mock.patch("numpy.random.random", return_value=1.0):  # the rules otherwise wait at random
        return max(map(follow, DISPATCHING_RULES.values()))


def four_tank_parameters():
    """Those of the PC-Gym paper, with the package's own squared-error reward and no sensor noise."""
    return {
        "model": "four_tank",
        "N": 60,
        "tsim": 1000,
        "SP": {"h3": [0.5] * 30 + [0.1] * 30, "h4": [0.2] * 30 + [0.3] * 30},
        "x0": np.array([0.141, 0.112, 0.072, 0.42, 0.5, 0.2]),
        "o_space": {"low": np.zeros(6), "high": np.full(6, 0.5)},
        "a_space": {"low": np.full(2, 0.1), "high": np.full(2, 10.0)},
    }


def four_tank():
    import pcgym

    return pcgym.make_env(four_tank_parameters())


def four_tank_mpc(task):
    return pcgym_mpc(task, four_tank_parameters(), {"N": 19})


def motor():
    import gym_electric_motor

    return TimeLimit(gym_electric_motor.make(MOTOR, visualization=(), disable_env_checker=True), 500)


def motor_pi(task):
    return gem_controller(task, MOTOR)


def deep_sea(size=20):
    from bsuite.environments.deep_sea import DeepSea

    return FromDmEnv(DeepSea(size, mapping_seed=42))


def fetch_reach():
    os.environ.setdefault("MUJOCO_GL", "disable")  # nothing here draws
    import mujoco
    from gymnasium_robotics.utils import mujoco_utils

    # It compares NumPy integers with joint types, which MuJoCo 4 no longer finds equal.
    joints = SimpleNamespace(**{name: int(kind) for name, kind in mujoco.mjtJoint.__members__.items()})
    mujoco_utils.mujoco = SimpleNamespace(**vars(mujoco) | {"mjtJoint": joints})
    return gymnasium.make("FetchReach-v4")


def taxi():
    return gymnasium.make("Taxi-v4")


def frozen_lake():
    return gymnasium.make("FrozenLake8x8-v1")


def seals_cartpole():
    return gymnasium.make("seals:seals/CartPole-v0")


def propofol():
    return gymnasium.make(f"anesthesim:{PROPOFOL}")


def propofol_controller(task):
    from anesthesim.agents.heuristic import HEURISTIC_MAP

    return task.mean_return(lambda obs, mask: HEURISTIC_MAP[PROPOFOL](obs))


def slippery_cliff():
    return gymnasium.make("CliffWalkingSlippery-v1", max_episode_steps=200)  # it has no limit of its own


def per_step(env, rewards):
    """The mean reward, without the start from an empty system."""
    return np.mean(rewards[WARM_UP:])


TUNING = {
    "inventory_network": Task(
        inventory_network,
        steps=150_000,
        floor=1486.4,
        yardstick=1546.7,
        source="stochastic programming (MSSP-I) on the same ten seeds, in Barati and Hu 2026 (arXiv:2605.11355):"
        " github.com/r2barati/gym-invmgmt-paper, results/benchmark_final_merged.csv",
        seeds=(42, 123, 456, 789, 1011, 2022, 3033, 4044, 5055, 6066),
    ),
    "knapsack": Task(
        knapsack,
        steps=300_000,
        floor=375.7,
        yardstick=1577.1,
        source="the exact optima of the scored instances of or-gymnasium's binary knapsack",
        seeds=episodes(50),
        measure_yardstick=knapsack_optimum,
    ),
    "jobshop": Task(
        jobshop,
        steps=200_000,
        floor=-1640.0,
        yardstick=-1426.0,
        source="the best of JSSEnv's seven dispatching rules on ta01, whose least makespan is 1231",
        seeds=episodes(1),
        measure_yardstick=best_dispatching_rule,
        outcome=minus_makespan,
    ),
    "four_tank": Task(
        four_tank,
        steps=20_000,
        floor=-3.3204,
        yardstick=-0.9716,
        source="PC-Gym's own nonlinear MPC, with a horizon of 19",
        seeds=episodes(1),
        measure_yardstick=four_tank_mpc,
        learner="sac",
    ),
    "motor": Task(
        motor,
        steps=100_000,
        floor=-11.778,
        yardstick=-5.02,
        source="gym-electric-motor's own PI current controller",
        seeds=episodes(10),
        measure_yardstick=motor_pi,
    ),
    "deep_sea": Task(
        deep_sea,
        steps=200_000,  # bsuite allows 10,000 episodes
        floor=-0.0049,
        yardstick=0.99,
        source="the optimum of bsuite's DeepSea: a treasure of 1, less 0.01 for the way there",
        seeds=episodes(1),
    ),
    "fetch_reach": Task(
        fetch_reach,
        steps=20_000,
        floor=-47.3,
        yardstick=-1.659,
        source="RL Baselines3 Zoo, benchmark.md: one tuned run of TQC with HER, at 20k steps on FetchReach-v1",
        seeds=episodes(50),
        learner="sac",
        terminates=False,
    ),
    "taxi": Task(
        taxi,
        steps=300_000,
        floor=-185.52,
        yardstick=8.0,
        source="the exact optimum, by dynamic programming",
        seeds=episodes(300),
        measure_yardstick=tabular_optimum,
    ),
    "frozen_lake": Task(
        frozen_lake,
        steps=300_000,
        floor=0.312,
        yardstick=0.9132,
        source="the exact optimum, by dynamic programming",
        seeds=episodes(500),
        measure_yardstick=tabular_optimum,
    ),
    "seals_cartpole": Task(
        seals_cartpole,
        steps=150_000,
        floor=25.8,
        yardstick=500.0,
        source="the most that there is: 1 for each of 500 steps with the pole up",
        seeds=episodes(20),
        terminates=False,
    ),
    "propofol": Task(
        propofol,
        steps=300_000,
        floor=-52.771,
        yardstick=135.34,
        source="AnestheSim's own proportional controller",
        seeds=episodes(100),
        measure_yardstick=propofol_controller,
    ),
    "slippery_cliff": Task(
        slippery_cliff,
        steps=300_000,
        floor=-200.0,
        yardstick=-64.702,
        source="the exact optimum, by dynamic programming",
        seeds=episodes(300),
        measure_yardstick=tabular_optimum,
    ),
    # The optimal policy plays the scored episodes, so that their luck cancels in the gap.
    "lost_sales": Task(
        lost_sales.LostSales,
        steps=5_000_000,
        floor=-10.291,
        yardstick=-6.8674,
        source="the optimal policy, by value iteration. In the long run it costs 6.836 a period, as in Zipkin (2008)",
        seeds=episodes(100),
        measure_yardstick=lambda task: task.mean_return(lost_sales.optimum()[1]),
        outcome=per_step,
        terminates=False,
    ),
    "three_bins": Task(
        three_bins.ThreeBins,
        steps=5_000_000,
        floor=-2.674,
        yardstick=-0.06842,
        source="the optimal policy, by value iteration. In the long run it costs 0.0689 an item",
        seeds=episodes(100),
        measure_yardstick=lambda task: task.mean_return(three_bins.optimum()[1]),
        outcome=per_step,
        terminates=False,
    ),
}
