"""How much arithmetic a setup can do in float32: two vector multiply-adds a cycle on a CPU, and one on a GPU's core."""

import math
from dataclasses import dataclass
from typing import Self

import psutil

from pinbench.measure.sysfs import one_per_core
from pinbench.results.hardware import Hardware
from pinbench.results.run import Settings

# Virtual machines hide the boost clock. No CPU sustains more than this.
_FASTEST_CLOCK_MHZ = 6000
# AMX and tensor cores do up to so many times more in 16 bits than the vector units do in 32.
_MATRIX_UNITS_GAIN = 32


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
        is_known = cpu.architecture == "x86_64" and "fma" in cpu.features
        per_mhz = 4e6 * (16 if "avx512f" in cpu.features or cpu.architecture != "x86_64" else 8)
        mhz = cpu.max_mhz or getattr(psutil.cpu_freq(), "current", None)
        cores = min((settings.threads or 0) * len(settings.devices), len(one_per_core(settings.cpus)))
        return cls(
            cores * mhz * per_mhz if mhz and is_known else None,
            len(settings.cpus) * (cpu.max_mhz or _FASTEST_CLOCK_MHZ) * per_mhz,
        )
