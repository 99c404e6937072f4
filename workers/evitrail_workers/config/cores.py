"""How many cores this process may use."""

import math
import os
from collections.abc import Iterator
from pathlib import Path


def usable_cores() -> int:
    """The cores that the affinity mask allows, capped by a container's CPU limit."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([allowed or 1, *cgroup_limits(Path("/sys/fs/cgroup"), Path("/proc/self/cgroup"))])


def cgroup_limits(root: Path, membership: Path) -> Iterator[int]:
    """The limits, in whole cores, on this process's cgroup and on each one above it."""
    own = next((word[3:] for word in _words(membership) if word.startswith("0::")), "/")
    group = Path(own.lstrip("/"))
    version_2 = [_words(root / folder / "cpu.max") for folder in (group, *group.parents)]
    version_1 = _words(root / "cpu/cpu.cfs_quota_us") + _words(root / "cpu/cpu.cfs_period_us")
    for limit in (*version_2, version_1):
        # An unlimited quota reads "max" or "-1".
        if len(limit) == 2 and limit[0].isdigit():
            yield math.ceil(int(limit[0]) / int(limit[1]))


def _words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []
