"""Observing the machine."""

import os
import platform
import re
from collections.abc import Sequence
from pathlib import Path

import psutil

from pinbench.measure.cgroups import read_limits
from pinbench.measure.gpus import describe_gpus
from pinbench.measure.sysfs import CPU_FOLDER, cpu_list, one_per_core, online_cpus, read, socket_of
from pinbench.results.hardware import Cache, Cpu, Hardware, Load, NumaNode

_KERNEL_FEATURES = re.compile(r"sse4_2|avx.*|fma|f16c|amx_.*|asimd.*|sve.*|bf16")
_LOAD_SAMPLE_SECONDS = 0.2


def observe_hardware(gpus: Sequence[str] = ()) -> Hardware:
    cpuinfo = _first_cpu()
    nodes = Path("/sys/devices/system/node").glob("node[0-9]*")
    numa = [NumaNode(node=int(node.name[4:]), cpus=cpu_list(read(node / "cpulist"))) for node in nodes]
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
    lines = (read(Path("/proc/cpuinfo")) or "").split("\n\n")[0].splitlines()
    return {name.strip(): value.strip() for name, _, value in (line.partition(":") for line in lines)}


def _cpu(cpuinfo: dict[str, str]) -> Cpu:
    cpus = online_cpus()
    signature = [cpuinfo.get(name) for name in ("vendor_id", "cpu family", "model", "stepping")]
    max_khz = read(CPU_FOLDER / "cpu0/cpufreq/cpuinfo_max_freq")
    governors = {read(CPU_FOLDER / f"cpu{cpu}/cpufreq/scaling_governor") for cpu in cpus}
    boost, no_turbo = read(CPU_FOLDER / "cpufreq/boost"), read(CPU_FOLDER / "intel_pstate/no_turbo")
    flags = (cpuinfo.get("flags") or cpuinfo.get("Features") or "").split()
    return Cpu(
        model=cpuinfo.get("model name"),
        signature="{} family {} model {} stepping {}".format(*signature) if all(signature) else None,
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
        level, kind, size = (read(folder / name) for name in ("level", "type", "size"))
        if level and kind and size:
            shared_by = len(cpu_list(read(folder / "shared_cpu_list"))) or None
            size_bytes = int(size.removesuffix("K")) * 1024
            caches.append(Cache(level=int(level), kind=kind.lower(), size_bytes=size_bytes, shared_by=shared_by))
    return caches


def _virtualization(cpuinfo: dict[str, str]) -> str | None:
    if "flags" not in cpuinfo:
        return None
    if "hypervisor" not in cpuinfo["flags"].split():
        return "none"
    clocks = read(Path("/sys/devices/system/clocksource/clocksource0/available_clocksource")) or ""
    known = next((name for name in ("kvm", "xen", "hyperv") if name in clocks), None)
    return known or read(Path("/sys/class/dmi/id/sys_vendor")) or "unknown"
