"""`pinbench compare`: measure two setups in pairs, until every case has a verdict or the budget ends."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from pinbench.build.ranges import is_range
from pinbench.build.resolve import resolve
from pinbench.commands.differences import (
    MORE_DEVICES_MORE_WORK,
    circumstance_differences,
    match_cases,
    unmatched_notes,
    work_difference,
)
from pinbench.commands.measures import (
    PAIRS_TO_CHECK_OUTPUTS,
    Glance,
    Glances,
    Hints,
    asked_measures,
    check_some_are_asked,
    give_up_glances,
    most_pairs,
    refusal,
    threshold_of,
    worth_a_glance,
)
from pinbench.commands.saved import compare_saved, load_run
from pinbench.commands.verdicts import failed_case, paired_case, unjudged_case, with_measures
from pinbench.measure.gpus import describe_gpus
from pinbench.measure.machine import observe_hardware
from pinbench.measure.measurer import Company
from pinbench.measure.record import RunRecord
from pinbench.measure.side import PlannedSide, Side, pin_notes
from pinbench.measure.starts import PairError, imports_of
from pinbench.measure.workers import CaseError
from pinbench.request import Request
from pinbench.request.measures import IMPORT, TIME, Measure, measure_of_unit
from pinbench.results.comparison import ComparedCase, Comparison, Explanation, PairRatios, is_time
from pinbench.session import Job, Session, Trial
from pinbench.stats.evidence import Evidence, Look
from pinbench.system import progress
from pinbench.system.errors import UsageError
from pinbench.system.privacy import scrub
from pinbench.system.units import ratio_in_words
from pinbench.workloads import Task
from pinbench.workloads.selection import Selection, selection_of

DEFAULT_BUDGET_SECONDS = 15 * 60
_ROUNDS_BEFORE_GLANCES, _SHARE_BEFORE_GLANCES = 12, 0.75
_FEWEST_CASES_TO_FORK = 3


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
    if not selection.unlisted:
        request.threshold.check(task.workload.name for plan in plans for task in plan.known_tasks)
        request.accept.check(task.key for task in plans[0].known_tasks)
    session.request = request.naming(plan.resolved.fixed_setup for plan in plans)
    return plans


@dataclass(eq=False)
class _Case:
    tasks: tuple[Task, Task]
    asked: list[Measure]
    trials: dict[Measure, Trial] = field(default_factory=dict)
    """Its time, or its own figure, is first, even where that is not asked for."""
    took_turns: bool = True
    hints: Hints = field(default_factory=Hints)
    company: list["_Case"] = field(default_factory=list)
    """The cases that import the same, itself among them."""

    @property
    def timed(self) -> Trial:
        return next(iter(self.trials.values()))


class Comparing:
    """A comparison as it forms."""

    def __init__(self, session: Session, sides: Sequence[Side]) -> None:
        self._session, self.sides, request = session, sides, session.request
        self._command = request.command_line()
        request.threshold.check(task.workload.name for side in sides for task in side.tasks)
        request.accept.check(task.key for task in sides[0].tasks)
        check_some_are_asked(request, sides[0].tasks)
        one, other = ([task for task in side.tasks if asked_measures(request, task)] for side in sides)
        keys = [[task.key for task in tasks] for tasks in (one, other)]
        if not (matches := match_cases(keys[0], keys[1])):
            raise UsageError("The two setups have no case in common. Give both the same params.")
        self._notes = [*unmatched_notes(keys[0], keys[1], matches), *pin_notes(sides)]
        a, b = (side.built.resolved.setup.options.set for side in sides)
        matched = {position for position, _ in matches}
        self._lost = [task for position, task in enumerate(one) if a == b and position not in matched]
        """A's cases that B's build does not list."""
        self._cases = [_Case((one[at], other[to]), asked_measures(request, one[at])) for at, to in matches]
        self._glances, sharing = Glances(session, len(matches)), sum(len(case.asked) for case in self._cases)
        for case in self._cases:
            self._add_trials(case, sharing)
        companies: dict[object, list[_Case]] = {}
        for case in self._cases:
            if all(imports := tuple(map(imports_of, case.tasks))):
                case.company = companies.setdefault(imports, [])
                case.company.append(case)
        journal = session.resume(sides, [request.threshold.entries, [each.name for each in request.measure]])
        earlier, hardware = journal if isinstance(journal, Comparison | Explanation) else None, observe_hardware()
        self._records = [
            RunRecord(side, run, hardware.model_copy(update={"gpus": describe_gpus(side.gpus)}))
            for side, run in zip(sides, (earlier.a, earlier.b) if earlier else (None, None), strict=True)
        ]
        for case, stored in zip(self._cases, earlier.cases if earlier else (), strict=False):
            pairs = {name: each.pairs for name, each in stored.measures.items()} | {stored.measure: stored.pairs}
            for measure, trial in case.trials.items():
                for pair in pairs.get(measure.name, ()):
                    trial.evidence.add(pair)

    def measure(self) -> Comparison:
        self._probe(self._cases[0].tasks)
        trials = [trial for case in self._cases for trial in case.trials.values()]
        asked = [trial for trial in trials if not isinstance(trial, Glance)]
        self._session.settle(asked, _ROUNDS_BEFORE_GLANCES)
        # A case that never settles would leave the other measures no time.
        with self._session.at_most(_SHARE_BEFORE_GLANCES * self._session.seconds_left):
            self._session.settle(asked)
        self._glance()
        self._session.settle(asked)
        for case in self._cases:
            # Where only long pairs or only fresh processes are judged, each side's own time is of those too.
            for record, task in zip(self._records, case.tasks, strict=True):
                record.keep_last(task, max(2, len(case.timed.evidence.judged_pairs)))
        for record in self._records:
            record.profile(self._session.profile)
        return self._document(has_ended=True)

    def _glance(self) -> None:
        glances = [[each for each in case.trials.values() if isinstance(each, Glance)] for case in self._cases]
        chosen = worth_a_glance([case.hints for case in self._cases])
        self._glances.take([x for at, own in enumerate(glances) for x in own if at in chosen or x.measure == IMPORT])
        if left := sum(bool(own) and at not in chosen for at, own in enumerate(glances)):
            self._notes.append(
                f"Memory, growth and the first call were not looked at in {left} cases, whose timed processes "
                "showed the least sign of a change in them. --measure judges them in every case."
            )

    def so_far(self) -> Comparison | None:
        return self._document(has_ended=False) if any(record.has_cases for record in self._records) else None

    def _add_trials(self, case: _Case, sharing: int) -> None:
        request, task = self._session.request, case.tasks[0]
        own, take_pair = measure_of_unit(task.workload.unit), functools.partial(self._take_pair, case)
        for measure in dict.fromkeys([own, *case.asked]):
            evidence = Evidence(threshold_of(request, task, measure), sharing)
            most = most_pairs(request, task.on(measure)) if measure in case.asked else PAIRS_TO_CHECK_OUTPUTS
            case.trials[measure] = Trial(evidence, functools.partial(take_pair, measure), most)
        if own == TIME and task.workload.figure is None:
            case.timed.subject = self.sides, task
        case.trials |= {each.measure: each for each in self._glances.of(task, case.timed.evidence, take_pair)}
        for measure, trial in case.trials.items():
            trial.is_given_up = bool(_other_work(*case.tasks) or _refusal(case, measure))

    def _probe(self, tasks: Sequence[Task]) -> None:
        for record, task in zip(self._records, tasks, strict=True):
            record.probe(task, self._session.observe)

    def _take_pair(self, case: _Case, measure: Measure, look: Look | None) -> PairRatios | None:
        trial, tasks = case.trials[measure], [task.on(measure) for task in case.tasks]
        # Whatever the budget, something that was asked for is measured.
        if trial.evidence.pairs or trial is not self._cases[0].trials[self._cases[0].asked[0]]:
            self._session.check_budget()
        evidence, is_glance = trial.evidence, isinstance(trial, Glance)
        progress.now_and_then(lambda: self._state(tasks[0], evidence))
        self._probe(case.tasks)
        try:
            pair = self._session.pair(self.sides, tasks, look, _company(case) if evidence.may_fork else None)
        except PairError as error:
            if is_glance:
                self._notes.append(scrub(f"{tasks[0].label} could not be measured on {'AB'[error.side]}: {error}"))
                give_up_glances(case.trials.values(), measure)
                return None
            self._fail(error.side, case.tasks[error.side], error.cause)
            if error.cause.status == "unsupported":
                self._try_alone(1 - error.side, case.tasks[1 - error.side])
            return None
        for record, task, replicate in zip(self._records, case.tasks, pair.replicates, strict=False):
            record.add(task, replicate)
            case.took_turns &= pair.took_turns
        case.hints.note(pair)
        return pair.ratios

    def _state(self, task: Task, evidence: Evidence) -> str:
        words = ratio_in_words(math.exp(evidence.estimate), is_time(task.measure.name)) if evidence.pairs else ""
        settled = sum(not any(each.trials[asked].is_open for asked in each.asked) for each in self._cases)
        pair = f"pair {len(evidence.pairs) + 1}" + f": {words} so far" * bool(words)
        trials = [
            each
            for case in self._cases
            for each in case.trials.values()
            if each.is_open and not isinstance(each, Glance)
        ]
        needed = [each.evidence.seconds_needed() for each in trials if each.evidence.pairs]
        # Those that have had no pair yet are taken to be like the others.
        left = min(self._session.seconds_left, sum(needed) * len(trials) / len(needed)) if needed else None
        return f"Comparing {progress.bar(settled, len(self._cases), left)}: {task.label}, {pair}"

    def _fail(self, side: int, task: Task, error: CaseError) -> None:
        self._records[side].fail(task, error)
        for trial in (trial for case in self._cases if case.tasks[side] is task for trial in case.trials.values()):
            trial.is_given_up = True

    def _try_alone(self, side: int, task: Task) -> None:
        """A case that neither side supports may pass a gate, and one that only A supports may not."""
        try:
            if not self._records[side].case(task):
                self._records[side].add(task, self._session.alone(self.sides[side], task))
        except CaseError as error:
            self._fail(side, task, error)

    def _document(self, has_ended: bool) -> Comparison:
        request = self._session.request
        cases = [*map(request.accept.marked, map(self._compared, self._cases)), *map(self._lost_case, self._lost)]
        complete = has_ended and all(each.alarm != "unmeasured" for case in cases for each in case.judged)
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
            command=self._command,
        )

    def _compared(self, case: _Case) -> ComparedCase:
        others = [
            (self._on(case, measure), trial.command(self._session.request) if isinstance(trial, Glance) else None)
            for measure, trial in case.trials.items()
            if measure not in case.asked and trial.evidence.pairs
        ]
        return with_measures([self._on(case, measure) for measure in case.asked], others)

    def _on(self, case: _Case, measure: Measure) -> ComparedCase:
        (one, other), evidence = case.tasks, case.trials[measure].evidence
        params = one.params, other.params
        unjudged = functools.partial(unjudged_case, one.workload.name, params, evidence.threshold, measure)
        if reason := _other_work(one, other):
            return unjudged(verdict="incomparable", reason=reason)
        a, b = self._records[0].case(one), self._records[1].case(other)
        if failure := failed_case(a, b, params, evidence.threshold, measure):
            return failure
        if reason := _refusal(case, measure):
            return unjudged(verdict="unsupported", reason=reason)
        if a and b and evidence.pairs:
            return paired_case(a, b, evidence, case.took_turns and measure == TIME, measure)
        reason = "Measuring ended before it had run. Raise --budget."
        return unjudged(verdict="undecided", alarm="unmeasured", reason=reason)

    def _lost_case(self, task: Task) -> ComparedCase:
        name, reason = task.workload.name, "B: its build does not list this case."
        threshold = self._session.request.threshold.of(name)
        return unjudged_case(name, (task.params,) * 2, threshold, verdict="unsupported", alarm="lost", reason=reason)


def _company(case: _Case) -> Company | None:
    """While enough of its cases are open for forks to pay."""

    def sharing() -> Iterator[tuple[Task, Task]]:
        return (each.tasks for each in case.company if each.timed.is_open and each.timed.evidence.may_fork)

    if len(list(itertools.islice(sharing(), _FEWEST_CASES_TO_FORK))) < _FEWEST_CASES_TO_FORK:
        return None
    return Company(case.company[0].tasks[0].label, lambda: list(zip(case.tasks, *sharing(), strict=True)))


def _refusal(case: _Case, measure: Measure) -> str | None:
    return refusal(case.tasks[0], measure) or refusal(case.tasks[1], measure)


def _other_work(one: Task, other: Task) -> str | None:
    a, b = one.workload, other.workload
    is_scaled = a.is_data_parallel and "epoch_size" not in one.params and one.params == other.params
    if is_scaled and len(one.devices) != len(other.devices):
        return MORE_DEVICES_MORE_WORK
    return None if a.identity == b.identity else work_difference(a.definition, b.definition, a.sources, b.sources)
