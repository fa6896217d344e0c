"""The CPU and memory limits on this process, under cgroup v1 or v2."""

import math
from pathlib import Path

import psutil

from pinbench.measure.sysfs import read
from pinbench.results.hardware import Limits

# cgroup v1 writes "no limit" as a number near 2⁶³.
_UNLIMITED_BYTES = 1 << 60


def read_limits(membership: str | None = None, root: Path = Path("/sys/fs/cgroup")) -> Limits:
    """The tightest limits of a process's groups and their ancestors. `membership` is /proc/PID/cgroup."""
    cpus: list[float] = []
    memory: list[int] = []
    for line in (membership or read(Path("/proc/self/cgroup")) or "").splitlines():
        _, controllers, group = line.split(":", 2)
        inside = Path(group.lstrip("/"))
        for folder in (root / controllers / level for level in (inside, *inside.parents)):
            v1_quota = f"{read(folder / 'cpu.cfs_quota_us')} {read(folder / 'cpu.cfs_period_us')}"
            quota, period = (read(folder / "cpu.max") or v1_quota).split()
            if quota.isdigit():
                cpus.append(int(quota) / int(period))
            limit = read(folder / "memory.max") or read(folder / "memory.limit_in_bytes") or ""
            if limit.isdigit() and int(limit) < _UNLIMITED_BYTES:
                memory.append(int(limit))
    return Limits(cpus=min(cpus, default=None), memory_bytes=min(memory, default=None))


def free_memory(used_bytes: int = 0) -> float:
    """For a new process, beside one that has already used so much."""
    return float(min(psutil.virtual_memory().available, (read_limits().memory_bytes or math.inf) - used_bytes))
