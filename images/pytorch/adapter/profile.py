"""Operators' counts and times, from torch.profiler. Each has its own time, without that of those which it calls."""

from typing import Any, Dict, Tuple

import torch

from pinbench_worker.work import Work


def operators(work: Work, iterations: int) -> Dict[str, Tuple[float, float]]:
    activity, on_gpu = torch.profiler.ProfilerActivity, torch.cuda.is_initialized()
    table: Dict[str, Tuple[float, float]] = {}
    for _ in range(iterations):
        work.before_sample()
        with torch.profiler.profile(activities=[activity.CPU] + [activity.CUDA] * on_gpu) as profiler:
            work.step()
        # A GPU's kernels are listed too, and their time is already that of their operators.
        for event in (each for each in profiler.key_averages() if each.device_type == torch.autograd.DeviceType.CPU):
            count, seconds = table.get(event.key, (0, 0))
            table[event.key] = count + event.count, seconds + _microseconds(event, on_gpu) / 1e6
    return table


def _microseconds(event: Any, on_gpu: bool) -> float:
    if not on_gpu:
        return float(event.self_cpu_time_total)
    return float(event.self_device_time_total if hasattr(event, "device_time") else event.self_cuda_time_total)
