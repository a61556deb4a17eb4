"""One contender in a process of its own: `python -m benchmarks.contender MODULE FUNCTION JSON`.

The function sets up, and returns a callable that does a piece of work and gives a rate. The first call is a
warm-up, whose time (with any compilation) is reported apart. Each line on stdin then asks for one more.
"""

import importlib
import json
import os
import sys
import time


def rate(work, count):
    """`count` things a second, at the speed that `work()` does them."""
    began = time.perf_counter()
    work()
    return count / (time.perf_counter() - began)


def main(module, function, arguments):
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # libraries print
    began = time.perf_counter()
    measure = getattr(importlib.import_module(f"benchmarks.{module}"), function)(**json.loads(arguments))
    measure()
    print(time.perf_counter() - began, file=answers, flush=True)
    for _ in sys.stdin:
        print(measure(), file=answers, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
