"""A job shop, dispatched by a policy that points at a job: `python examples/job_shop.py`. Needs matplotlib.

Each job visits every machine once, in its own order. Whenever a free machine has several jobs waiting, the policy
picks one. Every episode is a new shop, drawn as Taillard (1993) drew his, and the aim is the shortest makespan.
"""

import gymnasium
import numpy as np
from gymnasium import spaces

import upslope

FEATURES = (
    "is waiting at the free machine",
    "time until it could start",
    "duration",
    "work left",
    "operations left",
    "work left for its machine",
    "duration of its next operation",
    "time until its next machine is free",
    "work queued at its next machine",
    "work left for its next machine",
)


class JobShop(gymnasium.Env):
    """The observation has a row of FEATURES for each job. That of a finished job is all zeros, which is padding."""

    def __init__(self, jobs=15, machines=15):
        self.jobs, self.machines = jobs, machines
        self.observation_space = spaces.Box(0, np.inf, (jobs, len(FEATURES)), np.float32)
        self.action_space = spaces.Discrete(jobs)

    def draw(self):
        """For each job, its machines in order, and its duration on each."""
        routes = np.zeros((self.jobs, self.machines), np.int64)
        for job in range(self.jobs):
            routes[job] = self.np_random.permutation(self.machines)
        return routes, self.np_random.integers(1, 100, (self.jobs, self.machines)).astype(float)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.routes, self.durations = self.draw()
        self.done, self.waiting = np.zeros(self.jobs, np.int64), np.zeros(self.jobs, bool)
        self.job_free, self.machine_free, self.now = np.zeros(self.jobs), np.zeros(self.machines), 0.0
        self.job_work, self.machine_work = self.durations.sum(axis=1), np.zeros(self.machines)
        for job in range(self.jobs):
            for operation in range(self.machines):
                self.machine_work[self.routes[job, operation]] += self.durations[job, operation]
        self.advance()
        self.bound = self.lower_bound()
        return self.observe(), {}

    def step(self, action):
        self.start(int(action))
        over = self.advance()
        before, self.bound = self.bound, self.lower_bound()
        return self.observe(), before - self.bound, over, False, {"makespan": self.bound}

    def action_masks(self):
        return self.waiting

    def lower_bound(self):
        """Of the makespan, which it equals in the end."""
        by_job = np.maximum(self.job_free, self.now) + self.job_work
        return float(max(by_job.max(), (np.maximum(self.machine_free, self.now) + self.machine_work).max()))

    def earliest(self, job):
        return max(self.job_free[job], self.machine_free[self.routes[job, self.done[job]]])

    def start(self, job):
        machine, duration = self.routes[job, self.done[job]], self.durations[job, self.done[job]]
        self.job_free[job] = self.machine_free[machine] = self.earliest(job) + duration
        self.job_work[job] -= duration
        self.machine_work[machine] -= duration
        self.done[job] += 1

    def advance(self):
        """Go on to the next real choice, and say whether all is done instead."""
        while True:
            first, soonest = -1, np.inf
            for job in range(self.jobs):
                if self.done[job] < self.machines and self.earliest(job) < soonest:
                    first, soonest = job, self.earliest(job)
            if first < 0:
                return True
            self.now, machine = soonest, self.routes[first, self.done[first]]
            for job in range(self.jobs):
                is_there = self.done[job] < self.machines and self.routes[job, self.done[job]] == machine
                self.waiting[job] = is_there and self.job_free[job] <= soonest
            if self.waiting.sum() > 1:
                return False
            self.start(first)

    def observe(self):
        rows, queued = np.zeros((self.jobs, len(FEATURES)), np.float32), np.zeros(self.machines)
        for job in range(self.jobs):
            if self.done[job] < self.machines:
                queued[self.routes[job, self.done[job]]] += self.durations[job, self.done[job]]
        for job in range(self.jobs):
            at, row = self.done[job], rows[job]
            if at < self.machines:
                row[0], row[1], row[2] = self.waiting[job], self.earliest(job) - self.now, self.durations[job, at]
                row[3], row[4], row[5] = self.job_work[job], self.machines - at, self.machine_work[self.routes[job, at]]
            if at + 1 < self.machines:
                following = self.routes[job, at + 1]
                row[6], row[7] = self.durations[job, at + 1], max(self.machine_free[following] - self.now, 0.0)
                row[8], row[9] = queued[following], self.machine_work[following]
        return rows


def most_work_remaining(obs):
    return int(np.argmax(obs[:, 0] * obs[:, 3]))


def draw_schedule(axes, name, choose):
    class DrawnShop(JobShop):
        def start(self, job):
            machine, duration = self.routes[job, self.done[job]], self.durations[job, self.done[job]]
            axes.barh(machine, duration, left=self.earliest(job), color=f"C{job}")
            super().start(job)

    shop = DrawnShop(jobs=10, machines=10)
    (obs, info), over = shop.reset(seed=0), False
    while not over:
        obs, _, over, _, info = shop.step(choose(obs, shop.action_masks()))
    axes.set(title=f"{name}: makespan {info['makespan']:.0f}", ylabel="machine", yticks=range(0, 10, 3))


def main(steps=1_000_000):
    import matplotlib.pyplot as plt

    shop = {"jobs": 10, "machines": 10}
    run = upslope.train(JobShop, "ppo", entities=True, env_kwargs=shop, steps=steps, against=most_work_remaining)

    figure, (above, below) = plt.subplots(2, sharex=True, figsize=(8, 4.2), layout="constrained")
    draw_schedule(above, "policy", run.policy.predict)
    draw_schedule(below, "most work remaining", lambda obs, mask: most_work_remaining(obs))
    below.set_xlabel("time")
    figure.savefig("job_shop.png")
    return run.evaluation


if __name__ == "__main__":
    main()
