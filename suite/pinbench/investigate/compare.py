"""`pinbench compare`: measure two setups in pairs, until every case has a verdict or the budget ends."""

import contextlib
import math
import random
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pinbench.builds.options import SetupOptions
from pinbench.builds.ranges import is_range, resolve_all
from pinbench.builds.setup import parse_setups
from pinbench.investigate.accepting import Accepted
from pinbench.investigate.differences import differences
from pinbench.investigate.matching import MORE_DEVICES_MORE_WORK, match_cases, unmatched_notes, work_difference
from pinbench.investigate.repeating import command_line
from pinbench.investigate.thresholds import Thresholds
from pinbench.investigate.verdicts import failed_case, paired_case, unjudged_case
from pinbench.measure.gpus import describe_gpus
from pinbench.measure.hardware import observe_hardware
from pinbench.measure.journal import Keeper
from pinbench.measure.pairs import PairError, measure_pair
from pinbench.measure.record import RunRecord
from pinbench.measure.replicate import measure_replicate
from pinbench.measure.side import PlannedSide, Side, check_devices, pin_notes
from pinbench.measure.station import Station
from pinbench.measure.time_limits import TimeLimits
from pinbench.measure.worker import CaseError
from pinbench.results.comparison import ComparedCase, Comparison
from pinbench.runtimes.builder import Builder
from pinbench.runtimes.runtime import Runtime
from pinbench.stats.evidence import Evidence
from pinbench.system import progress
from pinbench.system.errors import UsageError
from pinbench.system.machine_lock import machine_lock
from pinbench.system.units import ratio_in_words
from pinbench.workloads.selection import Selection
from pinbench.workloads.workload import Task

DEFAULT_BUDGET_SECONDS = 15 * 60


def plan_comparison(a: str, b: str, shared: SetupOptions, selection: Selection) -> list[PlannedSide]:
    setups = parse_setups([a, b], shared)
    if any(map(is_range, setups)):
        raise UsageError("A comparison takes two single builds. For a range, use `pinbench bisect` or `pinbench run`.")
    return [PlannedSide(resolved, selection) for resolved in resolve_all(setups)]


@dataclass
class _Trial:
    tasks: tuple[Task, Task]
    evidence: Evidence
    took_turns: bool = True
    has_failed: bool = False

    @property
    def is_same_work(self) -> bool:
        return self.tasks[0].workload.identity == self.tasks[1].workload.identity and not self.differs_by_devices

    @property
    def differs_by_devices(self) -> bool:
        one, other = self.tasks
        is_scaled = one.workload.is_data_parallel and "epoch_size" not in one.params and one.params == other.params
        return is_scaled and len(one.devices) != len(other.devices)

    @property
    def is_open(self) -> bool:
        return self.is_same_work and not self.has_failed and self.evidence.wants_more


