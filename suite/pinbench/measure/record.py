"""A run as it forms: from replicates to each case's figures."""

import datetime
import importlib.metadata
import statistics
from collections.abc import Callable, Iterable, Sequence

from pinbench.measure.audit import case_warnings, peak_warnings, run_warnings, scatter_warnings
from pinbench.measure.machine import Peak, observe_hardware, precision_gain
from pinbench.measure.provenance import Observation, merge_builds
from pinbench.measure.side import Side
from pinbench.measure.workers import CaseError
from pinbench.results.environment import Build, Hardware
from pinbench.results.run import Case, Operator, Replicate, Run, Settings
from pinbench.stats.intervals import mean_interval
from pinbench.system.errors import import_advice
from pinbench.system.privacy import scrub
from pinbench.workloads import Task

_KEPT_LOG_CHARACTERS = 8000
_OFTEN_ALIKE = ("output", "returned", "warnings", "gpus")


def _busy_cpus(hardware: Hardware) -> float:
    return hardware.load.busy_cpus if hardware.load else 0


def _missed_note(missed: list[Task], count: int) -> str:
    return (
        f"The budget ended before {len(missed)} of {count} cases had run, from {missed[0].label} on. "
        "Raise --budget, or choose fewer with -w and --set."
    )


class RunRecord:
    def __init__(self, side: Side, earlier: Run | None = None, paired_on: Hardware | None = None) -> None:
        """`earlier` is an interrupted run of the same side, which this one continues.

        `paired_on` is the machine that the two sides of a comparison share.
        """
        self._paired = paired_on is not None
        self.side = side
        self._started = earlier.started if earlier else datetime.datetime.now(datetime.UTC).replace(microsecond=0)
        self._hardware = paired_on or observe_hardware(side.gpus)
        self.peak = Peak.of(self._hardware, side.settings)
        self._observed: tuple[Build, Settings] | None = (earlier.build, earlier.settings) if earlier else None
        self._probed: set[str] = set()
        self._cold_compiles: dict[str, float] = {}
        # A failure may have been the interruption itself, so it gets another try.
        self._cases = {
            (case.workload, case.fingerprint): case
            for case in (earlier.cases if earlier else ())
            if case.status == "ok"
        }
        self.notes: list[str] = []
        if earlier:
            # The figures come from both sittings, so the busier one is the one to warn about.
            self._hardware = max(earlier.hardware, self._hardware, key=_busy_cpus)
            self.notes.append("This run was interrupted and resumed, so its processes did not all run in one sitting.")

    @property
    def has_cases(self) -> bool:
        return bool(self._cases)

    def case(self, task: Task) -> Case | None:
        return self._cases.get((task.workload.name, task.fingerprint))

    def replicates(self, task: Task) -> list[Replicate]:
        case = self.case(task)
        return case.replicates if case else []

    def probe(self, task: Task, observe: Callable[[Side, Task], Observation]) -> None:
        """Observe the build at work, once for each family of workloads."""
        if task.workload.family not in self._probed and not (task.refusal and self._observed):
            build, settings, ran, compile_seconds = observe(self.side, task)
            if compile_seconds:
                self._cold_compiles[task.label] = compile_seconds
            self._observed = merge_builds(self._observed[0], build) if self._observed else build, settings
            if ran:
                self._probed.add(task.workload.family)

    def add(self, task: Task, replicate: Replicate) -> None:
        for earlier in self.replicates(task)[-1:]:
            # A suite has tens of thousands, and most say the same of their output.
            alike = (name for name in _OFTEN_ALIKE if getattr(earlier, name) == getattr(replicate, name))
            fields = dict(replicate) | {name: getattr(earlier, name) for name in alike}
            replicate = Replicate.model_construct(earlier.model_fields_set, **fields)
        case = measured_case(task, [*self.replicates(task), replicate], self.peak, self._paired)
        # The probe ran first, and filled the framework's caches.
        longest = max(case.compile_seconds or 0, self._cold_compiles.get(task.label, 0)) or None
        self._cases[task.workload.name, task.fingerprint] = case.model_copy(update={"compile_seconds": longest})

    def keep_last(self, task: Task, count: int) -> None:
        """Of its replicates, where the earlier ones were too short to show the work as it is."""
        if (case := self.case(task)) and case.status == "ok" and len(case.replicates) > count:
            kept = measured_case(task, case.replicates[-count:], self.peak, self._paired)
            self._cases[task.workload.name, task.fingerprint] = kept.model_copy(
                update={"compile_seconds": case.compile_seconds}
            )

    def profile(self, take: Callable[[Side, Task], list[Operator]]) -> None:
        """Once the timing is over. A profile that fails costs the case a warning, and not its figure."""
        for task in self.side.tasks if self.side.is_profiled else ():
            if (case := self.case(task)) and case.seconds and case.profile is None:
                try:
                    update: dict[str, object] = {"profile": take(self.side, task)}
                except CaseError as error:
                    update = {"warnings": [*case.warnings, scrub(f"No profile: {error}".rstrip(".") + ".")]}
                self._cases[task.workload.name, task.fingerprint] = case.model_copy(update=update)

    def fail(self, task: Task, error: CaseError) -> None:
        self._cases[task.workload.name, task.fingerprint] = case_without_figure(task, error, self.replicates(task))

    def document(self, has_ended: bool) -> Run:
        assert self._observed, "a run is probed before anything is recorded"
        build, settings = self._observed
        missed = [task for task in self.side.tasks if not self.case(task)] if has_ended and not self._paired else []
        notes = [*self.notes, *([_missed_note(missed, len(self.side.tasks))] if missed else [])]
        return Run(
            kind="run",
            schema_version=1,
            pinbench_version=importlib.metadata.version("pinbench"),
            started=self._started,
            complete=has_ended and not missed,
            setup=self.side.built.resolved.setup.recorded(),
            build=build,
            runtime=self.side.built.environment.info,
            hardware=self._hardware,
            settings=settings,
            peak_gflops=self.peak.stated and self.peak.stated / 1e9,
            definitions={workload.name: workload.definition for workload in self.side.workloads},
            sources={key: files for workload in self.side.workloads for key, files in workload.sources.items()},
            cases=[case for case in map(self.case, self.side.tasks) if case],
            warnings=[*run_warnings(build, self._hardware, settings), *map(scrub, notes)],
        )


