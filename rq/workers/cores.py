"""How many cores this process may use. In a container, a CPU quota is often far below the machine's cores."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path


@cache
def core_count(root: str = "/") -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([cores, *(math.ceil(quota) for group in _control_groups(Path(root)) for quota in _quotas(group))])


def _control_groups(root: Path) -> Iterator[Path]:
    """Yield the folders of this process's control group, and of those that contain it."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                own = Path(path.lstrip("/"))
                yield from (root / "sys/fs/cgroup" / controllers / group for group in (own, *own.parents))


def _quotas(group: Path) -> Iterator[float]:
    for files in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):  # Of cgroup v2 and v1
        with suppress(OSError):
            quota, period = " ".join((group / name).read_text() for name in files).split()
            if quota.isdecimal():  # Without one it is "max" or -1
                yield int(quota) / int(period)
