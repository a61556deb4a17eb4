"""RLtools, which refuses to share a process with PyTorch. It needs a C++ compiler and OpenBLAS's headers."""

import gymnasium
import rltools
import threadpoolctl

from benchmarks.contender import rate


def rltools_pendulum(steps, blas, threads):
    """Its first call compiles C++ for this task and these settings."""
    module = rltools.PPO(
        lambda: gymnasium.wrappers.RescaleAction(gymnasium.make("Pendulum-v1"), -1, 1),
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
        lambda: gymnasium.wrappers.RescaleAction(gymnasium.make("Pendulum-v1"), -1, 1),
        EPISODE_STEP_LIMIT=200,
        STEP_LIMIT=10**5,
        enable_evaluation=False,
        enable_blas=True,
        interface_name="sac",
    )
    threadpoolctl.threadpool_limits(threads)
    state = module.State(0)
    return lambda: rate(lambda: [state.step() for _ in range(steps)], steps)
