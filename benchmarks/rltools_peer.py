"""RLtools, which refuses to share a process with PyTorch. It needs a C++ compiler and OpenBLAS's headers."""

import gymnasium
import rltools
import threadpoolctl

from benchmarks.contender import rate


def _pendulum():
    """As upslope steps it, with no checker. RLtools acts in [-1, 1], so the torque's limits say so, with no wrapper."""
    env = gymnasium.make("Pendulum-v1", disable_env_checker=True)
    env.unwrapped.max_torque, env.unwrapped.action_space = 1.0, gymnasium.spaces.Box(-1, 1, (1,))
    return env


def rltools_pendulum(steps, blas, threads):
    """Its first call compiles C++ for this task and these settings."""
    module = rltools.PPO(
        _pendulum,
        N_ENVIRONMENTS=4,
        ON_POLICY_RUNNER_STEPS_PER_ENV=1024,
        EPISODE_STEP_LIMIT=200,
        STEP_LIMIT=10**6,
        enable_evaluation=False,
        enable_blas=blas,
        interface_name=f"blas_{blas}",
    )
    threadpoolctl.threadpool_limits(threads)
    state = module.State(0)
    return lambda: rate(lambda: [state.step() for _ in range(steps // 4096)], steps)


def rltools_sac(steps, threads):
    """Its defaults are 64-64 and batches of 100. Without BLAS it is ten times slower."""
    module = rltools.SAC(
        _pendulum,
        EPISODE_STEP_LIMIT=200,
        STEP_LIMIT=10**5,
        enable_evaluation=False,
        enable_blas=True,
        interface_name="sac",
    )
    threadpoolctl.threadpool_limits(threads)
    state = module.State(0)
    return lambda: rate(lambda: [state.step() for _ in range(steps)], steps)
