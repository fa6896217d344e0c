"""A run as it forms."""

import datetime
import importlib.metadata

from pinbench.measure.audit import run_warnings
from pinbench.measure.hardware import observe_hardware
from pinbench.measure.peak import Peak
from pinbench.measure.profile import with_profile
from pinbench.measure.provenance import merge_builds, observe_build
from pinbench.measure.side import Side
from pinbench.measure.station import Station
from pinbench.measure.summary import failed_case, measured_case
from pinbench.measure.worker import CaseError
from pinbench.results.build import Build
from pinbench.results.hardware import Hardware
from pinbench.results.run import Case, Replicate, Run, Settings
from pinbench.system.privacy import scrub
from pinbench.workloads.workload import Task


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
        self.notes = list(side.notes)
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

    def probe(self, station: Station, task: Task) -> None:
        """Observe the build at work, once for each family of workloads."""
        if task.workload.family not in self._probed and not (task.refusal and self._observed):
            build, settings, ran, compile_seconds = observe_build(station, self.side.built, task)
            if compile_seconds:
                self._cold_compiles[task.label] = compile_seconds
            self._observed = merge_builds(self._observed[0], build) if self._observed else build, settings
            if ran:
                self._probed.add(task.workload.family)

    def add(self, task: Task, replicate: Replicate) -> None:
        case = measured_case(task, [*self.replicates(task), replicate], self.peak, self._paired)
        # The probe ran first, and filled the framework's caches.
        longest = max(case.compile_seconds or 0, self._cold_compiles.get(task.label, 0)) or None
        self._cases[task.workload.name, task.fingerprint] = case.model_copy(update={"compile_seconds": longest})

    def keep_last(self, task: Task, count: int) -> None:
        """Of its replicates, where the earlier ones were too short to show the work as it is."""
        if (case := self.case(task)) and case.status == "ok":
            kept = measured_case(task, case.replicates[-count:], self.peak, self._paired)
            self._cases[task.workload.name, task.fingerprint] = kept.model_copy(
                update={"compile_seconds": case.compile_seconds}
            )

    def profile(self, station: Station) -> None:
        """Once the timing is over."""
        for task in self.side.tasks if self.side.is_profiled else ():
            if case := self.case(task):
                self._cases[task.workload.name, task.fingerprint] = with_profile(case, station, task)

    def fail(self, task: Task, error: CaseError) -> None:
        self._cases[task.workload.name, task.fingerprint] = failed_case(task, error, self.replicates(task))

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
