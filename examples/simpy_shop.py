"""A job shop in SimPy, in which orders keep arriving. The aim is the least weighted tardiness.

upslope solve examples/simpy_shop.py:shop --against examples/simpy_shop.py:apparent_tardiness_cost --search k=0.2:8
"""

import dataclasses

import numpy as np
import simpy
from gymnasium import spaces

import upslope

MACHINES, ORDERS, PLACES = 4, 60, 12


@dataclasses.dataclass
class Job:
    route: list  # of the operations left, each (machine, duration)
    due: float
    weight: float

    @property
    def work(self):
        return sum(duration for _, duration in self.route)


class Shop:
    """The model as its owner wrote it. `dispatch(shop, queue)` says which job of a queue goes next."""

    def __init__(self, rng, dispatch, load):
        self.env, self.dispatch, self.jobs, self.tardiness = simpy.Environment(), dispatch, [], 0.0
        self.queues = [simpy.Store(self.env) for _ in range(MACHINES)]
        self.env.process(self.arrivals(rng, load))
        for queue in self.queues:
            self.env.process(self.machine(queue))

    def arrivals(self, rng, load):
        for _ in range(ORDERS):
            route = [(machine, rng.uniform(1, 9)) for machine in rng.permutation(MACHINES)[:3]]
            job = Job(route, self.env.now, rng.choice([1.0, 2.0, 4.0]))
            job.due += rng.uniform(1, 3) * job.work
            self.jobs.append(job)
            self.queues[route[0][0]].put(job)
            yield self.env.timeout(rng.exponential(15 / MACHINES / load))

    def machine(self, queue):
        while True:
            job = queue.items.pop(self.dispatch(self, queue.items)) if queue.items[1:] else (yield queue.get())
            yield self.env.timeout(job.route[0][1])
            del job.route[0]
            if job.route:
                self.queues[job.route[0][0]].put(job)
            else:
                self.jobs.remove(job)
                self.tardiness += job.weight * max(self.env.now - job.due, 0)

    def cost(self):
        """So far."""
        return self.tardiness + sum(job.weight * max(self.env.now - job.due, 0) for job in self.jobs)

    def table(self, queue):
        """For each of the first jobs: duration, work left, time until due, weight, and the length of its next queue."""
        rows = np.zeros((PLACES, 5), np.float32)
        for row, job in zip(rows, queue, strict=False):
            ahead = len(self.queues[job.route[1][0]].items) if job.route[1:] else 0
            row[:] = job.route[0][1], job.work, job.due - self.env.now, job.weight, ahead
        return rows


def simulate(decide, rng, load=0.9):
    def dispatch(shop, queue):
        costs.append(shop.cost())
        return decide(shop.table(queue), reward=costs[-2] - costs[-1], mask=np.arange(PLACES) < len(queue))

    costs, model = [0.0], Shop(rng, dispatch, load)
    model.env.run()
    return costs[-1] - model.cost()


shop = upslope.from_simulation(simulate, spaces.Box(-np.inf, np.inf, (PLACES, 5)), spaces.Discrete(PLACES))


def apparent_tardiness_cost(obs, k=2.0):
    """The rule of Vepsalainen and Morton (1987)."""
    duration, work, until_due, weight, _ = obs[obs[:, 0] > 0].T
    return int(np.argmax(np.log(weight / duration) - np.maximum(until_due - work, 0) / (k * duration.mean())))
