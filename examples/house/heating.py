"""Heat a house, which is an FMU, for the least money. Build it as house_model.py says, and then:

upslope solve examples/house/heating.py:house --against examples/house/heating.py:thermostat --out runs/house
upslope export runs/house controller.fmu
python examples/house/closed_loop.py controller.fmu
"""

import math
from pathlib import Path

import upslope


def weather(time, rng):
    return 2 - 5 * math.cos(2 * math.pi * time / 86_400) + rng.normal()


def reward(values):
    """Money for half an hour of power, and for each degree outside 19 to 23."""
    return -0.5 * values["price"] * values["power"] - max(19 - values["T_room"], values["T_room"] - 23, 0)


house = upslope.from_fmu(
    Path(__file__).with_name("House.fmu"),
    inputs={"power": (0, 10)},
    outputs=["T_room", "hour", "price"],
    disturbances={"T_out": weather},
    step=1800,
    duration=2 * 86_400,
    reward=reward,
)


def thermostat(obs, setpoint=19.6, gain=8.0):
    return [min(max(4 + gain * (setpoint - obs[0]), 0), 10)]
