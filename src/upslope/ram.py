"""Refusing work that cannot fit, before anything is allocated."""

from __future__ import annotations

import contextlib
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


def _size(count: float) -> str:
    return f"{count / 1e9:,.{0 if count >= 1e10 else 2}f} GB"


def _cgroup_limits() -> Iterator[tuple[int, str]]:
    """Those of this process's group and of each above it. In a container only the topmost folder may exist."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controllers, name = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        group, file = Path(name.lstrip("/")), "memory.limit_in_bytes" if controllers else "memory.max"  # v1, or v2
        for level in (group, *group.parents):
            with contextlib.suppress(OSError, ValueError):  # absent, or "max"
                yield int((_CGROUPS / controllers / level / file).read_text()), "this container or job is limited to"


def _process_limits() -> Iterator[tuple[int, str]]:
    if sys.platform == "linux":  # elsewhere they are absent, or not enforced
        process = psutil.Process()
        used = process.memory_info()
        for kind, taken, flag in ((psutil.RLIMIT_AS, used.vms, "-v"), (psutil.RLIMIT_DATA, used.data, "-d")):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                yield max(limit - taken, 0), f"ulimit {flag} leaves"
