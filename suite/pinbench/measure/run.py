"""`pinbench run`: build each setup, measure it, and keep the document up to date on disk."""

import contextlib
import time
from collections.abc import Sequence
from pathlib import Path

from pinbench.measure.journal import Keeper
from pinbench.measure.record import RunRecord
from pinbench.measure.rounds import Rounds
from pinbench.measure.side import PlannedSide, Side, check_devices, pin_notes
from pinbench.measure.stations import Stations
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
        self._records: dict[RunRecord, PlannedSide] = {}
        self._has_ended = False
        self._failures: list[Failure] = []
        self._keeper = Keeper(output)

    @property
    def document(self) -> Run | Runs | None:
        """What has been measured so far."""
        runs = [record.document(self._has_ended) for record in self._records if record.has_cases]
        if len(self._plans) > 1 and (runs or self._failures):
            return Runs(kind="runs", schema_version=1, runs=runs, failures=self._failures)
        return runs[0] if runs else None

    @property
    def can_resume(self) -> bool:
        return self._keeper.can_resume

    def run(self) -> Run | Runs:
        check_devices(self._plans, self._builder.runtime)
        with (
            machine_lock(),
            self._keeper.saving_on_failure(lambda: self.document),
            contextlib.closing(Stations()) as stations,
        ):
            self._start({plan: side for plan in self._plans if (side := self._built(plan))})
            rounds = Rounds(list(self._records), stations, time.monotonic() + self._limits.budget_seconds)
            rounds.measure(
                lambda: self._keeper.save(lambda: self.document),
                lambda record, error: self._go_on_without(self._records.pop(record), error),
            )
            for record in (record for record in self._records if record.side.is_profiled):
                record.profile(stations.of(record.side))
            self._has_ended = True
            document = self.document
            assert document
            self._keeper.finish(document)
        progress.clear()
        return document

    def _built(self, plan: PlannedSide) -> Side | None:
        try:
            side = plan.build(self._builder, self._limits.timeout_seconds)
            side.prepare_files()
        except BuildError as error:
            self._go_on_without(plan, error)
            return None
        return side

    def _go_on_without(self, plan: PlannedSide, error: BuildError) -> None:
        """Among several setups, one that does not build costs only its own run."""
        if len(self._plans) == 1:
            raise error
        progress.say(f"error: {error}")
        self._failures.append(Failure(setup=plan.resolved.setup.recorded(), error=scrub(str(error))))

    def _start(self, sides: dict[PlannedSide, Side]) -> None:
        journal = self._keeper.resume(list(sides.values()), "run")
        earlier = list(runs_of(journal)) if isinstance(journal, Run | Runs) else []
        if earlier:
            progress.say(f"Resuming the run that was started at {earlier[0].started:%Y-%m-%d %H:%M} UTC.")
        notes = list(pin_notes(list(sides.values())))
        for plan, side in sides.items():
            is_its_own = earlier and earlier[0].setup == side.built.resolved.setup.recorded()
            record = RunRecord(side, earlier.pop(0) if is_its_own else None)
            record.notes += notes
            self._records[record] = plan
