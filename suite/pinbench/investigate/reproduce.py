"""`pinbench reproduce`: rebuild a run from its own pins, measure it again, and compare."""

import contextlib
import time
from pathlib import Path

from pinbench.investigate.differences import Facts, differing
from pinbench.investigate.revival import Revival
from pinbench.investigate.saved import compare_saved
from pinbench.investigate.thresholds import Thresholds
from pinbench.investigate.unpaired import Rules, hardware_of
from pinbench.measure.journal import Keeper
from pinbench.measure.record import RunRecord
from pinbench.measure.rounds import Rounds
from pinbench.measure.stations import Stations
from pinbench.measure.time_limits import TimeLimits
from pinbench.results.build import Build
from pinbench.results.comparison import Comparison, Reproduction
from pinbench.results.run import Run
from pinbench.runtimes.runtime import Runtime
from pinbench.system import progress
from pinbench.system.machine_lock import machine_lock

# Two runs of one build on one machine differ by up to this much.
DEFAULT_THRESHOLD = "10%"
# That threshold is the allowance for drift, and other hardware is to be expected.
_RULES = Rules(drift=0, if_confounded="undecided")


class ReproduceJob:
    def __init__(
        self, revival: Revival, runtime: Runtime, output: Path | None, limits: TimeLimits, thresholds: Thresholds
    ) -> None:
        thresholds.check(revival.run.definitions)
        self._revival, self._runtime, self._limits, self._thresholds = revival, runtime, limits, thresholds
        self._keeper = Keeper(output)
        self._record: RunRecord | None = None

    @property
    def document(self) -> Comparison | None:
        return self._document(self._record, False) if self._record and self._record.has_cases else None

    @property
    def can_resume(self) -> bool:
        return self._keeper.can_resume

    def run(self) -> Comparison:
        revival = self._revival
        revival.check_devices(self._runtime)
        with machine_lock(), self._keeper.saving_on_failure(lambda: self.document):
            side = revival.side(revival.build(self._runtime), self._limits.timeout_seconds)
            side.prepare_files()
            earlier = self._keeper.resume([side], "reproduce")
            record = self._record = RunRecord(side, earlier.b if isinstance(earlier, Comparison) else None)
            record.notes += revival.notes
            deadline = time.monotonic() + self._limits.budget_seconds
            with contextlib.closing(Stations()) as stations:
                Rounds([record], stations, deadline).measure(lambda: self._keeper.save(lambda: self.document))
            document = self._document(record, True)
            self._keeper.finish(document)
        progress.clear()
        return document

    def _document(self, record: RunRecord, has_ended: bool) -> Comparison:
        a = self._revival.run
        b = record.document(has_ended).model_copy(update={"setup": a.setup})
        comparison = compare_saved(a, b, self._thresholds, rules=_RULES)
        verdicts = {case.verdict for case in comparison.cases if case.a_seconds or case.verdict == "incomparable"}
        is_whole = verdicts == {"same"} and len(comparison.cases) == len(a.cases)
        was_ok = {(case.workload, case.fingerprint) for case in a.cases if case.status == "ok"}
        is_lost = any(case.status != "ok" and (case.workload, case.fingerprint) in was_ok for case in b.cases)
        differs = is_lost or verdicts & {"slower", "faster", "incomparable"}
        reproduction = Reproduction(
            software=differing(_software(a.build), _software(b.build)),
            system_libraries=differing(_libraries(a.build, True), _libraries(b.build, True)),
            same_hardware=_hardware(a) == _hardware(b),
            figures="differ" if differs else "agree" if is_whole else "undecided",
        )
        return comparison.model_copy(
            update={"complete": b.complete, "reproduction": reproduction, "warnings": comparison.warnings[1:]}
        )


def _software(build: Build) -> Facts:
    compilation = build.recipe.compilation if build.recipe else None
    return {
        **build.model_dump(include={"version", "commit", "python"}),
        **_libraries(build, is_system=False),
        **{f"packages.{name}": version for name, version in build.packages.items()},
        **{f"flags.{name}": value for name, value in build.flags.items()},
        **{f"submodules.{path}": commit for path, commit in (compilation.submodules if compilation else {}).items()},
    }


def _libraries(build: Build, is_system: bool) -> Facts:
    return {
        f"libraries.{'/'.join(filter(None, (library.package, library.file or library.name)))}": library.sha256
        or library.version
        for library in build.libraries
        if library.system == is_system
    }


def _hardware(run: Run) -> object:
    gpus = run.hardware.gpus if run.settings.is_gpu else []
    return hardware_of(run), len(run.settings.cpus), [gpu.model for gpu in gpus]
