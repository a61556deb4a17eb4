"""The exported controller and the house, coupled in FMPy alone: python examples/house/closed_loop.py controller.fmu"""

import contextlib
import math
import sys
import tempfile
from pathlib import Path

import fmpy
import numpy as np


@contextlib.contextmanager
def running(path):
    """An FMU that has been started, and its value references by name."""
    description = fmpy.read_model_description(path)
    with tempfile.TemporaryDirectory() as folder:
        fmu = fmpy.instantiate_fmu(fmpy.extract(path, folder), description)
        fmu.setupExperiment(startTime=0)
        fmu.enterInitializationMode()
        fmu.exitInitializationMode()
        yield fmu, {each.name: each.valueReference for each in description.modelVariables}
        fmu.terminate()
        fmu.freeInstance()


def two_days(controller_path, seed=0):
    signals, rng, total = ("T_room", "hour", "price"), np.random.default_rng(seed), 0.0
    with running(Path(__file__).with_name("House.fmu")) as (house, at), running(controller_path) as (controller, port):
        for time in range(0, 2 * 86_400, 1800):
            controller.setReal([port[name] for name in signals], house.getReal([at[name] for name in signals]))
            controller.doStep(time, 1800)
            (power,) = controller.getReal([port["power"]])
            weather = 2 - 5 * math.cos(2 * math.pi * time / 86_400) + rng.normal()
            house.setReal([at["power"], at["T_out"]], [power, weather])
            house.doStep(time, 1800)
            room, price = house.getReal([at["T_room"], at["price"]])
            total -= 0.5 * price * power + max(19 - room, room - 23, 0)
    return total


if __name__ == "__main__":
    print(f"Return over two days: {two_days(sys.argv[1]):.4f}")
