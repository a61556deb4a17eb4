"""Heat a house, which is an FMU, for the least money. Needs the fmu extra, pandas and matplotlib.

Build the FMU as house_model.py says. `python examples/house/heating.py` then solves it, draws house.png and exports
controller.fmu, which closed_loop.py runs without upslope.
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


def main(seconds=30):
    import matplotlib.pyplot as plt
    import pandas as pd

    solution = upslope.solve(house, seconds=seconds, against=thermostat)
    solution.policy.export("controller.fmu")

    upslope.evaluate(solution.policy, house, episodes=1, against=[thermostat], record="house.csv")
    figure, (room, power) = plt.subplots(2, sharex=True, figsize=(8, 3.6), layout="constrained")
    for name, rows in pd.read_csv("house.csv").groupby("controller"):
        room.plot(rows["step"] / 2, rows["observation.T_room"], label=name)
        power.step(rows["step"] / 2, rows["action.power"], where="post")
    for axes in room, power:
        for start in 16, 40:
            axes.axvspan(start, start + 4, color="0.9")
    room.set(ylabel="room (°C)")
    power.set(ylabel="heating (kW)", xlabel="hour; power costs four times as much in the grey")
    figure.legend(loc="outside upper right", ncols=2)
    figure.savefig("house.png")
    return solution.evaluation


if __name__ == "__main__":
    main()
