"""What the machine or its container allows, and refusing work that cannot fit before anything is allocated."""

from __future__ import annotations

import contextlib
import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import psutil

from upslope.errors import UsageError

_MEMBERSHIP, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def check_ram(need: float, cause: str) -> None:
    """`cause` names the settings that would lower `need`."""
    limits = [(psutil.virtual_memory().total, "the machine has"), *_cgroup_limits()]
    if cause != "workers":  # each of those is a process, with a ulimit of its own
        limits += _process_limits()
    have, source = min(limits)
    if need > have:
        raise UsageError(f"this needs at least {_size(need)} of memory, and {source} {_size(have)}: lower {cause}")


def cpu_quota() -> float:
    """The cores' worth of time that this container or job may use, as `docker --cpus` sets it. It may be infinite."""
    quotas = [math.inf]
    for folder, v1 in _cgroups("cpu"):
        with contextlib.suppress(OSError, ValueError):  # absent, or "max"
            files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if v1 else ("cpu.max",)
            quota, period = (int(word) for file in files for word in (folder / file).read_text().split())
            quotas.append(quota / period if quota > 0 else math.inf)
    return min(quotas)


def _size(count: float) -> str:
    return f"{count / 1e9:,.{0 if count >= 1e10 else 2}f} GB"


def _cgroups(controller: str) -> Iterator[tuple[Path, bool]]:
    """The folder of this process's group and of each above it, and whether it is cgroup v1's.

    In a container only the topmost may exist.
    """
    for line in os.fsdecode(_MEMBERSHIP.read_bytes()).splitlines() if _MEMBERSHIP.exists() else ():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(name.lstrip("/"))
            # Controllers that are mounted together, in either order, each have a link under their own name.
            for mount in {controllers, controller} if controllers else {""}:
                yield from ((_CGROUPS / mount / level, bool(controllers)) for level in (group, *group.parents))


def _cgroup_limits() -> Iterator[tuple[int, str]]:
    for folder, v1 in _cgroups("memory"):
        with contextlib.suppress(OSError, ValueError):  # absent, or "max"
            limit = int((folder / ("memory.limit_in_bytes" if v1 else "memory.max")).read_text())
            yield limit, "this container or job is limited to"


def _process_limits() -> Iterator[tuple[int, str]]:
    if sys.platform == "linux":  # elsewhere they are absent, or not enforced
        process = psutil.Process()
        used = process.memory_info()
        for kind, taken, flag in ((psutil.RLIMIT_AS, used.vms, "-v"), (psutil.RLIMIT_DATA, used.data, "-d")):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                yield max(limit - taken, 0), f"ulimit {flag} leaves"
