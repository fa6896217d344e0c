"""`pinbench explain`: what differs between two sides, which operators or functions changed, and what the cause is."""

import dataclasses
import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from pinbench.commands.ablation import Ablation, Builds, builds_of_results, builds_of_setups
from pinbench.commands.compare import DEFAULT_BUDGET_SECONDS, Comparing, plan_comparison
from pinbench.commands.differences import ranked_differences
from pinbench.commands.experiment import Experiment
from pinbench.commands.functions import changed_functions
from pinbench.commands.replay import trusted_replays
from pinbench.commands.saved import compare_saved, load_run
from pinbench.commands.verdicts import Rules
from pinbench.measure.side import Side
from pinbench.request import Request
from pinbench.request.measures import MEASURES, TIME
from pinbench.results.comparison import ComparedCase, Comparison, Explanation, compared_operators
from pinbench.results.functions import Profiled
from pinbench.results.run import CodeDefinition, Params
from pinbench.session import Job, Session
from pinbench.workloads import Task
from pinbench.workloads.selection import selection_of

_TESTING_SECONDS = 2 * 3600
_NO_GAP = "No case has a gap to explain, so nothing was tested."
_NOT_BUILT = "Two results are profiled only once they are rebuilt. Add --test."
_BEYOND_ONE_MACHINE = ("hardware.", "runtime.", "build.libraries.libc")


def prepare(request: Request) -> Job[Explanation]:
    session = Session(request, _TESTING_SECONDS if request.test else DEFAULT_BUDGET_SECONDS)
    return _of_results(session) if request.results else _of_setups(session)


def _of_setups(session: Session) -> Job[Explanation]:
    plans = plan_comparison(session, dataclasses.replace(selection_of(session.request), profile=True))
    builder, budget = session.builder(plans), session.budget_seconds

    def steps() -> Explanation:
        session.check_devices(plans)
        comparing = Comparing(session, [session.side(builder, plan) for plan in plans])
        session.so_far = lambda: (so_far := comparing.so_far()) and _document(so_far, Profiled())
        # The comparison must leave the experiment its time.
        with session.at_most(budget / 4 if session.request.test else budget):
            comparison = comparing.measure()
        a, b = comparing.sides
        builds = partial(builds_of_setups, a.built, b.built, partial(session.build, builder))
        return _explained(session, comparison, (a, b), builds)

    return Job(session, plans, steps)


def _of_results(session: Session) -> Job[Explanation]:
    request, runs = session.request, list(map(load_run, session.request.results))
    replays = trusted_replays(request, runs) if request.test else []
    # Other hardware or another param is a difference to explain, and no reason to stop.
    comparison = compare_saved(runs[0], runs[1], request.threshold, rules=Rules(if_confounded="undecided"))

    def steps() -> Explanation:
        gaps = _gaps(comparison)
        if not (request.test and gaps):
            is_own = any(isinstance(each, CodeDefinition) for each in runs[0].definitions.values())
            profiled = Profiled(why_no_functions=_NOT_BUILT if gaps and is_own else None)
            return _document(comparison, profiled, notes=[_NO_GAP] * request.test, has_ended=True)
        session.so_far = lambda: _document(comparison, Profiled())
        session.check_devices(replays)
        builder = session.builder(replays)
        a, b = (session.side(builder, replay) for replay in replays)
        builds = partial(builds_of_results, a.built, b.built, partial(session.build, builder))
        return _explained(session, comparison, (a, b), builds)

    preview = f"Both results can be read. {'--test would rebuild them' if request.test else 'Nothing would be built'}."
    return Job(session, [], steps, preview)


