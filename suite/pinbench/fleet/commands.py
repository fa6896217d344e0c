"""From the options of `run`, `compare` and `bisect` to their jobs, for the command line and the Python API alike."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

from pinbench.builds.options import SetupOptions
from pinbench.builds.setup import parse_setups
from pinbench.fleet.overwriting import check_output, inputs_of
from pinbench.investigate import bisect as bisecting
from pinbench.investigate import compare as comparing
from pinbench.investigate.accepting import Accepted
from pinbench.investigate.history import History
from pinbench.investigate.thresholds import Thresholds
from pinbench.measure.run import RunJob
from pinbench.measure.side import PlannedSide, plan_run
from pinbench.measure.time_limits import TimeLimits
from pinbench.results.bisection import Bisection
from pinbench.results.comparison import Comparison
from pinbench.results.run import Run, Runs
from pinbench.results.schema import Document
from pinbench.runtimes.runtime import Runtime
from pinbench.system.errors import UsageError, nearest
from pinbench.workloads.selection import Selection

Made_co = TypeVar("Made_co", bound=Document, covariant=True)
_PLACES = ("here", "slurm")


class Job(Protocol[Made_co]):
    @property
    def document(self) -> Made_co | None: ...

    @property
    def can_resume(self) -> bool: ...

    def run(self) -> Made_co: ...


@dataclass(frozen=True)
class Prepared(Generic[Made_co]):
    """Bad input has been refused, and nothing built."""

    job: Job[Made_co]
    sides: Sequence[PlannedSide]


@dataclass(frozen=True)
class Measuring:
    """The options that the three commands share."""

    shared: SetupOptions
    selection: Selection
    runtime: Runtime
    budget: str | float | None
    timeout: str | float | None
    output: Path | None
    on: str | None

    def __post_init__(self) -> None:
        check_output(self.output)

    @property
    def choosing_words(self) -> list[str]:
        """The options that make no sense for saved results."""
        return [*self.selection.words, *self.shared.words, *["--on"] * self.on_slurm]

    @property
    def on_slurm(self) -> bool:
        place = str(self.on or "here").lower()
        if place not in _PLACES:
            raise UsageError(f"--on has no place {self.on!r}. {nearest(place, _PLACES)}")
        return place == "slurm"

    def placed(self, job: Job[Made_co], sides: Sequence[PlannedSide], words: Sequence[str]) -> Prepared[Made_co]:
        """`words` are the command that does the same job on a node."""
        check_output(self.output, inputs_of(sides))
        if not self.on_slurm:
            return Prepared(job, sides)
        from pinbench.fleet.remote import RemoteJob

        return Prepared(RemoteJob[Any](words, sides, self.runtime, self.output), sides)


def prepare_run(
    setups: Sequence[str], commit: str | None, steps: int | None, plan: Path | None, rows: str | None, how: Measuring
) -> Prepared[Run | Runs]:
    check_plan_options(
        plan, rows, [*setups, commit and "--commit", steps and "--steps", *how.selection.words], how.shared
    )
    if plan:
        return _prepare_plan(plan, rows, how)
    limits = TimeLimits.parse(how.budget, how.timeout)
    sides = plan_run(parse_setups(setups, how.shared, commit), steps, how.selection)
    options = [*how.selection.words, *how.runtime.words, *limits.words]
    return how.placed(RunJob(sides, how.runtime, how.output, limits), sides, ["run", *_fixed(sides), *options])


def _prepare_plan(path: Path, rows: str | None, how: Measuring) -> Prepared[Runs]:
    from pinbench.fleet.plan import Plan
    from pinbench.fleet.plan_job import PlanJob

    plan, limits = Plan(path, how.shared), TimeLimits.parse(how.budget, how.timeout)
    job = PlanJob(plan, plan.chosen_rows(rows), how.runtime, how.output, limits, how.on_slurm)
    sides, output = [side for part in job.parts for side in part.sides], how.output and how.output.absolute()
    check_output(output, [path])
    with plan.inside():
        check_output(output, inputs_of(sides))
    return Prepared(job, sides)


def check_plan_options(plan: Path | None, rows: str | None, others: Sequence[object], shared: SetupOptions) -> None:
    if rows is not None and not plan:
        raise UsageError("--rows chooses among the rows of --plan. Give that too.")
    building = dataclasses.replace(shared, set=(), threads=None, device=None).words
    for word in filter(None, (*others, *building) if plan else ()):
        raise UsageError(
            f"The plan says what is measured, so put {word} there. Only --set, --threads and --device beat it."
        )


def prepare_comparison(
    a: str, b: str, threshold: Sequence[str], accepted: Accepted, plan_file: Path | None, how: Measuring
) -> Prepared[Comparison]:
    shared, selection = how.shared, how.selection
    if plan_file:
        from pinbench.fleet.plan import Plan

        if selection.words not in ([], ["--profile"]):
            raise UsageError(f"The plan says what is measured, so leave out {selection.words[0]}.")
        check_output(how.output, [plan_file])
        plan = Plan(plan_file)
        selection, assignments = plan.for_comparing(selection.profile)
        shared = dataclasses.replace(shared, set=(*assignments, *shared.set))
        threshold = [*plan.thresholds.typed, *threshold]
    limits = TimeLimits.parse(how.budget, how.timeout, comparing.DEFAULT_BUDGET_SECONDS)
    sides = comparing.plan_comparison(a, b, shared, selection)
    job = comparing.CompareJob(sides, how.runtime, how.output, limits, Thresholds(threshold), accepted)
    return how.placed(job, sides, ["compare", *_fixed(sides), *job.options])


def prepare_bisection(
    history: History, threshold: Sequence[str], first_parent: bool, how: Measuring
) -> Prepared[Bisection]:
    limits = TimeLimits.parse(how.budget, how.timeout, bisecting.DEFAULT_BUDGET_SECONDS)
    job = bisecting.BisectJob(
        history, how.selection, how.runtime, how.output, limits, Thresholds(threshold), first_parent
    )
    return how.placed(job, job.ends, ["bisect", *map(str, history.ends), *job.options])


def _fixed(sides: Sequence[PlannedSide]) -> list[str]:
    return [str(side.resolved.fixed_setup) for side in sides]
