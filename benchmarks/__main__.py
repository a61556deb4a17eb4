import argparse
import os
from functools import partial

from benchmarks import footprint, growth, speed, traffic

JOBS = {name: partial(speed.run, name) for name in speed.ROWS} | {"first-use": footprint.first_use}
COMPARED = set(JOBS)
JOBS |= {"startup": footprint.startup, "memory": footprint.memory, "growth": growth.growth, "traffic": traffic.traffic}

parser = argparse.ArgumentParser(description="Run from the repository's root, while nothing else runs.")
parser.add_argument("names", nargs="*", help=f"any of {', '.join(JOBS)} (default: all)")
parser.add_argument("--repeats", type=int, default=5)
parser.add_argument("--beside", metavar="CHECKOUT", help="also measure another checkout of upslope")
parser.add_argument("--alone", action="store_true", help="leave out the peers")
parser.add_argument("--avx2", action="store_true", help="hold every contender to AVX2, as on most laptops")
flags = parser.parse_args()
os.environ.update(speed.AVX2 if flags.avx2 else {})
if unknown := set(flags.names) - set(JOBS):
    parser.error(f"there is no benchmark {', '.join(unknown)}")
for name in flags.names or JOBS:
    JOBS[name](flags.repeats, *(flags.beside, flags.alone) * (name in COMPARED))
