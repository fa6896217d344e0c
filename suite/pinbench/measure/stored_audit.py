"""The audit of a result that is read from a file. It trusts the figures, and none of the stored warnings."""

import math
from collections.abc import Iterator

from pinbench.measure.audit import case_warnings, peak_warnings, run_warnings, scatter_warnings
from pinbench.measure.peak import Peak, precision_gain
from pinbench.results.bisection import Bisection
from pinbench.results.run import Case, Run, Runs
from pinbench.results.schema import Document
from pinbench.workloads.catalog import SUITES
from pinbench.workloads.workload import Task, case_label

_BUILT_IN = {workload.name: workload for suite in SUITES.values() for workload in suite}
_NO_INTERVALS = "Imported figures have no replicates, so they have no interval, and get no confident verdict."
_NO_PEAK = "No rate was checked against the hardware's peak, which is not known. Give it with --peak-gflops."


def audit(document: Document, peak_gflops: float | None = None) -> list[str]:
    if isinstance(document, Bisection):
        builds = filter(None, (visit.build for visit in document.visits))
        found = (each for build in builds for each in run_warnings(build, document.hardware, document.settings))
        return list(dict.fromkeys(found))
    if isinstance(document, Run):
        return list(_findings(document, peak_gflops, is_paired=False))
    if isinstance(document, Runs):
        return [f"{run.setup}: {each}" for run in document.runs for each in _findings(run, peak_gflops, False)]
    sides = {"A": document.a, "B": document.b}
    return [f"{name}: {each}" for name, run in sides.items() for each in _findings(run, peak_gflops, document.paired)]


def with_audit(run: Run) -> Run:
    """For an import, whose cases then carry their warnings as measured ones do."""
    cases = [
        case.model_copy(update={"warnings": [*case.warnings, *_of_case(run, case, None, False)]}) for case in run.cases
    ]
    return run.model_copy(update={"cases": cases, "warnings": [*run.warnings, *_of_run(run, None)]})


def _findings(run: Run, peak_gflops: float | None, is_paired: bool) -> Iterator[str]:
    for case in run.cases:
        label = case_label(case.workload, case.params)
        yield from (f"{label}: {each}" for each in _of_case(run, case, peak_gflops, is_paired))
    yield from _of_run(run, peak_gflops)


def _of_run(run: Run, peak_gflops: float | None) -> Iterator[str]:
    yield from run_warnings(run.build, run.hardware, run.settings)
    if not run.complete:
        yield "The run is unfinished: it was interrupted, or its budget ended before every case had run."
    if run.imported and any(case.seconds for case in run.cases):
        yield _NO_INTERVALS
    if math.isinf(_bound(run, peak_gflops)) and any(case.gflops for case in run.cases):
        yield _NO_PEAK


def _of_case(run: Run, case: Case, peak_gflops: float | None, is_paired: bool) -> Iterator[str]:
    if not case.seconds:
        return
    workload, least = _BUILT_IN.get(case.workload), (case.gflops or 0) * 1e9
    definition = run.definitions[case.workload]
    params = {name: value for name, value in case.params.items() if name != "series"}
    if definition.kind in ("graph", "operator", "loader"):
        # Winograd and FFT convolutions do less than the defined arithmetic, and only the layers say how much less.
        is_known = workload and case.fingerprint == Task(workload, params).fingerprint
        least = (workload.fewest_flops(params, case.items or 0) or 0) / case.seconds if workload and is_known else 0
    dtype = "float16" if run.settings.modes.get("tf32") == "on" else params.get("dtype", "float32")
    yield from peak_warnings(least, _bound(run, peak_gflops) * precision_gain(dtype))
    if case.replicates:
        yield from case_warnings(case.replicates)
        yield from () if is_paired else scatter_warnings(case.replicates)


def _bound(run: Run, peak_gflops: float | None) -> float:
    if peak_gflops or run.imported:
        return (peak_gflops or run.peak_gflops or math.inf) * 1e9
    return Peak.of(run.hardware, run.settings).bound
