"""The problems of benchmarks.problems, as tasks."""

from benchmarks import problems
from benchmarks.problems.scoring import anchors
from benchmarks.quality.task import Task, episodes

# Each floor and yardstick, as `--measure` gives them. Searching for the floors would take longer than many runs.
_ANCHORS = {
    "inventory": (648.138, 2366.9),
    "maintenance": (127865, 286888),
    "battery": (0, 3084.99),
    "heat_pump": (-62.3561, -16.9635),
    "gas_header": (95349.1, 99985.3),
    "batch_reactor": (15139.5, 16785),
    "liquidation": (-0.0013635, -0.00113791),
    "hedging": (-1.75302, -0.185305),
    "warehouse": (0.130722, 0.936778),
    "drone": (-52.2204, 426.776),
    "home_battery": (0, 7.42055),
    "seats": (5998, 6614.75),
    "trucks": (-19.3433, -17.1767),
    "air_cargo": (65800.2, 91798.7),
    "microgrid": (35621, 35952.7),
    "fermenter": (2.87122, 4.58791),
    "treasury": (-0.646779, -0.135089),
    "ferry": (20.3333, 100),
}


def as_task(name, problem):
    floor, yardstick = _ANCHORS[name]
    return Task(
        problem.env,
        steps=300_000,
        floor=floor,
        yardstick=yardstick,
        source="the expert in the problem's file",
        seeds=episodes(problem.episodes),
        measure_floor=lambda task: anchors(problem)[0],
        measure_yardstick=lambda task: anchors(problem)[1],
        terminates=problem.terminates,
    )


OWN = {name: as_task(name, problem) for name, problem in (problems.TUNING | problems.TRAPS).items()}
OWN_KEPT_OUT = {name: as_task(name, problem) for name, problem in problems.KEPT_OUT.items()}
