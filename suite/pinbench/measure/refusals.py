"""The cases that are not even tried."""

import dataclasses
from collections.abc import Sequence

from pinbench.builds.targets import Target
from pinbench.measure.cgroups import free_memory
from pinbench.results.run import Settings
from pinbench.system.units import format_bytes
from pinbench.workloads.built_in import BuiltIn
from pinbench.workloads.workload import Task


def placed(tasks: Sequence[Task], target: Target, settings: Settings) -> list[Task]:
    """Under these settings, or with the reason why not."""
    free, devices = free_memory(), settings.devices
    return [
        dataclasses.replace(
            task, devices=devices, modes=settings.modes, refusal=_refusal(task, target, len(devices), free)
        )
        for task in tasks
    ]


def _refusal(task: Task, target: Target, devices: int, free_bytes: float) -> str | None:
    workload = task.workload
    if not isinstance(workload, BuiltIn):
        return None
    if not (target.adapter / f"{workload.kind}.py").exists():
        return (
            f"The target {target.name} runs no {workload.kind} workloads. `pinbench list` shows each suite's targets."
        )
    if devices > 1 and not workload.is_data_parallel:
        return "Only the training suite runs on several devices. Leave out --device."
    if (needed := workload.memory_bytes(task.params) * devices) > free_bytes:
        return (
            f"It needs about {format_bytes(needed)} of memory, and {format_bytes(free_bytes)} is free. "
            "Choose smaller params with --set."
        )
    return None
