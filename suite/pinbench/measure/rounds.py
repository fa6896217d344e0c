"""Measuring the cases of one or more setups in rounds, so that a machine which drifts hits them all alike."""

import itertools
import math
import random
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from pinbench.measure.forecast import Forecast
from pinbench.measure.record import RunRecord
from pinbench.measure.replicate import measure_replicate
from pinbench.measure.stations import Stations
from pinbench.measure.worker import CaseError
from pinbench.stats.student import FEWEST_VALUES
from pinbench.system import progress
from pinbench.system.errors import BuildError
from pinbench.system.units import format_seconds, format_wait
from pinbench.workloads.workload import Task

REPLICATES = FEWEST_VALUES
_FORECAST_SECONDS = 120


class _Process(NamedTuple):
    round_number: int
    seed: int
    """It marks the processes of one round, which alone can be set against each other."""
    record: RunRecord
    task: Task

    @property
    def is_due(self) -> bool:
        case = self.record.case(self.task)
        return not case or (case.status == "ok" and len(case.replicates) <= self.round_number)


class Rounds:
    def __init__(self, records: Sequence[RunRecord], stations: Stations, deadline: float) -> None:
        self._records, self._stations, self._deadline = records, stations, deadline
        self._schedule = list(_schedule(records, has_deadline=math.isfinite(deadline)))
        self._forecasts = {record: Forecast(record.side.tasks, record.peak.stated) for record in records}
        self._next_forecast = 0.0

    def measure(
        self, save: Callable[[], None], on_error: Callable[[RunRecord, BuildError], None] | None = None
    ) -> None:
        """Calls `save` after every process. None starts after the deadline, but each setup's first always does.

        A setup whose build turns out to be wrong goes to `on_error`, if there is one, and is left out from then on.
        """
        broken: set[RunRecord] = set()
        for step, process in enumerate(self._schedule):
            record, task = process.record, process.task
            is_first = process.round_number == 0 and task is record.side.tasks[0]
            is_late = time.monotonic() > self._deadline and not is_first
            if record in broken or not process.is_due or (is_late and not task.refusal):
                continue
            self._announce(step)
            try:
                self._take(process)
            except BuildError as error:
                if not on_error:
                    raise
                broken.add(record)
                on_error(record, error)
            save()

    def _take(self, process: _Process) -> None:
        record, task, station = process.record, process.task, self._stations.of(process.record.side)
        record.probe(station, task)
        started = time.monotonic()
        try:
            record.add(task, measure_replicate(station, task, process.seed))
            self._forecasts[record].saw(task, time.monotonic() - started)
        except CaseError as error:
            record.fail(task, error)
            progress.say(f"{self._name(process)}: {error.status}")

    def _announce(self, step: int) -> None:
        if time.monotonic() >= self._next_forecast:
            due = [each for each in self._schedule[step:] if each.is_due]
            left = sum(
                forecast.seconds(each.task for each in due if each.record is record)
                for record, forecast in self._forecasts.items()
            )
            wait = format_wait(max(1, min(left, self._deadline - time.monotonic())))
            progress.say(f"About {wait} of measuring is left{'' if self._next_forecast else ', at a first guess'}.")
            self._next_forecast = time.monotonic() + (_FORECAST_SECONDS if self._next_forecast else 0)
        process = self._schedule[step]
        case = process.record.case(process.task)
        so_far = f": {format_seconds(case.seconds)} so far" if case and case.seconds else ""
        progress.status(
            f"Measuring [{step + 1}/{len(self._schedule)}] {self._name(process)}, "
            f"process {process.round_number + 1} of {REPLICATES}{so_far}"
        )

    def _name(self, process: _Process) -> str:
        setup = process.record.side.built.resolved.setup.recorded()
        return process.task.label + f" on {setup}" * (len(self._records) > 1)


def _schedule(records: Sequence[RunRecord], has_deadline: bool) -> Iterator[_Process]:
    """One workload after another; but against a deadline, every case gets a figure before any gets more.

    Within a round, the setups take each case one after another, in random order.
    """
    groups: dict[str, dict[str, list[tuple[RunRecord, Task]]]] = {}
    for record in records:
        for task in record.side.tasks:
            group = groups.setdefault("" if has_deadline else task.workload.name, {})
            group.setdefault(task.label, []).append((record, task))
    for group, round_number in itertools.product(groups.values(), range(REPLICATES)):
        seed = random.randrange(2**32)
        for alike in group.values():
            yield from (_Process(round_number, seed, *each) for each in random.sample(alike, len(alike)))
