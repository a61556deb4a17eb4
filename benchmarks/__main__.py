import argparse
from functools import partial

from benchmarks import footprint, growth, speed, traffic

JOBS = {name: partial(speed.run, name) for name in speed.ROWS}
JOBS |= {"startup": footprint.startup, "memory": footprint.memory, "growth": growth.growth, "traffic": traffic.traffic}

parser = argparse.ArgumentParser(description="Run from the repository's root, while nothing else runs.")
parser.add_argument("names", nargs="*", help=f"any of {', '.join(JOBS)} (default: all)")
parser.add_argument("--repeats", type=int, default=5)
flags = parser.parse_args()
if unknown := set(flags.names) - set(JOBS):
    parser.error(f"there is no benchmark {', '.join(unknown)}")
for name in flags.names or JOBS:
    JOBS[name](flags.repeats)
