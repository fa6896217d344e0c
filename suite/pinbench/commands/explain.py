"""`pinbench explain`: what differs between two sides, which operators changed, and which difference is the cause."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from functools import partial

from pinbench.commands.ablation import Ablation, Builds, builds_of_results, builds_of_setups
from pinbench.commands.compare import DEFAULT_BUDGET_SECONDS, Comparing, plan_comparison
from pinbench.commands.differences import ranked_differences
from pinbench.commands.experiment import Experiment
from pinbench.commands.replay import trusted_replays
from pinbench.commands.saved import compare_saved, load_run
from pinbench.commands.verdicts import Rules
from pinbench.measure.side import Side
from pinbench.request import Request
from pinbench.results.comparison import ComparedCase, Comparison, Explanation, compared_operators
from pinbench.results.run import Params
from pinbench.session import Job, Session
from pinbench.workloads import Task
from pinbench.workloads.selection import selection_of

_TESTING_SECONDS = 2 * 3600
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
        session.so_far = lambda: (so_far := comparing.so_far()) and _document(so_far)
        # The comparison must leave the experiment its time.
        with session.at_most(budget / 4 if session.request.test else budget):
            comparison = comparing.measure()
        a, b = comparing.sides
        return _tested(
            session, comparison, lambda: ((a, b), builds_of_setups(a.built, b.built, partial(session.build, builder)))
        )

    return Job(session, plans, steps)


def _of_results(session: Session) -> Job[Explanation]:
    request, runs = session.request, list(map(load_run, session.request.results))
    replays = trusted_replays(request, runs) if request.test else []
    # Other hardware or another param is a difference to explain, and no reason to stop.
    comparison = compare_saved(runs[0], runs[1], request.threshold, rules=Rules(if_confounded="undecided"))

    def rebuilt() -> tuple[tuple[Side, Side], Builds]:
        session.check_devices(replays)
        builder = session.builder(replays)
        a, b = (session.side(builder, replay) for replay in replays)
        return (a, b), builds_of_results(a.built, b.built, partial(session.build, builder))

    preview = f"Both results can be read. {'--test would rebuild them' if request.test else 'Nothing would be built'}."
    return Job(session, [], lambda: _tested(session, comparison, rebuilt), preview)


def _tested(
    session: Session, comparison: Comparison, built: Callable[[], tuple[tuple[Side, Side], Builds]]
) -> Explanation:
    """With --test, each gap is shared out among the differences."""
    experiments: list[Experiment] = []
    session.so_far = lambda: _document(comparison, experiments)
    gaps = sorted(filter(_has_gap, comparison.cases), key=lambda case: -abs(math.log(case.ratio or 1)))
    if session.request.test and gaps:
        session.can_resume = False  # a journal replays only the comparison
        (a, b), builds = built()
        for case in gaps:
            tasks = _task(a, case.workload, case.params), _task(b, case.workload, case.b_params or case.params)
            experiments.append(Experiment(session, case, Ablation((a, b), tasks, builds), len(gaps)))
            experiments[-1].run()
    notes = ["No case has a gap to explain, so nothing was tested."] * (session.request.test and not gaps)
    return _document(comparison, experiments, notes, has_ended=True)


def _document(
    comparison: Comparison, experiments: Sequence[Experiment] = (), notes: Sequence[str] = (), has_ended: bool = False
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
        warnings=[*comparison.warnings, *notes, *([] if operators else [_no_profile(comparison)])],
        command=comparison.command,
    )


def _has_gap(case: ComparedCase) -> bool:
    """Saved results settle little, so their estimate is enough to ask."""
    is_large = case.ratio is not None and abs(math.log(case.ratio)) > math.log1p(case.threshold)
    return case.verdict in ("slower", "faster", "larger", "smaller") or (
        case.verdict == "undecided" and not case.pairs and is_large
    )


def _task(side: Side, workload: str, params: Params) -> Task:
    return next(task for task in side.tasks if task.workload.name == workload and params.items() <= task.params.items())


def _no_profile(comparison: Comparison) -> str:
    advice = "" if comparison.paired else " `pinbench run --profile` saves one, and `explain` makes one for two setups."
    return f"There is no table of operators, since the sides do not both have a profile.{advice}"
