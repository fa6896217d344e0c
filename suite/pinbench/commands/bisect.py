"""`pinbench bisect`: find what changed each case between two refs, and keep the document up to date on disk."""

import dataclasses
import datetime
import functools
import importlib.metadata
import math
from collections.abc import Iterator, Sequence
from typing import Any

from pinbench.build.pinning import unshared_pins
from pinbench.commands.build_pool import BuildPool, names_of
from pinbench.commands.case_search import CaseSearch, Finding
from pinbench.commands.differences import build_differences
from pinbench.commands.history import History, Revision
from pinbench.commands.measures import (
    Glance,
    Glances,
    asked_measures,
    check_some_are_asked,
    give_up_glances,
    median_figures,
    most_pairs,
    refusal,
    threshold_of,
)
from pinbench.commands.verdicts import not_judged, of_evidence, unjudged_case, worded
from pinbench.measure.audit import run_warnings
from pinbench.measure.machine import observe_hardware
from pinbench.measure.pairs import PairError
from pinbench.request import Request
from pinbench.request.measures import TIME, Measure
from pinbench.results.bisection import Bisection, Culprit, SearchedCase
from pinbench.results.comparison import MeasureVerdict, PairRatios, operator_changes
from pinbench.results.recipe import Recipe
from pinbench.results.run import Operator
from pinbench.session import Job, Session
from pinbench.stats.evidence import Look
from pinbench.stats.search import MOST_PAIRS, why_undecided
from pinbench.system.privacy import scrub, scrub_variables
from pinbench.system.units import format_figure
from pinbench.workloads import Task
from pinbench.workloads.selection import selection_of

_DEFAULT_BUDGET_SECONDS = 2 * 3600


def prepare(request: Request) -> Job[Bisection]:
    session = Session(request, _DEFAULT_BUDGET_SECONDS)
    selection, history = selection_of(request), History(request.setups[0], request.setups[1], request.skip)
    session.request = dataclasses.replace(request, setups=tuple(history.ends), shared=history.ends[0].options)
    pool = BuildPool(session, history, selection)
    if not selection.unlisted:
        request.threshold.check(task.workload.name for task in pool.ends[0].known_tasks)

    def steps() -> Bisection:
        session.check_devices(pool.ends)
        bisecting = Bisecting(pool)
        session.so_far = bisecting.document
        for search in bisecting.searches:
            search.compare_ends()
        for search in bisecting.searches:
            search.search()
        bisecting.glance()
        bisecting.profile_culprits()
        document = bisecting.document(complete=True)
        # Unlike a comparison, which more pairs only sharpen, a search has no answer until it ends.
        session.finish(document, keeps_journal=session.is_out_of_time)
        return document

    releases = [] if history.old.is_commit else history.releases()
    return Job(
        session, pool.ends, steps, f"The releases to search: {', '.join(map(str, releases))}" if releases else None
    )


