"""What the controllers that come with other packages earn."""

import sys
from unittest import mock

import numpy as np


def pcgym_mpc(task, parameters, settings):
    """PC-Gym's nonlinear MPC. The plant has no noise, so its moves are played back."""
    import pcgym
    from pcgym.oracle import oracle

    # It calls int() on an array of one number, which NumPy 2.4 refuses.
    with mock.patch.object(sys.modules["pcgym.oracle"], "int", lambda x: int(np.ravel(x)[0]), create=True):
        _, moves = oracle(pcgym.make_env, parameters, settings).mpc()
    low, high = parameters["a_space"]["low"], parameters["a_space"]["high"]
    plan = iter(2 * (moves.T - low) / (high - low) - 1)
    return task.mean_return(lambda obs, mask: next(plan))


def gem_controller(task, env_id):
    """The controller that gym-electric-motor designs for one of its environments."""
    drawing = ("gem_controllers.block_diagrams", "gem_controllers.block_diagrams.block_diagram")  # they need LaTeX
    sys.modules.update(dict.fromkeys(drawing, mock.MagicMock()))
    from gem_controllers import GemController

    with task.factory() as env:
        controller = GemController.make(env.unwrapped, env_id, block_diagram=False, plot_references=False)

        def begin(env):
            controller.reset()
            return lambda obs, mask: controller.control(*obs)

        return task.play(begin, env=env)
