"""Each adapter's step beside a hand-written one, and what 10,000 resets leave behind."""

import gc
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import fmpy
import gymnasium
import numpy as np
import psutil
from gymnasium import spaces

import upslope
from benchmarks.adapters import room
from examples.simpy_shop import shop

STEPS, TURNS, RESETS = 2000, 200, 10_000
OBS, ACTION = np.zeros(2, np.float32), np.array([3.0], np.float32)


def reward(values):
    return -values["power"] - abs(values["T_room"] - 20)


def idle(decide, rng):
    while True:
        decide(OBS, 1.0)


class Idle(gymnasium.Env):
    def step(self, action):
        return OBS, 1.0, False, False, {}


class PlainRoom:
    """The step that FMPy's own examples suggest, with the same observation, reward and info."""

    def __init__(self, path, folder):
        self.fmu = fmpy.instantiate_fmu(fmpy.extract(path, folder), fmpy.read_model_description(path, validate=False))
        self.fmu.exitInitializationMode()
        self.time = 0.0

    def step(self, action):
        self.fmu.setReal([1], [power := float(action[0])])
        self.fmu.doStep(self.time, 1800.0)
        self.time += 1800.0
        (temperature,) = self.fmu.getReal([0])
        values = {"power": power, "T_room": temperature, "time": self.time}
        return np.array([temperature], np.float32), reward(values), False, False, values


class BareRoom(PlainRoom):
    def step(self, action):
        self.fmu.setReal([1], [3.0])
        self.fmu.doStep(0.0, 1800.0)
        return self.fmu.getReal([0])


def microseconds(*envs):
    """For a step of each, in turns."""
    times = [[] for _ in envs]
    for _ in range(TURNS):
        for env, own in zip(envs, times, strict=True):
            began = time.perf_counter()
            for _ in range(STEPS):
                env.step(ACTION)
            own.append(1e6 * (time.perf_counter() - began) / STEPS)
    return map(statistics.median, times)


def left_behind(name, make, action):
    def usage():
        gc.collect()
        files = sum(len(names) for _, _, names in os.walk(tempfile.gettempdir()))
        return np.array([psutil.Process().memory_info().rss / 1e6, psutil.Process().num_threads(), files])

    with make() as env:
        for count in RESETS // 10, RESETS:
            before, began = usage(), time.perf_counter()
            for seed in range(count):
                env.reset(seed=seed)
                env.step(action)
        each = 1e6 * (time.perf_counter() - began) / RESETS
        print("{}: {:+.1f} MB, {:+.0f} threads, {:+.0f} files;".format(name, *usage() - before), f"{each:,.0f} us each")


def main(folder):
    tempfile.tempdir = str(folder)

    def fmu(path):
        wiring = {"inputs": {"power": (0, 10)}, "outputs": ["T_room"], "step": 1800, "duration": 1800 * 10**7}
        return upslope.from_fmu(path, **wiring, reward=reward)

    with upslope.from_simulation(idle, spaces.Box(-1, 1, (2,)), spaces.Box(0, 10, (1,)))() as env:
        env.reset()
        ours, theirs = microseconds(env, Idle())
    print(f"from_simulation adds {ours - theirs:.2f} us to a step")
    with fmu(path := room.build(folder / "Room.fmu"))() as env:
        env.reset()
        ours, plain, bare = microseconds(env, PlainRoom(path, folder / "plain"), BareRoom(path, folder / "bare"))
    print(f"from_fmu: {ours:.2f} us a step, {plain / ours:.1f}x a plain FMPy loop, {bare / ours:.1f}x its bare calls")

    model = Path(__file__).parents[2] / "examples/house/house_model.py"
    subprocess.run([sys.executable, "-m", "pythonfmu", "build", "-f", model, "-d", folder], check=True)
    print(f"After {RESETS:,} resets in mid-episode:")
    left_behind("SimPy", shop, 0)
    left_behind("C, FMI 2", fmu(path), ACTION)
    left_behind("C, FMI 3", fmu(room.build(folder / "Room3.fmu", 3)), ACTION)
    left_behind("C, once to a process", fmu(room.build(folder / "Once.fmu", once=True)), ACTION)
    left_behind("pythonfmu", fmu(folder / "House.fmu"), ACTION)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
