"""Observing the machine: its CPUs, its limits, and the most arithmetic that it can do."""

import math
import os
import platform
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import psutil

from pinbench.measure.arm import FLOPS_PER_CYCLE, arm_model, arm_signature
from pinbench.measure.gpus import describe_gpus
from pinbench.results.environment import Cache, Cpu, Hardware, Limits, Load, NumaNode
from pinbench.results.run import Settings
from pinbench.system.files import read_sysfs

CPU_FOLDER = Path("/sys/devices/system/cpu")

# cgroup v1 writes "no limit" as a number near 2⁶³.
_UNLIMITED_BYTES = 1 << 60

_KERNEL_FEATURES = re.compile(r"sse4_2|avx.*|fma|f16c|amx_.*|asimd.*|sve.*|sme.*|bf16|i8mm")
_LOAD_SAMPLE_SECONDS = 0.1

# Virtual machines hide the boost clock. No CPU sustains more than this.
_FASTEST_CLOCK_MHZ = 6000
# AMX and tensor cores do up to so many times more in 16 bits than the vector units do in 32.
_MATRIX_UNITS_GAIN = 32


def cpu_list(text: str | None) -> list[int]:
    """The CPUs of a list such as 0-3,8."""
    spans = (part.split("-") for part in (text or "").split(",") if part)
    return [cpu for span in spans for cpu in range(int(span[0]), int(span[-1]) + 1)]


def online_cpus() -> list[int]:
    return cpu_list(read_sysfs(CPU_FOLDER / "online")) or sorted(os.sched_getaffinity(0))


def one_per_core(cpus: list[int]) -> list[int]:
    """The first of each core's hardware threads, socket by socket."""
    cores: dict[tuple[int, str], int] = {}
    for cpu in cpus:
        cores.setdefault(
            (socket_of(cpu), read_sysfs(CPU_FOLDER / f"cpu{cpu}/topology/thread_siblings_list") or str(cpu)), cpu
        )
    return sorted(cores.values(), key=lambda cpu: (socket_of(cpu), cpu))


def socket_of(cpu: int) -> int:
    return int(read_sysfs(CPU_FOLDER / f"cpu{cpu}/topology/physical_package_id") or 0)


def are_alike(one: int, other: int) -> bool:
    """Of one socket, and not a fast and an efficient core."""
    a, b = (int(read_sysfs(CPU_FOLDER / f"cpu{cpu}/cpufreq/cpuinfo_max_freq") or 1) for cpu in (one, other))
    return socket_of(one) == socket_of(other) and max(a, b) < 1.1 * min(a, b)


def read_limits(membership: str | None = None, root: Path = Path("/sys/fs/cgroup")) -> Limits:
    """The tightest limits of a process's groups and their ancestors. `membership` is /proc/PID/cgroup."""
    cpus: list[float] = []
    memory: list[int] = []
    for line in (membership or read_sysfs(Path("/proc/self/cgroup")) or "").splitlines():
        _, controllers, group = line.split(":", 2)
        inside = Path(group.lstrip("/"))
        for folder in (root / controllers / level for level in (inside, *inside.parents)):
            v1_quota = f"{read_sysfs(folder / 'cpu.cfs_quota_us')} {read_sysfs(folder / 'cpu.cfs_period_us')}"
            quota, period = (read_sysfs(folder / "cpu.max") or v1_quota).split()
            if quota.isdigit():
                cpus.append(int(quota) / int(period))
            limit = read_sysfs(folder / "memory.max") or read_sysfs(folder / "memory.limit_in_bytes") or ""
            if limit.isdigit() and int(limit) < _UNLIMITED_BYTES:
                memory.append(int(limit))
    return Limits(cpus=min(cpus, default=None), memory_bytes=min(memory, default=None))


def free_memory(used_bytes: int = 0) -> float:
    """For a new process, beside one that has already used so much."""
    return float(min(psutil.virtual_memory().available, (read_limits().memory_bytes or math.inf) - used_bytes))


def observe_hardware(gpus: Sequence[str] = ()) -> Hardware:
    cpuinfo = _first_cpu()
    nodes = Path("/sys/devices/system/node").glob("node[0-9]*")
    numa = [NumaNode(node=int(node.name[4:]), cpus=cpu_list(read_sysfs(node / "cpulist"))) for node in nodes]
    return Hardware(
        cpu=_cpu(cpuinfo),
        numa=sorted(numa, key=lambda node: node.node),
        memory_bytes=psutil.virtual_memory().total,
        gpus=describe_gpus(gpus),
        virtualization=_virtualization(cpuinfo),
        kernel=platform.release(),
        limits=read_limits(),
        load=Load(
            average=round(os.getloadavg()[0], 2),
            busy_cpus=round(sum(psutil.cpu_percent(_LOAD_SAMPLE_SECONDS, percpu=True)) / 100, 2),
        ),
    )


