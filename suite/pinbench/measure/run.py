"""`pinbench run`: build each setup, measure it, and keep the document up to date on disk."""

import contextlib
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from pinbench.measure.journal import Keeper
from pinbench.measure.record import RunRecord
from pinbench.measure.rounds import measure_rounds
from pinbench.measure.side import PlannedSide, Side, check_devices, pin_notes
from pinbench.measure.time_limits import TimeLimits
from pinbench.results.run import Failure, Run, Runs, runs_of
from pinbench.runtimes.builder import Builder
from pinbench.runtimes.runtime import Runtime
from pinbench.system import progress
from pinbench.system.errors import BuildError
from pinbench.system.machine_lock import machine_lock
from pinbench.system.privacy import scrub


class RunJob:
    """Its constructor refuses bad input, and builds nothing."""

    def __init__(self, plans: Sequence[PlannedSide], runtime: Runtime, output: Path | None, limits: TimeLimits) -> None:
        self._plans = plans
        self._builder = Builder(runtime, [plan.resolved for plan in plans])
        self._limits = limits
        self._runs: dict[int, Run] = {}
        self._unfinished: dict[int, RunRecord] = {}
        self._failures: list[Failure] = []
        self._keeper = Keeper(output)

    @property
    def document(self) -> Run | Runs | None:
        """What has been measured so far."""
        forming = {index: record.document(False) for index, record in self._unfinished.items() if record.has_cases}
        runs = [run for _, run in sorted((self._runs | forming).items())]
        if len(self._plans) > 1 and (runs or self._failures):
            return Runs(kind="runs", schema_version=1, runs=runs, failures=self._failures)
        return runs[0] if runs else None

    @property
    def can_resume(self) -> bool:
        return self._keeper.can_resume

    def run(self) -> Run | Runs:
        check_devices(self._plans, self._builder.runtime)
        sides = {}
        with machine_lock(), self._keeper.saving_on_failure(lambda: self.document):
            for index, plan in enumerate(self._plans):
                with self._going_on_without(index):
                    sides[index] = plan.build(self._builder, self._limits.timeout_seconds)
                    sides[index].prepare_files()
            self._resume(sides)
            notes = list(pin_notes(list(sides.values())))
            end = time.monotonic() + self._limits.budget_seconds
            for done, (index, side) in enumerate(sides.items()):
                now = time.monotonic()
                with self._going_on_without(index):
                    self._measure(index, side, now + (end - now) / (len(sides) - done), notes)
            document = self.document
            assert document
            self._keeper.finish(document)
        progress.clear()
        return document

    @contextlib.contextmanager
    def _going_on_without(self, index: int) -> Iterator[None]:
        """Among several setups, one that does not build costs only its own run."""
        try:
            yield
        except BuildError as error:
            if len(self._plans) == 1:
                raise
            progress.say(f"error: {error}")
            self._failures.append(Failure(setup=self._plans[index].resolved.setup.recorded(), error=scrub(str(error))))

    def _resume(self, sides: dict[int, Side]) -> None:
        journal = self._keeper.resume(list(sides.values()), "run")
        if earlier := isinstance(journal, Run | Runs) and runs_of(journal):
            progress.say(f"Resuming the run that was started at {earlier[0].started:%Y-%m-%d %H:%M} UTC.")
            for index, side in sides.items():
                if earlier and earlier[0].setup == side.built.resolved.setup.recorded():
                    self._runs[index], *earlier = earlier

    def _measure(self, index: int, side: Side, deadline: float, notes: list[str]) -> None:
        if len(self._plans) > 1:
            progress.say(f"Setup {index + 1} of {len(self._plans)}: {side.built.resolved.setup.recorded()}")
        earlier = self._runs.get(index)
        if earlier and earlier.complete and all(case.status == "ok" for case in earlier.cases):
            return
        record = self._unfinished[index] = RunRecord(side, earlier)
        record.notes += notes
        with side.station() as station:
            measure_rounds(record, station, deadline, lambda: self._keeper.save(lambda: self.document))
            record.profile(station)
        self._runs[index] = record.document(complete=True)
        del self._unfinished[index]
