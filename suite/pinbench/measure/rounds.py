"""Measuring one side's cases in rounds, so that each case's processes are spread over time."""

import itertools
import math
import random
import time
from collections.abc import Callable, Iterator

from pinbench.measure.forecast import Forecast
from pinbench.measure.record import RunRecord
from pinbench.measure.replicate import measure_replicate
from pinbench.measure.station import Station
from pinbench.measure.worker import CaseError
from pinbench.stats.median import FEWEST_VALUES
from pinbench.system import progress
from pinbench.system.units import format_seconds, format_wait
from pinbench.workloads.workload import Task

REPLICATES = FEWEST_VALUES
_FORECAST_SECONDS = 120


def measure_rounds(record: RunRecord, station: Station, deadline: float, save: Callable[[], None]) -> None:
    """Calls `save` after every process. None starts after the deadline, but the first always does."""
    tasks = record.side.tasks
    schedule = list(_schedule(tasks, has_deadline=math.isfinite(deadline)))
    forecast, next_forecast = Forecast(tasks, record.peak.stated), 0.0
    for step, (round_number, task) in enumerate(schedule):
        if not _is_due(record, round_number, task):
            continue
        if step and time.monotonic() > deadline:
            break
        if time.monotonic() >= next_forecast:
            left = forecast.seconds(each for number, each in schedule[step:] if _is_due(record, number, each))
            wait = format_wait(max(1, min(left, deadline - time.monotonic())))
            progress.say(
                f"About {wait} of measuring is left for this setup{'' if next_forecast else ', at a first guess'}."
            )
            next_forecast = time.monotonic() + (_FORECAST_SECONDS if next_forecast else 0)
        case = record.case(task)
        so_far = f": {format_seconds(case.seconds)} so far" if case and case.seconds else ""
        progress.status(
            f"Measuring [{step + 1}/{len(schedule)}] {task.label}, process {round_number + 1} of {REPLICATES}{so_far}"
        )
        record.probe(station, task)
        started = time.monotonic()
        try:
            record.add(task, measure_replicate(station, task, random.randrange(2**32)))
            forecast.saw(task, time.monotonic() - started)
        except CaseError as error:
            record.fail(task, error)
            progress.say(f"{task.label}: {error.status}")
        save()
    if missed := [task for task in tasks if not record.case(task)]:
        record.notes.append(
            f"The budget ended before {len(missed)} of {len(tasks)} cases had run, from {missed[0].label} on. "
            "Raise --budget, or choose fewer with -w and --set."
        )


def _is_due(record: RunRecord, round_number: int, task: Task) -> bool:
    case = record.case(task)
    return not case or (case.status == "ok" and len(case.replicates) <= round_number)


def _schedule(tasks: list[Task], has_deadline: bool) -> Iterator[tuple[int, Task]]:
    """One workload after another; but against a deadline, every case gets a figure before any gets more."""
    for _, group in itertools.groupby(tasks, key=lambda task: has_deadline or task.workload.name):
        yield from itertools.product(range(REPLICATES), list(group))
