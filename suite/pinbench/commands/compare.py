"""`pinbench compare`: measure two setups in pairs, until every case has a verdict or the budget ends."""

import math
from collections.abc import Sequence

from pinbench.build.ranges import is_range
from pinbench.build.resolve import resolve
from pinbench.commands.differences import (
    MORE_DEVICES_MORE_WORK,
    circumstance_differences,
    match_cases,
    unmatched_notes,
    work_difference,
)
from pinbench.commands.saved import compare_saved, load_run
from pinbench.commands.verdicts import failed_case, paired_case, unjudged_case
from pinbench.measure.gpus import describe_gpus
from pinbench.measure.machine import observe_hardware
from pinbench.measure.pairs import PairError
from pinbench.measure.record import RunRecord
from pinbench.measure.side import PlannedSide, Side, pin_notes
from pinbench.measure.workers import CaseError
from pinbench.request import Request
from pinbench.results.comparison import ComparedCase, Comparison, Explanation, PairRatios
from pinbench.session import Job, Session, Trial
from pinbench.stats.evidence import Evidence, Look
from pinbench.system import progress
from pinbench.system.errors import UsageError
from pinbench.system.units import ratio_in_words
from pinbench.workloads import Task
from pinbench.workloads.selection import Selection, selection_of

DEFAULT_BUDGET_SECONDS = 15 * 60


def prepare(request: Request, selection: Selection | None = None) -> Job[Comparison]:
    session = Session(request, DEFAULT_BUDGET_SECONDS)
    if request.results:
        a, b = map(load_run, request.results)
        saved = compare_saved(a, b, request.threshold, request.accept)
        return Job(session, [], lambda: saved, f"{len(saved.cases)} cases would be compared, and nothing built.")
    plans = plan_comparison(session, selection or selection_of(request))
    builder = session.builder(plans)

    def steps() -> Comparison:
        session.check_devices(plans)
        comparing = Comparing(session, [session.side(builder, plan) for plan in plans])
        session.so_far = comparing.so_far
        return comparing.measure()

    return Job(session, plans, steps)


def plan_comparison(session: Session, selection: Selection) -> list[PlannedSide]:
    request = session.request
    if any(map(is_range, request.setups)):
        raise UsageError("A comparison takes two single builds. For a range, use `pinbench bisect` or `pinbench run`.")
    plans = [PlannedSide(resolve(setup), selection) for setup in request.setups]
    if not selection.asv_folders:
        request.threshold.check(task.workload.name for plan in plans for task in plan.known_tasks)
        request.accept.check(task.key for task in plans[0].known_tasks)
    session.request = request.naming(plan.resolved.fixed_setup for plan in plans)
    return plans


