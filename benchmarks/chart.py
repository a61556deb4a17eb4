"""Draws docs/images/speed.svg from the table in docs/benchmarks.md: `python -m benchmarks.chart`."""

import re
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

ROWS = {
    "a2c-native": "A2C, native CartPole",
    "ppo-native": "PPO, native CartPole",
    "a2c-python": "A2C, Python CartPole",
    "ppo-pendulum": "PPO, Python Pendulum",
    "ppo-cheetah": "PPO, HalfCheetah",
    "es-pendulum-32": "ES, native Pendulum",
}
PEERS = ("SB3", "rejax", "RLtools", "evosax")


def rates(text):
    """For each benchmark, the median rate of upslope and of each peer."""
    found, name = {}, None
    for line in re.findall(r"^\|.*\|$", text.partition("## Speed")[2].partition("\n#")[0], re.MULTILINE)[2:]:
        first, ours, peer, theirs, *_ = (cell.strip() for cell in line.split("|")[1:])
        if first:
            name = first.split("`")[1]
            found[name] = {"upslope": number(ours)}
        found[name][peer] = number(theirs)
    return found


def number(cell):
    digits, unit = re.match(r"([\d.,]+)([kM]?)", cell).groups()
    return float(digits.replace(",", "")) * {"": 1, "k": 1e3, "M": 1e6}[unit]


def short(rate):
    return f"{rate / 1e6:.3g}M" if rate >= 1e6 else f"{rate / 1e3:.3g}k" if rate >= 1e3 else f"{rate:.3g}"


def draw(table):
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    figure.suptitle("Environment steps a second while training, on two cores", x=0.01, ha="left", weight="bold")
    for axes, (name, title) in zip(figure.subplots(2, 3).flat, ROWS.items(), strict=True):
        shown = sorted(((rate, who) for who, rate in table[name].items() if who in ("upslope", *PEERS)), reverse=True)
        values, labels = zip(*shown, strict=True)
        bars = axes.barh(labels, values, 0.7, color=["#0072b2" if who == "upslope" else "#b4bcc8" for who in labels])
        axes.bar_label(bars, [short(x) for x in values], padding=3)
        axes.set(xlim=(0, 1.3 * values[0]), ylim=(2.6, -0.6), xticks=[])
        axes.set_title(title, loc="left", fontsize=10.5)
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
    return figure


if __name__ == "__main__":
    matplotlib.rcParams["svg.hashsalt"] = "upslope"
    draw(rates(Path("docs/benchmarks.md").read_text())).savefig("docs/images/speed.svg", metadata={"Date": None})