def _explained(
    session: Session, comparison: Comparison, sides: tuple[Side, Side], builds_of: Callable[[], Builds]
) -> Explanation:
    """With --test, each gap is shared out among the differences."""
    experiments: list[Experiment] = []
    profiled, gaps = _profiled(session, comparison, sides), _gaps(comparison)
    session.so_far = lambda: _document(comparison, profiled, experiments)
    if session.request.test and gaps:
        session.can_resume = False  # a journal replays only the comparison
        builds = builds_of()
        for case in gaps:
            experiments.append(Experiment(session, case, Ablation(sides, _tasks(sides, case), builds), len(gaps)))
            experiments[-1].run()
    return _document(comparison, profiled, experiments, [_NO_GAP] * (session.request.test and not gaps), has_ended=True)


def _profiled(session: Session, comparison: Comparison, sides: tuple[Side, Side]) -> Profiled:
    """Of the user's case with the largest gap. A script's whole run comes after its own cases."""
    unsettled = [case for case in comparison.cases if case.verdict in ("undecided", "incomparable") and case.pairs]
    cases = [(case, _tasks(sides, case)) for case in _gaps(comparison) or _by_size(unsettled)]
    own = [(case, tasks) for case, tasks in cases if not tasks[0].workload.is_defined_here]
    if not own:
        has_own_work = any(not task.workload.is_defined_here for task in sides[0].tasks)
        return Profiled(why_no_functions="No case of your own has a gap." if has_own_work else None)
    case, tasks = min(own, key=lambda each: each[1][0].workload.is_summary)
    return changed_functions(session, sides, tasks, case.pairs)


def _document(
    comparison: Comparison,
    profiled: Profiled,
    experiments: Sequence[Experiment] = (),
    notes: Sequence[str] = (),
    has_ended: bool = False,
) -> Explanation:
    a, b, operators = comparison.a, comparison.b, compared_operators(comparison)
    differences = ranked_differences(
        a, b, [(case.workload, case.b_workload or case.workload) for case in comparison.cases]
    )
    fields = [] if comparison.paired else [difference.field for difference in differences]
    return Explanation(
        kind="explanation",
        schema_version=1,
        complete=has_ended and comparison.complete,
        paired=comparison.paired,
        a=a,
        b=b,
        cases=comparison.cases,
        differences=differences,
        operators=operators,
        causes=[cause for experiment in experiments for cause in experiment.causes],
        unexplained=[experiment.remainder for experiment in experiments],
        untestable=[each for each in fields if each.startswith(_BEYOND_ONE_MACHINE)],
        warnings=[
            *comparison.warnings,
            *notes,
            *([] if operators or profiled.functions_of else [_no_profile(comparison)]),
        ],
        command=comparison.command,
        **profiled.profile_fields,
    )


def _gaps(comparison: Comparison) -> list[ComparedCase]:
    return _by_size(filter(_has_gap, comparison.cases))


def _by_size(cases: Iterable[ComparedCase]) -> list[ComparedCase]:
    return sorted(cases, key=lambda case: -abs(math.log(case.ratio or 1)))


def _has_gap(case: ComparedCase) -> bool:
    """Saved results settle little, so their estimate is enough to ask."""
    is_large = case.ratio is not None and abs(math.log(case.ratio)) > math.log1p(case.threshold)
    return case.verdict in ("slower", "faster", "larger", "smaller") or (
        case.verdict == "undecided" and not case.pairs and is_large
    )


def _tasks(sides: tuple[Side, Side], case: ComparedCase) -> tuple[Task, Task]:
    """A figure that the work itself gives is read from timed processes, whatever it measures."""
    a, b = _task(sides[0], case.workload, case.params), _task(sides[1], case.workload, case.b_params or case.params)
    measure = MEASURES[case.measure] if a.workload.figure is None else TIME
    return a.on(measure), b.on(measure)


def _task(side: Side, workload: str, params: Params) -> Task:
    return next(task for task in side.tasks if task.workload.name == workload and params.items() <= task.params.items())


def _no_profile(comparison: Comparison) -> str:
    advice = "" if comparison.paired else " `pinbench run --profile` saves one, and `explain` makes one for two setups."
    return f"There is no table of operators, since the sides do not both have a profile.{advice}"
