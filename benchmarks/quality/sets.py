"""Every task by name, and the sets that they fall into."""

from benchmarks.quality.kept_out import KEPT_OUT
from benchmarks.quality.own import OWN, OWN_KEPT_OUT
from benchmarks.quality.tuning import TUNING

SETS = {"tuning": TUNING, "kept-out": KEPT_OUT, "own": OWN, "own-kept-out": OWN_KEPT_OUT}
TASKS = {name: task for tasks in SETS.values() for name, task in tasks.items()}
