"""The benchmark's command line."""

import argparse
import ast
import collections
import contextlib
import functools
import itertools
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

from benchmarks import quality
from benchmarks.quality import floors, runs, table
from benchmarks.quality.sets import SETS, TASKS
from upslope.errors import UsageError


def setting(text):
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    with contextlib.suppress(ValueError, SyntaxError):  # then it is a word
        value = ast.literal_eval({"true": "True", "false": "False"}.get(value, value))
    return name.replace("-", "_"), value


def count(text):
    number = float(text)  # so that 5e6 will do
    if number < 1 or not number.is_integer():
        raise argparse.ArgumentTypeError(f"{text} is not a whole number from 1 up")
    return int(number)


def make_parser():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.quality", description=quality.__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="TASK", help=f"tasks, or sets of them: {', '.join(SETS)} (default: tuning)")
    add("--learners", nargs="+", choices=runs.LEARNERS, help="default: each task's own. SAC and DQN skip some tasks")
    add("--steps", nargs="+", type=count, help="default: each task's own budget")
    add("--seeds", type=count, default=3, help="how many, from 0 up (default: 3)")
    add("--jobs", type=count, default=1, help="runs at a time, each in a process (default: 1)")
    add("--set", nargs="+", action="extend", type=setting, default=[], metavar="NAME=VALUE", help="for upslope.train")
    add("--no-preset", action="store_true", help="start from the plain defaults")
    add("--shift", type=float, metavar="R", help="add R to every training reward; skips the tasks that terminate")
    add("--measure", action="store_true", help="train nothing: measure the floors and computed yardsticks again")
    return parser


def measure(names):
    table.print_head(("task", "source", "floor", "measured", "yardstick", "measured"), names=2)
    for name in names:
        task = TASKS[name]
        floor = (task.measure_floor or floors.floor)(task)
        yardstick = f"{task.measure_yardstick(task):.6g}" if task.measure_yardstick else ""
        table.print_row(name, task.source, f"{task.floor:.6g}", f"{floor:.6g}", f"{task.yardstick:.6g}", yardstick)


@contextlib.contextmanager
def mapper(jobs):
    """A `map` that keeps its order."""
    if jobs == 1:
        yield map
        return
    pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"))
    try:
        yield pool.map
    finally:
        pool.shutdown(cancel_futures=True)


def compare(names, flags):
    settings = dict(flags.set) | ({"no_preset": True} if flags.no_preset else {})
    run = functools.partial(runs.run, settings=settings, shift=flags.shift)
    # Where an episode can terminate, a constant in the reward changes which policy is best.
    names = [name for name in names if flags.shift is None or not TASKS[name].terminates]
    rows = itertools.product(names, flags.learners or [None], flags.steps or [None])
    rows = [(name, learner, steps) for name, learner, steps in rows if runs.takes(learner, TASKS[name])]
    if not rows:
        raise UsageError("there is nothing to run: --shift, SAC and DQN skip the tasks that do not suit them")

    groups = collections.defaultdict(list)
    table.print_head(table.COLUMNS, names=2)
    with mapper(flags.jobs) as each:
        finished = each(run, *zip(*[(*row, seed) for row in rows for seed in range(flags.seeds)], strict=True))
        for name, learner, steps in rows:
            task, results = TASKS[name], list(itertools.islice(finished, flags.seeds))
            groups[learner, steps].append(results)
            cells = table.task_cells(results, task.yardstick)
            table.print_row(name, learner or task.learner, f"{steps or task.steps:,}", *cells)
    print()
    table.print_head(table.SUMMARY_COLUMNS, names=1)
    for (learner, steps), results in groups.items():
        table.print_row(learner or "default", f"{steps:,}" if steps else "default", *table.summary_cells(results))


def main(words=None):
    parser = make_parser()
    flags = parser.parse_args(words)
    names = list(dict.fromkeys(name for word in flags.names or ["tuning"] for name in SETS.get(word, [word])))
    if unknown := [name for name in names if name not in TASKS]:
        parser.error(f"there is no task or set {', '.join(unknown)}")
    if taken := {"steps", "seed"} & set(dict(flags.set)):
        parser.error(f"use --steps and --seeds, not --set {min(taken)}")
    try:
        measure(names) if flags.measure else compare(names, flags)
    except UsageError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
