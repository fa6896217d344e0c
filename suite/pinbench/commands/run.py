"""`pinbench run`: build each setup, and measure them in rounds, so that a machine which drifts hits all alike."""

import functools
import itertools
import math
import random
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from pinbench.build.resolve import Resolved
from pinbench.measure.record import RunRecord
from pinbench.measure.side import PlannedSide, Side, pin_notes, plan_sides
from pinbench.measure.workers import CaseError
from pinbench.request import Request
from pinbench.results.run import Failure, Run, Runs, runs_of
from pinbench.results.store import Document
from pinbench.session import Job, Session
from pinbench.stats.intervals import FEWEST_VALUES
from pinbench.system import progress
from pinbench.system.errors import BuildError
from pinbench.system.privacy import scrub
from pinbench.system.units import format_seconds
from pinbench.workloads import Task
from pinbench.workloads.selection import Selection, selection_of

REPLICATES = FEWEST_VALUES

_START_SECONDS = 1.5
# The first, those of the warm-up, and the timed ones.
_ITERATIONS = 7
_SHARE_OF_PEAK, _PEAK_IF_UNKNOWN, _BYTES_A_SECOND = 0.3, 1e11, 2e9


def prepare(request: Request, selection: Selection | None = None) -> Job[Run | Runs]:
    session = Session(request)
    return job_of(session, plan_sides(request.setups, request.steps, selection or selection_of(request)))


def job_of(session: Session, plans: Sequence[PlannedSide]) -> Job[Run | Runs]:
    builder = session.builder(plans)
    session.request = session.request.naming(plan.resolved.fixed_setup for plan in plans)
    records: list[RunRecord] = []
    failures: list[Failure] = []

    def document(has_ended: bool = False) -> Run | Runs | None:
        runs = [record.document(has_ended) for record in records if record.has_cases]
        if len(plans) > 1 and (runs or failures):
            return Runs(kind="runs", schema_version=1, runs=runs, failures=failures)
        return runs[0] if runs else None

    def go_on_without(resolved: Resolved, error: BuildError) -> None:
        """Among several setups, one that does not build costs only its own run."""
        if len(plans) == 1:
            raise error
        progress.say(f"error: {error}")
        failures.append(Failure(setup=resolved.setup.recorded(), error=scrub(str(error))))
        records[:] = [record for record in records if record.side.built.resolved is not resolved]

    def steps() -> Run | Runs:
        session.so_far, sides = document, []
        session.check_devices(plans)
        for plan in plans:
            try:
                sides.append(session.side(builder, plan))
            except BuildError as error:
                go_on_without(plan.resolved, error)
        records.extend(_records(sides, session.resume(sides)))
        Rounds(session, list(records)).measure(go_on_without)
        for record in records:
            record.profile(session.profile)
        finished = document(has_ended=True)
        assert finished
        return finished

    return Job(session, plans, steps)


def _records(sides: Sequence[Side], journal: Document | None) -> Iterator[RunRecord]:
    earlier = list(runs_of(journal)) if isinstance(journal, Run | Runs) else []
    notes = list(pin_notes(sides))
    for side in sides:
        is_its_own = earlier and earlier[0].setup == side.built.resolved.setup.recorded()
        record = RunRecord(side, earlier.pop(0) if is_its_own else None)
        record.notes += notes
        yield record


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
    def __init__(self, session: Session, records: Sequence[RunRecord]) -> None:
        self._session, self._records = session, records
        self._schedule = list(_schedule(records, has_deadline=math.isfinite(session.budget_seconds)))
        self._forecasts = {record: Forecast(record.side.tasks, record.peak.stated) for record in records}

    def measure(self, on_error: Callable[[Resolved, BuildError], None] | None = None) -> None:
        """No process starts once the budget has ended, but each setup's first always does.

        A setup whose build turns out to be wrong goes to `on_error`, if there is one, and is left out from then on.
        """
        broken: set[RunRecord] = set()
        for step, process in enumerate(self._schedule):
            record, task = process.record, process.task
            is_first = process.round_number == 0 and task is record.side.tasks[0]
            if (
                record in broken
                or not process.is_due
                or (self._session.is_out_of_time and not (is_first or task.refusal))
            ):
                continue
            progress.now_and_then(functools.partial(self._state, step))
            try:
                self._take(process)
            except BuildError as error:
                if not on_error:
                    raise
                broken.add(record)
                on_error(record.side.built.resolved, error)
            self._session.save()

    def _take(self, process: _Process) -> None:
        record, task = process.record, process.task
        record.probe(task, self._session.observe)
        started = time.monotonic()
        try:
            record.add(task, self._session.alone(record.side, task, process.seed))
            self._forecasts[record].saw(task, time.monotonic() - started)
        except CaseError as error:
            record.fail(task, error)
            progress.say(f"{self._name(process)}: {error.status}")

    def _state(self, step: int) -> str:
        due = [each for each in self._schedule[step:] if each.is_due]
        left = sum(
            forecast.seconds(each.task for each in due if each.record is record)
            for record, forecast in self._forecasts.items()
        )
        process = self._schedule[step]
        case = process.record.case(process.task)
        so_far = f": {format_seconds(case.seconds)} so far" if case and case.seconds else ""
        bar = progress.bar(step, len(self._schedule), min(left, self._session.seconds_left))
        return f"Measuring {bar}: {self._name(process)}, process {process.round_number + 1} of {REPLICATES}{so_far}"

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


class Forecast:
    """How long processes will take: a guess from their work, corrected by those that have run."""

    def __init__(self, tasks: Iterable[Task], peak_flops: float | None) -> None:
        flops = _SHARE_OF_PEAK * (peak_flops or _PEAK_IF_UNKNOWN)
        self._guesses = {task.label: _guess(task, flops) for task in tasks}
        self._seen: dict[str, float] = {}

    def saw(self, task: Task, seconds: float) -> None:
        self._seen[task.label] = seconds

    def seconds(self, processes: Iterable[Task]) -> float:
        correction = sum(self._seen.values()) / (sum(map(self._guesses.__getitem__, self._seen)) or 1) or 1
        return sum(self._seen.get(task.label, self._guesses[task.label] * correction) for task in processes)


def _guess(task: Task, flops_a_second: float) -> float:
    if task.refusal:
        return 0
    workload, params = task.workload, task.params
    arithmetic = (workload.flops(params, workload.expected_items(params)) or 0) / flops_a_second
    return _START_SECONDS + _ITERATIONS * (arithmetic + (workload.memory_bytes(params) or 0) / _BYTES_A_SECOND)
