"""How often the 95% intervals hold the truth, by simulation: `python -m benchmarks.intervals`."""

import numpy as np

from upslope.evaluation import stats

TRIES, COUNTS = 20_000, (3, 10, 100, 1000)
rng = np.random.default_rng(0)
# Each has a mean of zero.
RETURNS = {
    "normal": lambda size: rng.normal(size=size),
    "exponential": lambda size: 1 - rng.exponential(size=size),
    "log-normal": lambda size: np.exp(0.5) - rng.lognormal(size=size),
    "normal, with a loss of 20 deviations in 2% of episodes": lambda size: (
        rng.normal(size=size) - 20 * (rng.random(size) < 0.02) + 0.4
    ),
}


def row(name, draw, trimmed=False):
    spans = (stats.interval(draw((count, TRIES)), trimmed) for count in COUNTS)
    print(f"| {name} |", *(f"{np.mean((low < 0) & (high > 0)):.1%} |" for low, high in spans))


if __name__ == "__main__":
    print("| returns |", *(f"{count:,} samples |" for count in COUNTS))
    print("|---" * (1 + len(COUNTS)) + "|")
    for name, draw in RETURNS.items():
        row(name, draw)
    row("normal: the interquartile mean", RETURNS["normal"], trimmed=True)
