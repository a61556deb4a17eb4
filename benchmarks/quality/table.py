"""The results as Markdown tables."""

import numpy as np

COLLAPSE = 0.1  # a run that scores less has learned next to nothing
COLUMNS = ("task", "learner", "steps", "mean", "median", "worst", "collapsed", "return", "yardstick", "gap", "seconds")
SUMMARY_COLUMNS = ("learner", "steps", "tasks", "median of the means", "median of the medians", "collapsed")


def print_row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def print_head(columns, names):
    """The first `names` columns hold words, and the rest numbers."""
    print_row(*columns)
    print_row(*["---"] * names, *["---:"] * (len(columns) - names))


def figure(value, digits=4, sign=""):
    """So many significant digits, or the whole number where that is longer."""
    return f"{value:{sign},.0f}" if abs(value) >= 10 ** (digits - 1) else f"{value:{sign}.{digits}g}"


def collapsed(results):
    count, failed = sum(not result.score >= COLLAPSE for result in results), sum(result.failed for result in results)
    return f"{count / len(results):.0%} ({count} of {len(results)}{f', {failed} failed' if failed else ''})"


def task_cells(results, yardstick):
    """From "mean" on, for one learner's runs on one task. The gap is negative below the yardstick."""
    scores, returns, seconds, _ = zip(*results, strict=True)
    spread = (f"{summary(scores):.2f}" for summary in (np.mean, np.median, np.min))
    units = figure(np.mean(returns)), figure(yardstick), figure(np.mean(returns) - yardstick, 3, "+")
    return [*spread, collapsed(results), *units, f"{np.mean(seconds):.1f}"]


def summary_cells(results_by_task):
    """From "tasks" on, for one learner."""
    scores = [[result.score for result in results] for results in results_by_task]
    medians = (f"{np.median([summary(each) for each in scores]):.2f}" for summary in (np.mean, np.median))
    return [str(len(scores)), *medians, collapsed([result for results in results_by_task for result in results])]