class Bisecting:
    """A bisection as it forms. Its constructor builds the two ends."""

    def __init__(self, pool: BuildPool) -> None:
        self._pool, self._history, self._request = pool, pool.history, pool.session.request
        ends, thresholds = (self._history.old, self._history.new), self._request.threshold
        sides = list(map(pool.side, ends))
        thresholds.check(workload.name for workload in sides[0].workloads)
        self._hardware = observe_hardware(sides[0].gpus)
        self._started, self._seconds_before = datetime.datetime.now(datetime.UTC).replace(microsecond=0), 0.0
        if isinstance(earlier := pool.session.resume(sides, [each.name for each in self._request.measure]), Bisection):
            self._started, self._seconds_before = earlier.started, earlier.measuring_seconds
            pool.resume(earlier)
        for point in ends:
            pool.visit(point, must_work=True)
        request = self._request
        check_some_are_asked(request, sides[0].tasks)
        tasks = [task.on(measure) for task in sides[0].tasks for measure in asked_measures(request, task)]
        self.searches = [
            CaseSearch(task, threshold_of(request, task, task.measure), len(tasks), pool) for task in tasks
        ]
        self._glances: dict[str, list[Glance]] = {}
        self._profiles: dict[tuple[str, Revision], list[Operator]] = {}

    def glance(self) -> None:
        """Where the time has not changed, something else may have."""
        glances = Glances(self._pool.session, len(self.searches))
        for search in self.searches:
            if search.ends and not (search.has_changed or search.other_output):
                take_pair = functools.partial(self._glance_at, search.task)
                self._glances[search.task.label] = glances.of(search.task, search.ends, take_pair)
        glances.take([each for own in self._glances.values() for each in own])

    def _glance_at(self, task: Task, measure: Measure, look: Look | None) -> PairRatios | None:
        try:
            return self._pool.unrecorded_pair(task.on(measure), self._history.old, self._history.new, look)
        except PairError:
            give_up_glances(self._glances[task.label], measure)
            return None

    def profile_culprits(self) -> None:
        for search in (search for search in self.searches if search.task.measure == TIME):
            for point in {point for finding in search.findings for point in (finding.before, finding.candidates[-1])}:
                self._profiles[search.task.label, point] = self._pool.profile(search.task, point)

    def document(self, complete: bool = False) -> Bisection:
        pool, side = self._pool, self._pool.side(self._history.old)
        culprits = [self._culprit(search, finding) for search in self.searches for finding in search.findings]
        cases = list(map(self._case, self.searches))
        is_flat = {case.verdict for case in cases} - {"unsupported"} == {"same"}
        is_flat &= not any(case.alarm for case in cases)
        builds = [visit.build for visit in pool.visits.values() if visit.build]
        warnings = (warning for build in builds for warning in run_warnings(build, self._hardware, side.settings))
        return Bisection(
            kind="bisection",
            schema_version=1,
            pinbench_version=importlib.metadata.version("pinbench"),
            started=self._started,
            complete=complete and all(case.alarm != "unmeasured" for case in cases),
            old=self._history.setup(self._history.old).recorded(),
            new=self._history.setup(self._history.new).recorded(),
            outcome="found" if culprits else "no-change" if is_flat else "undecided",
            culprits=sorted(culprits, key=lambda culprit: -abs(math.log(culprit.ratio))),
            builds=len(pool.visits),
            measuring_seconds=self._seconds_before + pool.session.measuring_seconds,
            cases=cases,
            visits=list(pool.visits.values()),
            measurements=list(pool.measurements.values()),
            failures=list(pool.failures.values()),
            runtime=side.built.environment.info.model_copy(update={"image": None, "image_id": None}),
            hardware=self._hardware,
            settings=side.settings.model_copy(update={"variables": scrub_variables(side.settings.variables)}),
            definitions={workload.name: workload.definition for workload in side.workloads},
            sources={key: files for workload in side.workloads for key, files in workload.sources.items()},
            warnings=list(dict.fromkeys(warnings)),
            command=self._request.command_line(),
        )

    def _case(self, search: CaseSearch) -> SearchedCase:
        task, ends = search.task, search.ends
        keys = [(task.label, point.ref) for point in (self._history.old, self._history.new)]
        failures = [] if ends else list(filter(None, map(self._pool.failures.get, keys)))
        failure = min(failures, key=lambda each: each.status != "failed", default=None)
        fields: dict[str, Any] = {
            "verdict": worded(ends.verdict, task.measure) if ends else failure.status if failure else "undecided",
            "ratio": math.exp(ends.estimate) if ends and ends.pairs else None,
            "interval": tuple(map(math.exp, interval)) if ends and (interval := ends.interval) else None,
            "basis": ends.basis if ends else None,
            "drift": None if (drift := search.drift) is None else math.exp(drift),
            "reason": f"On {failure.ref}: {failure.error}" if failure else None,
        }
        if reason := refusal(task, task.measure):
            fields |= {"verdict": "unsupported", "reason": reason}
        elif failure and failure.status == "unsupported" and failure.ref == self._history.new.ref:
            fields["alarm"] = "lost"
        elif search.other_output:
            fields |= {"verdict": "incomparable", "reason": search.other_output}
        elif ends and ends.verdict == "undecided":
            most = int(min(MOST_PAIRS, most_pairs(self._request, task)))
            fields["reason"] = f"The two ends could not be told apart, because {why_undecided(ends, most)}."
            fields["alarm"] = "far-slower" if ends.is_far_slower else None if ends.pairs else "unmeasured"
        return SearchedCase(
            **names_of(task),
            measures={
                each.measure.name: self._glanced(each)
                for each in self._glances.get(task.label, ())
                if each.evidence.pairs
            },
            threshold=search.threshold,
            open_ranges=search.open_ranges,
            warnings=search.warnings,
            **fields,
        )

    def _glanced(self, glance: Glance) -> MeasureVerdict:
        case = unjudged_case("", ({}, {}), glance.evidence.threshold, **of_evidence(glance.evidence, glance.measure))
        return not_judged(case, glance.command(self._request))

    def _figures_note(self, task: Task, ends: Sequence[Revision]) -> Iterator[str]:
        measured = self._pool.measurements.get((task.label, ends[0].ref, ends[1].ref))
        if measured and measured.pairs[0].figures:
            a, b = median_figures(measured.pairs)
            before, after, floor = (format_figure(each, task.measure.unit) for each in (a, b, task.measure.floor))
            bound = f" In the ratio, anything under {floor} counts as that." * (min(a, b) < task.measure.floor)
            yield f"It goes from {before} to {after}.{bound}"

    def _culprit(self, search: CaseSearch, finding: Finding) -> Culprit:
        ends = [finding.before, finding.candidates[-1]]
        sign = -1 if finding.is_missing_from_new else 1
        low, high = sorted(math.exp(sign * bound) for bound in finding.step.interval)
        builds = [build for point in ends if (build := self._pool.visits[point.ref].build)]
        before, after = (self._profiles.get((search.task.label, point), []) for point in ends[::sign])
        measure = (search.task.measure,) if search.task.measure.process != "timed" else ()
        confirming = dataclasses.replace(
            self._request.naming(map(self._history.setup, ends[::sign])), name="compare", budget=None, measure=measure
        )
        recipes = [build.recipe for build in builds if build.recipe]
        old, new = (None if point.is_commit else self._pool.commit_of(point) for point in ends)
        commits = (old, new) if old and new else None
        return Culprit(
            **names_of(search.task),
            candidates=[point.ref for point in finding.candidates],
            subjects=[self._history.subject(point) for point in finding.candidates if point.is_commit],
            before=finding.before.ref,
            commits=commits,
            ratio=math.exp(finding.log_ratio),
            interval=(low, high),
            probability=finding.step.probability,
            confirming_pairs=finding.step.pairs,
            command=confirming.command_line(),
            notes=[*self._figures_note(search.task, ends), *map(scrub, finding.notes), *_coincidences(*recipes)],
            differences=build_differences(builds[::sign][0], builds[::sign][1], search.task.workload.is_defined_here),
            operators=operator_changes(search.task.workload.name, search.task.params, before, after),
        )


def _coincidences(before: Recipe, after: Recipe) -> Iterator[str]:
    """What else changed at the same step."""
    changes = {"dependencies": [before.lock, after.lock]}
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
