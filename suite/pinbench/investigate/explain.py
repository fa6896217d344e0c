"""`pinbench explain`: what differs between two sides, which operators changed, and which difference is the cause."""

import math
from collections.abc import Callable
from pathlib import Path

from pinbench.investigate.compare import CompareJob
from pinbench.investigate.experiment import Clock, Experiment
from pinbench.investigate.mixtures import Builds, Mixtures, builds_of_results, builds_of_setups, whole_builds
from pinbench.investigate.revival import Revival
from pinbench.investigate.suspects import suspects
from pinbench.measure.journal import Keeper
from pinbench.measure.side import Side
from pinbench.results.comparison import ComparedCase, Comparison, compared_operators
from pinbench.results.explanation import Explanation
from pinbench.results.run import Params
from pinbench.runtimes.runtime import Runtime
from pinbench.system import progress
from pinbench.system.machine_lock import machine_lock
from pinbench.workloads.workload import Task

_BEYOND_ONE_MACHINE = ("hardware.", "runtime.", "build.libraries.libc")
Bench = Callable[[], tuple[tuple[Side, Side], Builds]]
"""Builds the two sides of an experiment."""


def bench_of_setups(job: CompareJob) -> Bench:
    def bench() -> tuple[tuple[Side, Side], Builds]:
        a, b = job.sides
        return (a, b), builds_of_setups(a.built, b.built, job.builder)

    return bench


def bench_of_results(a: Revival, b: Revival, runtime: Runtime, timeout_seconds: float) -> Bench:
    def bench() -> tuple[tuple[Side, Side], Builds]:
        for revival in (a, b):
            revival.check_devices(runtime)
        one, other = (revival.side(revival.build(runtime), timeout_seconds) for revival in (a, b))
        return (one, other), builds_of_results(a, b, whole_builds(one.built, other.built), runtime)

    return bench


class ExplainJob:
    can_resume = False

    def __init__(
        self, compared: Comparison | CompareJob, bench: Bench | None, output: Path | None, budget_seconds: float
    ) -> None:
        """With a bench, it makes the experiment."""
        self._compared, self._bench = compared, bench
        self._clock, self._keeper = Clock(budget_seconds), Keeper(output)
        self._comparison: Comparison | None = None
        self._experiments: list[Experiment] = []
        self._notes: list[str] = []

    @property
    def document(self) -> Explanation | None:
        comparison = self._comparison or (self._compared.document if isinstance(self._compared, CompareJob) else None)
        return self._document(comparison, has_ended=False) if comparison else None

    def run(self) -> Explanation:
        with self._keeper.saving_on_failure(lambda: self.document):
            self._comparison = self._compared.run() if isinstance(self._compared, CompareJob) else self._compared
            self._clock.seconds -= sum(pair.seconds for case in self._comparison.cases for pair in case.pairs)
            if self._bench:
                self._test(self._comparison, self._bench)
            document = self._document(self._comparison, has_ended=True)
            self._keeper.finish(document)
        progress.clear()
        return document

    def _test(self, comparison: Comparison, bench: Bench) -> None:
        gaps = sorted(filter(_has_gap, comparison.cases), key=lambda case: -abs(math.log(case.ratio or 1)))
        if not gaps:
            self._notes.append("No case has a gap to explain, so nothing was tested.")
            return
        with machine_lock():
            (a, b), builds = bench()
            for case in gaps:
                tasks = _task(a, case.workload, case.params), _task(b, case.workload, case.b_params or case.params)
                self._experiments.append(Experiment(case, Mixtures((a, b), tasks, builds), len(gaps), self._clock))
                for _ in self._experiments[-1].steps():
                    self._keeper.save(lambda: self.document)

    def _document(self, comparison: Comparison, has_ended: bool) -> Explanation:
        a, b = comparison.a, comparison.b
        differences = suspects(a, b, [(case.workload, case.b_workload or case.workload) for case in comparison.cases])
        command = comparison.command and comparison.command.replace(" --profile", "")
        fields = [difference.field for difference in differences]
        operators = compared_operators(comparison)
        notes = [*self._notes, *([] if operators else [_no_profile(comparison)])]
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
            causes=[cause for experiment in self._experiments for cause in experiment.causes],
            unexplained=[experiment.remainder for experiment in self._experiments],
            untestable=[] if comparison.paired else [each for each in fields if each.startswith(_BEYOND_ONE_MACHINE)],
            warnings=[*comparison.warnings, *notes],
            command=command and command.replace("compare", "explain", 1) + " --test" * bool(self._bench),
        )


def _has_gap(case: ComparedCase) -> bool:
    """Saved results settle little, so their estimate is enough to ask."""
    is_large = case.ratio is not None and abs(math.log(case.ratio)) > math.log1p(case.threshold)
    return case.verdict in ("slower", "faster") or (case.verdict == "undecided" and not case.pairs and is_large)


def _task(side: Side, workload: str, params: Params) -> Task:
    return next(task for task in side.tasks if task.workload.name == workload and params.items() <= task.params.items())


def _no_profile(comparison: Comparison) -> str:
    advice = "" if comparison.paired else " `pinbench run --profile` saves one, and `explain` makes one for two setups."
    return f"There is no table of operators, since the sides do not both have a profile.{advice}"