def _first_cpu() -> dict[str, str]:
    lines = (read_sysfs(Path("/proc/cpuinfo")) or "").split("\n\n")[0].splitlines()
    return {name.strip(): value.strip() for name, _, value in (line.partition(":") for line in lines)}


def _cpu(cpuinfo: dict[str, str]) -> Cpu:
    cpus = online_cpus()
    signature = [cpuinfo.get(name) for name in ("vendor_id", "cpu family", "model", "stepping")]
    max_khz = read_sysfs(CPU_FOLDER / "cpu0/cpufreq/cpuinfo_max_freq")
    governors = {read_sysfs(CPU_FOLDER / f"cpu{cpu}/cpufreq/scaling_governor") for cpu in cpus}
    boost, no_turbo = read_sysfs(CPU_FOLDER / "cpufreq/boost"), read_sysfs(CPU_FOLDER / "intel_pstate/no_turbo")
    flags = (cpuinfo.get("flags") or cpuinfo.get("Features") or "").split()
    return Cpu(
        model=arm_model(cpuinfo) or cpuinfo.get("model name"),
        signature="{} family {} model {} stepping {}".format(*signature) if all(signature) else arm_signature(cpuinfo),
        architecture=platform.machine(),
        sockets=len({socket_of(cpu) for cpu in cpus}),
        cores=len(one_per_core(cpus)),
        logical_cpus=len(cpus),
        max_mhz=int(max_khz) / 1000 if max_khz else None,
        features=sorted(filter(_KERNEL_FEATURES.fullmatch, flags)),
        caches=_caches(),
        governor=",".join(sorted(filter(None, governors))) or None,
        boost=boost == "1" if boost else no_turbo == "0" if no_turbo else None,
    )


def _caches() -> list[Cache]:
    caches = []
    for folder in sorted(CPU_FOLDER.glob("cpu0/cache/index*")):
        level, kind, size = (read_sysfs(folder / name) for name in ("level", "type", "size"))
        if level and kind and size:
            shared_by = len(cpu_list(read_sysfs(folder / "shared_cpu_list"))) or None
            size_bytes = int(size.removesuffix("K")) * 1024
            caches.append(Cache(level=int(level), kind=kind.lower(), size_bytes=size_bytes, shared_by=shared_by))
    return caches


def _virtualization(cpuinfo: dict[str, str]) -> str | None:
    if "flags" not in cpuinfo:
        return None
    if "hypervisor" not in cpuinfo["flags"].split():
        return "none"
    clocks = read_sysfs(Path("/sys/devices/system/clocksource/clocksource0/available_clocksource")) or ""
    known = next((name for name in ("kvm", "xen", "hyperv") if name in clocks), None)
    return known or read_sysfs(Path("/sys/class/dmi/id/sys_vendor")) or "unknown"


def precision_gain(dtype: object) -> int:
    return 1 if dtype == "float32" else _MATRIX_UNITS_GAIN


@dataclass(frozen=True)
class Peak:
    stated: float | None
    """FLOP/s of the cores in use at the clock that the system states, which a hidden boost can pass."""
    bound: float
    """What no honest rate passes."""

    @classmethod
    def of(cls, hardware: Hardware, settings: Settings) -> Self:
        if settings.is_gpu:
            peaks = [2e6 * (gpu.cores or 0) * (gpu.max_mhz or 0) for gpu in hardware.gpus]
            return cls(sum(peaks), sum(peaks)) if peaks and all(peaks) else cls(None, math.inf)
        cpu = hardware.cpu
        if cpu.architecture == "x86_64":
            is_known, per_mhz = "fma" in cpu.features, 1e6 * (64 if "avx512f" in cpu.features else 32)
        else:
            at_most = 64 * (_MATRIX_UNITS_GAIN if "sme" in cpu.features else 1)
            is_known, per_mhz = cpu.model in FLOPS_PER_CYCLE, 1e6 * FLOPS_PER_CYCLE.get(cpu.model or "", at_most)
        mhz = cpu.max_mhz or getattr(psutil.cpu_freq(), "current", None)
        cores = min((settings.threads or 0) * len(settings.devices), len(one_per_core(settings.cpus)))
        return cls(
            cores * mhz * per_mhz if mhz and is_known else None,
            len(settings.cpus) * (cpu.max_mhz or _FASTEST_CLOCK_MHZ) * per_mhz,
        )
