"""A finding as the document gives it: with the commands that confirm it, and what else changed at its step."""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence

from pinbench.build.pinning import unshared_pins
from pinbench.commands.build_pool import BuildPool, names_of
from pinbench.commands.differences import build_differences
from pinbench.commands.environments import PackageHistory
from pinbench.commands.level import Revision
from pinbench.commands.line_search import Finding
from pinbench.commands.measures import median_figures
from pinbench.request.measures import TIME
from pinbench.results.bisection import Culprit, OuterCulprit
from pinbench.results.comparison import operator_changes
from pinbench.results.functions import Profiled
from pinbench.results.recipe import Recipe
from pinbench.results.run import Operator
from pinbench.system.privacy import scrub
from pinbench.system.units import format_figure
from pinbench.workloads import Task


class Culprits:
    def __init__(self, pool: BuildPool) -> None:
        self._pool = pool
        self._operators: dict[tuple[str, str], list[Operator]] = {}
        self._functions: dict[tuple[str, str, str], Profiled] = {}

    def profile(self, task: Task, finding: Finding) -> None:
        a, b = _ends(finding)
        self._functions[task.label, a.key, b.key] = self._pool.changed_functions(task, a, b)
        for point in _ends(finding) if task.measure == TIME else ():
            if (task.label, point.key) not in self._operators:
                self._operators[task.label, point.key] = self._pool.profile(task, point)

    def of(self, task: Task, finding: Finding) -> Culprit:
        ends, level, sign = _ends(finding), finding.before.level, -1 if finding.is_missing_from_new else 1
        low, high = sorted(math.exp(sign * bound) for bound in finding.step.interval)
        builds = [build for point in ends if (build := self._pool.visits[point.key].build)]
        before, after = (self._operators.get((task.label, point.key), []) for point in ends)
        old, new = (None if point.is_commit or level.package else self._pool.commit_of(point) for point in ends[::sign])
        recipes = [build.recipe for build in builds[::sign] if build.recipe]
        notes = [
            *self._figures_note(task, ends[::sign]),
            *finding.caveats,
            *(
                scrub(note)
                for each in (finding, *finding.above)
                for note in each.notes
                if each is finding or each.before.is_commit
            ),
            *(
                ()
                if level.is_among_packages
                else _coincidences(*recipes, are_searched=finding.has_searched_dependencies)
            ),
        ]
        command, standalone = self._commands(task, finding)
        return Culprit(
            **names_of(task),
            **dict(_named(finding, finding.candidates)),
            **self._functions.get((task.label, ends[0].key, ends[1].key), Profiled()).profile_fields,
            moves_with=level.companions(*ends[::sign]) if isinstance(level, PackageHistory) else {},
            together_with=list(finding.together_with),
            within=[_named(each, each.blamed) for each in _within(finding)],
            visits=(finding.before.key, finding.candidates[-1].key),
            commits=(old, new) if old and new else None,
            is_missing_from_new=finding.is_missing_from_new,
            interval=(low, high),
            probability=finding.step.probability,
            confirming_pairs=finding.step.pairs,
            command=command,
            standalone_command=standalone if standalone != command else None,
            notes=notes,
            differences=build_differences(builds[0], builds[1], task.workload.is_defined_here),
            operators=operator_changes(task.workload.name, task.params, before, after),
        )

    def _commands(self, task: Task, finding: Finding) -> tuple[str, str]:
        """Of the lowest level that two setups can name."""
        typed = next(each for each in (finding, *finding.above[::-1]) if each.before.level.can_be_typed(each.before))
        measure = (task.measure,) if task.measure.process != "timed" else ()
        request = dataclasses.replace(self._pool.session.request, name="compare", budget=None, measure=measure)
        a, b = _ends(typed)
        if not a.level.is_among_packages:
            return (request.naming([a.setup, b.setup]).command_line(),) * 2
        standalone = request.naming_briefly(a.level.standalone(a), b.level.standalone(b))
        return request.naming_briefly(a.setup, b.setup).command_line(), standalone.command_line()

    def _figures_note(self, task: Task, ends: Sequence[Revision]) -> Iterator[str]:
        measured = self._pool.measurements.get((task.label, ends[0].key, ends[1].key))
        if measured and measured.pairs[0].figures:
            a, b = median_figures(measured.pairs)
            before, after, floor = (format_figure(each, task.measure.unit) for each in (a, b, task.measure.floor))
            bound = f" In the ratio, anything under {floor} counts as that." * (min(a, b) < task.measure.floor)
            yield f"It goes from {before} to {after}.{bound}"


def _ends(finding: Finding) -> list[Revision]:
    """In the order of its ratio."""
    return [finding.before, finding.candidates[-1]][:: -1 if finding.is_missing_from_new else 1]


def _within(finding: Finding) -> list[Finding]:
    """Without a package that only took the guilty one along."""
    wider = (each for each, lower in itertools.pairwise((*finding.above, finding)) if lower.narrows(each))
    return [each for each in wider if each.before.level.package in (None, finding.before.level.package)]


def _named(finding: Finding, candidates: Sequence[Revision]) -> OuterCulprit:
    level = finding.before.level
    return OuterCulprit(
        package=level.package,
        submodule=level.submodule,
        before=finding.before.ref,
        candidates=[point.ref for point in candidates],
        subjects=[level.subject(point) for point in candidates if point.is_commit],
        ratio=math.exp(finding.log_ratio),
    )


def _coincidences(before: Recipe, after: Recipe, *, are_searched: bool) -> Iterator[str]:
    """What else changed at the same step. `are_searched` is about its dependencies."""
    changes = {} if are_searched else {"dependencies": [before.lock, after.lock]}
    if (one := before.compilation) and (other := after.compilation):
        changes["toolchain"] = [
            each.toolchain.model_copy(update={"wheels": [*each.toolchain.wheels, *each.tools]}) for each in (one, other)
        ]
        if (one.era, one.flags, one.patches) != (other.era, other.flags, other.patches):
            yield "The build's recipe changes at this step too (era, flags or patches), and may be the cause."
    elif before.compilation or after.compilation:
        yield "One side of this step is a published wheel and the other was compiled, which may be the cause."
    for what, locks in changes.items():
        if pins := unshared_pins(locks):
            listed = ", ".join(f"{name} {' to '.join(versions)}" for name, versions in list(pins.items())[:6])
            yield f"This step coincides with a change of {what}, which may be the cause: {listed}."
