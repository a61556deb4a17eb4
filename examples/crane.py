"""A MuJoCo crane whose commands arrive late: `python examples/crane.py`. Needs MuJoCo and matplotlib.

This trains one policy with no delay and one with up to two steps of it, puts both through a stress test beside a tuned
state feedback, and draws crane.png.
"""

import gymnasium as gym
import mujoco
import numpy as np

import upslope

CRANE = """
<mujoco>
  <option timestep="0.01" integrator="implicitfast"/>
  <worldbody>
    <body name="trolley" pos="0 0 2">
      <joint name="rail" type="slide" axis="1 0 0" damping="1"/>
      <geom type="box" size="0.1 0.1 0.05" mass="2" contype="0"/>
      <body name="load">
        <joint name="swing" type="hinge" axis="0 1 0" damping="0.01"/>
        <geom type="sphere" pos="0 0 -1" size="0.08" mass="1" contype="0"/>
      </body>
    </body>
  </worldbody>
  <actuator><motor joint="rail" gear="20"/></actuator>
</mujoco>
"""


class Crane(gym.Env):
    """A gantry crane in MuJoCo. It must bring its load to zero, and leave it hanging still."""

    def __init__(self):
        self.model = mujoco.MjModel.from_xml_string(CRANE)
        self.data = mujoco.MjData(self.model)
        self.action_space, self.observation_space = gym.spaces.Box(-1, 1, (1,)), gym.spaces.Box(-np.inf, np.inf, (4,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        mujoco.mj_resetData(self.model, self.data)
        self.data.qpos[:], self.t = self.np_random.uniform([-1.5, -0.2], [1.5, 0.2]), 0
        return self.sense(), {}

    def sense(self):
        return np.concatenate([self.data.qpos, self.data.qvel], dtype=np.float32)

    def step(self, action):
        self.data.ctrl[0], self.t = action[0], self.t + 1
        mujoco.mj_step(self.model, self.data, 8)
        position, angle = self.data.qpos.tolist()
        cost = abs(position) + 2 * abs(angle) + 0.1 * float(action[0]) ** 2
        return self.sense(), -cost, False, self.t >= 60, {}


def state_feedback(obs, position=0.5, angle=0.5, speed=0.4, swing=0.05):
    return [min(max(-position * obs[0] - angle * obs[1] - speed * obs[2] - swing * obs[3], -1.0), 1.0)]


def main(steps=500_000, trials=200, episodes=100):
    import matplotlib.pyplot as plt

    gains = {"position": (0.05, 3), "angle": (-2, 2), "speed": (0.05, 2), "swing": (-0.5, 0.5)}
    rule = upslope.tune(Crane, state_feedback, search=gains, trials=trials, delay=(0, 2)).policy
    nominal = upslope.train(Crane, "ppo", steps=steps).policy
    delayed = upslope.train(Crane, "ppo", steps=steps, delay=(0, 2)).policy

    others = {"trained with no delay": nominal, "tuned rule": rule}
    test = upslope.stress(delayed, Crane, episodes, delay=(0, 4), against=others)
    print(test)

    figure, axes = plt.subplots(figsize=(8, 3), layout="constrained")
    axes.axvspan(0, 2, color="0.93", label="delays in training")
    for name in ("policy", *others):
        rows = [row for row in test.rows if row["controller"] == name]
        axes.plot([row["value"] for row in rows], [-row["mean_return"] for row in rows], "o-", label=name)
    axes.set(xlabel="delay (steps)", xticks=range(5), ylabel="cost of an episode", yscale="log")
    axes.yaxis.set(major_formatter="{x:g}", minor_formatter="{x:g}", minor_locator=plt.LogLocator(subs=(2, 5)))
    axes.legend()
    figure.savefig("crane.png")
    return test


if __name__ == "__main__":
    main()