class Comparing:
    """A comparison as it forms."""

    def __init__(self, session: Session, sides: Sequence[Side]) -> None:
        self._session, self.sides, thresholds = session, sides, session.request.threshold
        keys = [[task.key for task in side.tasks] for side in sides]
        thresholds.check(workload for own in keys for workload, _ in own)
        session.request.accept.check(keys[0])
        if not (matches := match_cases(keys[0], keys[1])):
            raise UsageError("The two setups have no case in common. Give both the same params.")
        self._notes = [*unmatched_notes(keys[0], keys[1], matches), *pin_notes(sides)]
        a, b = (side.built.resolved.setup.options.set for side in sides)
        matched = {one for one, _ in matches}
        self._lost = [task for position, task in enumerate(sides[0].tasks) if a == b and position not in matched]
        """A's cases that B's build does not list."""
        self._trials: dict[Trial, tuple[Task, Task]] = {}
        self._whole_processes: set[Trial] = set()
        for one, other in matches:
            self._add_trial((sides[0].tasks[one], sides[1].tasks[other]), len(matches))
        journal, hardware = session.resume(sides, thresholds.entries), observe_hardware()
        earlier = journal if isinstance(journal, Comparison | Explanation) else None
        self._records = [
            RunRecord(side, run, hardware.model_copy(update={"gpus": describe_gpus(side.gpus)}))
            for side, run in zip(sides, (earlier.a, earlier.b) if earlier else (None, None), strict=True)
        ]
        for trial, case in zip(self._trials, earlier.cases if earlier else (), strict=False):
            for pair in case.pairs:
                trial.evidence.add(pair)

    def measure(self) -> Comparison:
        self._probe(next(iter(self._trials.values())))
        self._session.settle(list(self._trials))
        for trial in (trial for trial in self._trials if trial.evidence.basis == "total"):
            # Only long pairs are judged, so that each side's own time is the total too.
            for record, task in zip(self._records, self._trials[trial], strict=True):
                record.keep_last(task, max(2, len(trial.evidence.judged_pairs)))
        for record in self._records:
            record.profile(self._session.profile)
        return self._document(has_ended=True)

    def so_far(self) -> Comparison | None:
        return self._document(has_ended=False) if any(record.has_cases for record in self._records) else None

    def _add_trial(self, tasks: tuple[Task, Task], sharing: int) -> None:
        evidence = Evidence(self._session.request.threshold.of(tasks[0].workload.name), sharing)
        trial: Trial = Trial(evidence, lambda look: self._take_pair(trial, look), is_given_up=bool(_other_work(*tasks)))
        self._trials[trial] = tasks

    def _probe(self, tasks: Sequence[Task]) -> None:
        for record, task in zip(self._records, tasks, strict=True):
            record.probe(task, self._session.observe)

    def _take_pair(self, trial: Trial, look: Look | None) -> PairRatios | None:
        self._session.check_budget()
        tasks, evidence = self._trials[trial], trial.evidence
        so_far = f": {ratio_in_words(math.exp(evidence.estimate))} so far" if evidence.pairs else ""
        settled = f"[{sum(not each.is_open for each in self._trials)}/{len(self._trials)} settled]"
        progress.now_and_then(f"Comparing {settled} {tasks[0].label}, pair {len(evidence.pairs) + 1}{so_far}")
        self._probe(tasks)
        try:
            pair = self._session.pair(self.sides, tasks, look)
        except PairError as error:
            self._fail(error.side, tasks[error.side], error.cause)
            if error.cause.status == "unsupported":
                self._try_alone(1 - error.side, tasks[1 - error.side])
            return None
        for record, task, replicate in zip(self._records, tasks, pair.replicates, strict=True):
            record.add(task, replicate)
        self._whole_processes |= set() if pair.took_turns else {trial}
        return pair.ratios

    def _fail(self, side: int, task: Task, error: CaseError) -> None:
        self._records[side].fail(task, error)
        for trial, tasks in self._trials.items():
            trial.is_given_up |= tasks[side] is task

    def _try_alone(self, side: int, task: Task) -> None:
        """A case that neither side supports may pass a gate, and one that only A supports may not."""
        try:
            if not self._records[side].case(task):
                self._records[side].add(task, self._session.alone(self.sides[side], task))
        except CaseError as error:
            self._fail(side, task, error)

    def _document(self, has_ended: bool) -> Comparison:
        request = self._session.request
        cases = [*map(request.accept.marked, map(self._case, self._trials)), *map(self._lost_case, self._lost)]
        complete = has_ended and all(case.alarm != "unmeasured" for case in cases)
        a, b = (record.document(complete) for record in self._records)
        return Comparison(
            kind="comparison",
            schema_version=1,
            complete=complete,
            paired=True,
            a=a,
            b=b,
            differences=circumstance_differences(a, b),
            cases=cases,
            warnings=self._notes,
            command=request.command_line(),
        )

    def _case(self, trial: Trial) -> ComparedCase:
        one, other = self._trials[trial]
        name, params, threshold = one.workload.name, (one.params, other.params), trial.evidence.threshold
        if reason := _other_work(one, other):
            return unjudged_case(name, params, threshold, verdict="incomparable", reason=reason)
        a, b = self._records[0].case(one), self._records[1].case(other)
        if failure := failed_case(a, b, params, threshold):
            return failure
        if a and b and trial.evidence.pairs:
            return paired_case(a, b, trial.evidence, trial not in self._whole_processes)
        reason = "Measuring ended before it had run. Raise --budget."
        return unjudged_case(name, params, threshold, verdict="undecided", alarm="unmeasured", reason=reason)

    def _lost_case(self, task: Task) -> ComparedCase:
        name, fields = task.workload.name, {"alarm": "lost", "reason": "B: its build does not list this case."}
        threshold = self._session.request.threshold.of(name)
        return unjudged_case(name, (task.params, task.params), threshold, verdict="unsupported", **fields)


def _other_work(one: Task, other: Task) -> str | None:
    a, b = one.workload, other.workload
    is_scaled = a.is_data_parallel and "epoch_size" not in one.params and one.params == other.params
    if is_scaled and len(one.devices) != len(other.devices):
        return MORE_DEVICES_MORE_WORK
    return None if a.identity == b.identity else work_difference(a.definition, b.definition, a.sources, b.sources)