def measured_case(task: Task, replicates: Sequence[Replicate], peak: Peak, paired: bool = False) -> Case:
    times = [replicate.seconds for replicate in replicates]
    seconds = statistics.fmean(times)
    counts = [replicate.items for replicate in replicates if replicate.items is not None]
    items = min(counts, default=None)
    memory = [replicate.peak_memory_bytes for replicate in replicates if replicate.peak_memory_bytes]
    least_flops_per_second = (task.workload.fewest_flops(task.params, items or 0) or 0) / seconds
    flops = task.workload.flops(task.params, items or 0)
    is_float32 = task.precision == "float32"
    figures = [replicate.figure for replicate in replicates if replicate.figure is not None]
    return Case(
        workload=task.workload.name,
        params=task.params,
        fingerprint=task.fingerprint,
        status="ok",
        seconds=None if figures else seconds,
        interval=None if figures else mean_interval(times),
        figure=statistics.fmean(figures) if figures else None,
        unit=task.workload.unit,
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
            *task.workload.notes,
            *dict.fromkeys(warning for replicate in replicates for warning in replicate.warnings),
            *peak_warnings(least_flops_per_second, peak.bound * precision_gain(task.precision)),
            *case_warnings(replicates),
            *(() if paired or figures else scatter_warnings(replicates)),
        ],
        error=None,
        log=None,
    )


def case_without_figure(task: Task, error: CaseError, replicates: Sequence[Replicate] = ()) -> Case:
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
    if task.workload.is_command and error.log.strip():
        cause += f" Its last line: {error.log.strip().splitlines()[-1][:300]}"
    if advice := import_advice(cause, task.workload.modules_under_test):
        return f"{cause}. {advice}"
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
