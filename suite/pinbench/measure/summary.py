"""From replicates to a case's figures."""

import statistics
from collections.abc import Iterable, Sequence

from pinbench.measure.audit import case_warnings, peak_warnings, scatter_warnings
from pinbench.measure.peak import Peak, precision_gain
from pinbench.measure.worker import CaseError
from pinbench.results.run import Case, Replicate
from pinbench.stats.student import mean_interval
from pinbench.system.privacy import scrub
from pinbench.workloads.workload import Task

_KEPT_LOG_CHARACTERS = 8000


def measured_case(task: Task, replicates: Sequence[Replicate], peak: Peak, paired: bool = False) -> Case:
    times = [replicate.seconds for replicate in replicates]
    seconds = statistics.fmean(times)
    counts = [replicate.items for replicate in replicates if replicate.items is not None]
    items = min(counts, default=None)
    memory = [replicate.peak_memory_bytes for replicate in replicates if replicate.peak_memory_bytes]
    least_flops_per_second = (task.workload.fewest_flops(task.params, items or 0) or 0) / seconds
    flops = task.workload.flops(task.params, items or 0)
    is_float32 = task.precision == "float32"
    return Case(
        workload=task.workload.name,
        params=task.params,
        fingerprint=task.fingerprint,
        status="ok",
        seconds=seconds,
        interval=mean_interval(times),
        items=items,
        throughput=items / seconds if items else None,
        gflops=flops / seconds / 1e9 if flops else None,
        peak_share=flops / seconds / peak.stated if flops and peak.stated and is_float32 else None,
        waiting_share=_median(replicate.waiting_share for replicate in replicates),
        scaling_efficiency=_median(_efficiency(replicate, len(task.devices)) for replicate in replicates),
        compile_seconds=max(filter(None, (replicate.compile_seconds for replicate in replicates)), default=None),
        peak_memory_bytes=statistics.median_high(memory) if memory else None,
        replicates=list(replicates),
        warnings=[
            *dict.fromkeys(warning for replicate in replicates for warning in replicate.warnings),
            *peak_warnings(least_flops_per_second, peak.bound * precision_gain(task.precision)),
            *case_warnings(replicates),
            *(() if paired else scatter_warnings(replicates)),
        ],
        error=None,
        log=None,
    )


def failed_case(task: Task, error: CaseError, replicates: Sequence[Replicate] = ()) -> Case:
    """Earlier replicates are kept, but give no figure: a case that sometimes fails has none to trust."""
    return Case(
        workload=task.workload.name,
        params=task.params,
        fingerprint=task.fingerprint,
        status=error.status,
        seconds=None,
        interval=None,
        items=None,
        throughput=None,
        peak_memory_bytes=None,
        replicates=list(replicates),
        warnings=[],
        error=scrub(with_advice(task, error)),
        log=scrub(error.log)[-_KEPT_LOG_CHARACTERS:] or None,
    )


def with_advice(task: Task, error: CaseError) -> str:
    cause = str(error)
    if task.workload.is_whole_process and error.log.strip():
        cause += f" Its last line: {error.log.strip().splitlines()[-1][:300]}"
    if "No module named" in cause:
        return f"{cause}. Add a package with --with."
    if "no kernel image is available" in cause:
        return f"{cause}. This build holds no code for the card: use a newer release, or --from source."
    if "FileNotFoundError" in cause:
        return f"{cause}. Give files with --data, and read them from $PINBENCH_DATA."
    return cause


def _efficiency(replicate: Replicate, devices: int) -> float | None:
    alone = replicate.one_device_throughput
    return replicate.items / replicate.seconds / devices / alone if alone and replicate.items else None


def _median(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.median(known) if known else None