class CompareJob:
    """Its constructor refuses bad input, and builds nothing."""

    def __init__(
        self,
        plans: Sequence[PlannedSide],
        runtime: Runtime,
        output: Path | None,
        limits: TimeLimits,
        thresholds: Thresholds,
        accepted: Accepted,
    ) -> None:
        if not plans[0].selection.asv_folders:
            thresholds.check(task.workload.name for plan in plans for task in plan.known_tasks)
            accepted.check((task.workload.name, task.params) for task in plans[0].known_tasks)
        self.options = [*plans[0].selection.words, *thresholds.words, *accepted.words, *runtime.words, *limits.words]
        """Those that give the same job again."""
        self._accepted = accepted
        self._plans = plans
        self.builder = Builder(runtime, [plan.resolved for plan in plans])
        self._limits = limits
        self._thresholds = thresholds
        self._keeper = Keeper(output)
        self._records: list[RunRecord] = []
        self._trials: list[_Trial] = []
        self._lost: list[Task] = []
        """A's cases that B's build does not list."""
        self._notes: list[str] = []

    @property
    def document(self) -> Comparison | None:
        """What has been measured so far."""
        return self._document(has_ended=False) if any(record.has_cases for record in self._records) else None

    @property
    def sides(self) -> list[Side]:
        """Once it has run."""
        return [record.side for record in self._records]

    @property
    def can_resume(self) -> bool:
        return self._keeper.can_resume

    def run(self) -> Comparison:
        check_devices(self._plans, self.builder.runtime)
        with machine_lock(), self._keeper.saving_on_failure(lambda: self.document), contextlib.ExitStack() as stack:
            sides = [plan.build(self.builder, self._limits.timeout_seconds) for plan in self._plans]
            for side in sides:
                side.prepare_files()
            self._start(sides)
            deadline = time.monotonic() + self._limits.budget_seconds
            stations = [stack.enter_context(side.station()) for side in sides]
            self._measure(stations, deadline)
            self._drop_short_replicates()
            for record, station in zip(self._records, stations, strict=True):
                record.profile(station)
            document = self._document(has_ended=True)
            self._keeper.finish(document)
        progress.clear()
        return document

    def _start(self, sides: Sequence[Side]) -> None:
        self._thresholds.check(workload.name for side in sides for workload in side.workloads)
        keys = [[(task.workload.name, task.params) for task in side.tasks] for side in sides]
        self._accepted.check(keys[0])
        matches = match_cases(keys[0], keys[1])
        if not matches:
            raise UsageError("The two setups have no case in common. Give both the same params.")
        self._notes = [*unmatched_notes(keys[0], keys[1], matches), *pin_notes(sides)]
        if len({plan.resolved.setup.options.set for plan in self._plans}) == 1:
            matched = {one for one, _ in matches}
            self._lost = [task for position, task in enumerate(sides[0].tasks) if position not in matched]
        for one, other in matches:
            evidence = Evidence(self._thresholds.of(keys[0][one][0]), len(matches))
            self._trials.append(_Trial((sides[0].tasks[one], sides[1].tasks[other]), evidence))
        hardware = observe_hardware()
        machines = [hardware.model_copy(update={"gpus": describe_gpus(side.gpus)}) for side in sides]
        earlier = self._keeper.resume(sides, ["compare", self._thresholds.words])
        if not isinstance(earlier, Comparison):
            self._records = [RunRecord(side, None, machine) for side, machine in zip(sides, machines, strict=True)]
            return
        progress.say(f"Resuming the comparison that was started at {earlier.a.started:%Y-%m-%d %H:%M} UTC.")
        self._records = [RunRecord(sides[0], earlier.a, machines[0]), RunRecord(sides[1], earlier.b, machines[1])]
        for trial, case in zip(self._trials, earlier.cases, strict=False):
            for pair in case.pairs:
                trial.evidence.add(pair)

    def _measure(self, stations: Sequence[Station], deadline: float) -> None:
        """In rounds over the cases that are still open. The first pair always runs."""
        rng = random.Random()
        self._probe(stations, self._trials[0])
        while open_trials := [trial for trial in self._trials if trial.is_open]:
            for trial in open_trials:
                progress.now_and_then(_progress_line(trial, len(open_trials), len(self._trials)))
                self._probe(stations, trial)
                self._take_pair(stations, trial, rng)
                self._keeper.save(lambda: self.document)
                if time.monotonic() > deadline:
                    return

    def _probe(self, stations: Sequence[Station], trial: _Trial) -> None:
        for record, station, task in zip(self._records, stations, trial.tasks, strict=True):
            record.probe(station, task)

    def _take_pair(self, stations: Sequence[Station], trial: _Trial, rng: random.Random) -> None:
        try:
            pair = measure_pair(stations, trial.tasks, rng, trial.evidence.look)
        except PairError as error:
            self._fail(trial.tasks[error.side], error.side, error.cause)
            if error.cause.status == "unsupported":
                self._try_alone(stations, trial, 1 - error.side, rng)
            return
        for record, task, replicate in zip(self._records, trial.tasks, pair.replicates, strict=True):
            record.add(task, replicate)
        trial.evidence.add(pair.ratios)
        trial.took_turns &= pair.took_turns

    def _drop_short_replicates(self) -> None:
        """Where only long pairs are judged, so that each side's own time is the total too."""
        for trial in (trial for trial in self._trials if trial.evidence.basis == "total"):
            for record, task in zip(self._records, trial.tasks, strict=True):
                record.keep_last(task, max(2, len(trial.evidence.judged_pairs)))

    def _fail(self, task: Task, side: int, error: CaseError) -> None:
        self._records[side].fail(task, error)
        for trial in self._trials:
            trial.has_failed |= trial.tasks[side] is task

    def _try_alone(self, stations: Sequence[Station], trial: _Trial, side: int, rng: random.Random) -> None:
        """A case that neither side supports may pass a gate, and one that only A supports may not."""
        record, task = self._records[side], trial.tasks[side]
        try:
            if not record.case(task):
                record.add(task, measure_replicate(stations[side], task, rng.randrange(2**32)))
        except CaseError as error:
            self._fail(task, side, error)

    def _document(self, has_ended: bool) -> Comparison:
        cases = [*map(self._accepted.marked, map(self._case, self._trials)), *map(self._lost_case, self._lost)]
        complete = has_ended and all(case.alarm != "unmeasured" for case in cases)
        a, b = (record.document(complete) for record in self._records)
        return Comparison(
            kind="comparison",
            schema_version=1,
            complete=complete,
            paired=True,
            a=a,
            b=b,
            differences=differences(a, b),
            cases=cases,
            warnings=self._notes,
            command=command_line("compare", (plan.resolved.fixed_setup for plan in self._plans), self.options),
        )

    def _case(self, trial: _Trial) -> ComparedCase:
        one, other = trial.tasks
        name, params, threshold = one.workload.name, (one.params, other.params), trial.evidence.threshold
        if trial.differs_by_devices:
            return unjudged_case(name, params, threshold, verdict="incomparable", reason=MORE_DEVICES_MORE_WORK)
        if not trial.is_same_work:
            workloads = one.workload, other.workload
            reason = work_difference(
                workloads[0].definition, workloads[1].definition, workloads[0].sources, workloads[1].sources
            )
            return unjudged_case(name, params, threshold, verdict="incomparable", reason=reason)
        a, b = self._records[0].case(one), self._records[1].case(other)
        if failure := failed_case(a, b, params, threshold):
            return failure
        if a and b and trial.evidence.pairs:
            return paired_case(a, b, trial.evidence, trial.took_turns)
        reason = "Measuring ended before it had run. Raise --budget."
        return unjudged_case(name, params, threshold, verdict="undecided", alarm="unmeasured", reason=reason)

    def _lost_case(self, task: Task) -> ComparedCase:
        name, reason = task.workload.name, "B: its build does not list this case."
        fields = {"verdict": "unsupported", "alarm": "lost", "reason": reason}
        return unjudged_case(name, (task.params, task.params), self._thresholds.of(name), **fields)


def _progress_line(trial: _Trial, open_count: int, count: int) -> str:
    evidence = trial.evidence
    so_far = f": {ratio_in_words(math.exp(evidence.estimate))} so far" if evidence.pairs else ""
    settled = f"[{count - open_count}/{count} settled]"
    return f"Comparing {settled} {trial.tasks[0].label}, pair {len(evidence.pairs) + 1}{so_far}"
