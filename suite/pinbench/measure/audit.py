"""Every warning about a result. Each gives the figure that caused it, and what to do."""

import math
from collections.abc import Iterator, Sequence

from pinbench.measure.machine import Peak, precision_gain
from pinbench.request.values import case_label
from pinbench.results.bisection import Bisection
from pinbench.results.environment import Build, Cpu, Hardware
from pinbench.results.run import Case, Replicate, Run, Runs, Settings
from pinbench.results.store import Document
from pinbench.stats.intervals import FEWEST_VALUES
from pinbench.stats.trends import common_drift
from pinbench.workloads import Task
from pinbench.workloads.catalog import SUITES

# OpenBLAS's kernels that use AVX2 or better.
_MODERN_OPENBLAS_CORES = frozenset({"haswell", "zen", "skylakex", "cooperlake", "sapphirerapids"})
_DEBUG_FLAGS = frozenset({("DEBUG", "1"), ("CMAKE_BUILD_TYPE", "debug")})
_WIDE_SCATTER = 1.2
_NOTABLE_DRIFT = 0.05

_BUILT_IN = {workload.name: workload for suite in SUITES.values() for workload in suite}
_NO_INTERVALS = "An imported figure that is not from several processes gets no verdict, since one process may be lucky."
_NO_PEAK = "No rate was checked against the hardware's peak, which is not known. Give it with --peak-gflops."


def peak_warnings(least_flops_per_second: float, peak: float) -> Iterator[str]:
    if least_flops_per_second > peak:
        yield (
            f"This rate needs {least_flops_per_second / 1e9:,.0f} GFLOP/s, and this hardware cannot pass "
            f"{peak / 1e9:,.0f}. Work was skipped, miscounted or not awaited: do not use this figure."
        )


def case_warnings(replicates: Sequence[Replicate]) -> Iterator[str]:
    if sum(not replicate.settled for replicate in replicates) > len(replicates) / 2:
        yield "Timings were still falling when warm-up ended, so the steady state may be faster. See `warmup`."
    throttled = [state for replicate in replicates for state in replicate.gpus if state.throttling]
    if throttled:
        reasons = " and ".join(sorted({reason for state in throttled for reason in state.throttling or ()}))
        yield f"The GPU was throttled ({reasons}), which varies its clock. `nvidia-smi --lock-gpu-clocks` steadies it."
    drift = common_drift([replicate.samples for replicate in replicates]) - 1
    if abs(drift) > _NOTABLE_DRIFT:
        yield (
            f"Every process became at least {abs(drift):.0%} {'slower' if drift > 0 else 'faster'} while it was "
            "timed, so there is no steady state. Look for throttling, or for state that iterations change."
        )


def scatter_warnings(replicates: Sequence[Replicate]) -> Iterator[str]:
    """For a run on its own. Pairs cancel the scatter."""
    times = [replicate.seconds for replicate in replicates]
    if len(times) < FEWEST_VALUES:
        yield (
            f"No interval: that takes {FEWEST_VALUES} processes, and {len(replicates)} ran. "
            "Let the command finish, or raise --budget."
        )
    elif max(times) / min(times) > _WIDE_SCATTER:
        yield (
            f"The processes differ by {max(times) / min(times) - 1:.0%}. "
            "Stop other work on the machine, or leave it a core with --threads."
        )


def run_warnings(build: Build, hardware: Hardware, settings: Settings) -> list[str]:
    return [
        *_library_warnings(build, hardware.cpu),
        *build_warnings(build),
        *_emulation_warnings(build, hardware.cpu),
        *machine_warnings(hardware),
        *_thread_warnings(hardware, settings),
        *(
            f"Other programs ({gpu.other_processes}) were using the {gpu.model}. Stop them for steady figures."
            for gpu in hardware.gpus
            if settings.is_gpu and gpu.other_processes
        ),
    ]


def is_busy(hardware: Hardware) -> bool:
    return bool(hardware.load and hardware.load.busy_cpus > max(0.5, 0.1 * (hardware.cpu.logical_cpus or 0)))


def machine_warnings(hardware: Hardware) -> Iterator[str]:
    if hardware.load and is_busy(hardware):
        yield f"Other work kept {hardware.load.busy_cpus:.1f} CPUs busy. Stop it for steady figures."
    if hardware.cpu.governor not in (None, "performance"):
        yield (
            f"The CPU governor is {hardware.cpu.governor}, which varies the clock. "
            "`cpupower frequency-set -g performance` steadies it."
        )


def _emulation_warnings(build: Build, cpu: Cpu) -> Iterator[str]:
    if build.recipe and cpu.architecture not in (None, build.recipe.platform):
        yield f"This {build.recipe.platform} build ran in an emulator, so its times say nothing of any real machine."


def _library_warnings(build: Build, cpu: Cpu) -> Iterator[str]:
    for library in build.libraries:
        old_kernels = [kernel for kernel in library.kernels if kernel.lower() not in _MODERN_OPENBLAS_CORES]
        used = library.name == "openblas" and build.is_used(library)
        is_x86 = not build.recipe or build.recipe.platform == "x86_64"
        if used and old_kernels and is_x86 and {"avx2", "fma"} <= set(cpu.features):
            yield (
                f"OpenBLAS chose its {old_kernels[0]} kernels, although this CPU has AVX2: matrix products may run "
                "at half speed. Put OPENBLAS_CORETYPE=Haswell before the target in the setup, or in the shell."
            )
        if build.pinned and library.system and library.role in ("blas", "dnn", "gpu", "openmp"):
            yield (
                f"{library.file} came from the system and is not pinned, so another machine may differ. "
                "Check LD_PRELOAD and LD_LIBRARY_PATH in the setup."
            )


def build_warnings(build: Build) -> Iterator[str]:
    for name, value in build.flags.items():
        if (name, value.lower()) in _DEBUG_FLAGS or {"-O0", "-Og"} & set(value.split()):
            yield f"This is a debug build, which is many times slower. Build without {name}={value}."
    for patch in build.recipe.compilation.patches if build.recipe and build.recipe.compilation else ():
        if not patch.applied:
            yield f"The patch {patch.name} does not apply to this source, which was compiled without it."


def _thread_warnings(hardware: Hardware, settings: Settings) -> Iterator[str]:
    if not (settings.threads and settings.cpus):
        return
    asked = settings.variables.get("OMP_NUM_THREADS", "")
    if asked.isdecimal() and int(asked) > settings.threads:
        yield f"OpenMP allowed {settings.threads} of the {asked} threads asked for. Unset OMP_THREAD_LIMIT to get all."
    quota = hardware.limits and hardware.limits.cpus
    available = min(len(settings.cpus), quota or len(settings.cpus))
    if (threads := settings.threads * (1 if settings.is_gpu else len(settings.devices))) > available:
        yield f"{threads} threads share {available:g} CPUs, and wait for each other. Lower --threads."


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
    if run.imported and any(case.seconds and not case.process_seconds for case in run.cases):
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
