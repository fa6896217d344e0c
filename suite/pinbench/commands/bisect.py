"""`pinbench bisect`: find what changed each case between two ends, and keep the document up to date on disk."""

import dataclasses
import datetime
import functools
import importlib.metadata
import math
from typing import Any

from pinbench.build.sources.repository import is_url, open_repository
from pinbench.commands.build_pool import BuildPool, names_of
from pinbench.commands.case_search import CaseSearch
from pinbench.commands.culprits import Culprits
from pinbench.commands.environments import Upgrade
from pinbench.commands.history import History
from pinbench.commands.measures import (
    Glance,
    Glances,
    asked_measures,
    check_some_are_asked,
    give_up_glances,
    most_pairs,
    refusal,
    threshold_of,
)
from pinbench.commands.verdicts import not_judged, of_evidence, unjudged_case, worded
from pinbench.measure.audit import run_warnings
from pinbench.measure.machine import observe_hardware
from pinbench.measure.starts import PairError
from pinbench.request import Request
from pinbench.request.measures import TIME, Measure
from pinbench.request.setup import ENV
from pinbench.results.bisection import Bisection, SearchedCase
from pinbench.results.comparison import MeasureVerdict, PairRatios
from pinbench.session import Job, Session
from pinbench.stats.evidence import Look
from pinbench.stats.search import MOST_PAIRS, why_undecided
from pinbench.system.privacy import scrub_variables
from pinbench.workloads import Task
from pinbench.workloads.selection import selection_of

_DEFAULT_BUDGET_SECONDS = 2 * 3600


def prepare(request: Request) -> Job[Bisection]:
    session = Session(request, _DEFAULT_BUDGET_SECONDS)
    selection, (old, new) = selection_of(request), request.setups
    for location in filter(None, [*request.repo_of.values(), old.options.repo if old.target == ENV else None]):
        if not is_url(location):
            open_repository(location)  # a mistyped path is refused now, and not after the search
    if ENV in (old.target, new.target):
        history: History | Upgrade = Upgrade(old, new, request.skip)
    else:
        history = History(old, new, request.skip)
        session.request = dataclasses.replace(request, setups=tuple(history.ends), shared=history.ends[0].options)
    pool = BuildPool(session, history, selection)
    if not selection.unlisted:
        request.threshold.check(task.workload.name for task in pool.ends[0].known_tasks)

    def steps() -> Bisection:
        session.check_devices(pool.ends)
        bisecting = Bisecting(pool)
        session.so_far = bisecting.document
        bisecting.compare_ends()
        for search in bisecting.searches:
            search.search()
        bisecting.glance()
        bisecting.profile_culprits()
        document = bisecting.document(complete=True)
        # Unlike a comparison, which more pairs only sharpen, a search has no answer until it ends.
        session.finish(document, keeps_journal=session.is_out_of_time)
        return document

    return Job(session, pool.ends, steps, history.preview)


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
        self._culprits = Culprits(pool)

    def compare_ends(self) -> None:
        """Among packages, a script's whole run is passed over once a figure of its own has changed."""
        is_quick = self._history.is_among_packages and not self._request.thorough
        for search in sorted(self.searches, key=lambda each: is_quick and each.task.workload.is_summary):
            workload = search.task.workload
            own = (each for each in self.searches if each.task.workload.family == workload.family)
            if (
                is_quick
                and workload.is_summary
                and search.task.measure == TIME
                and any(each.has_changed for each in own)
            ):
                self.searches.remove(search)
            else:
                search.compare_ends()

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
        for search in self.searches:
            for finding in search.findings:
                self._culprits.profile(search.task, finding)

    def document(self, complete: bool = False) -> Bisection:
        pool, side = self._pool, self._pool.side(self._history.old)
        culprits = [self._culprits.of(search.task, finding) for search in self.searches for finding in search.findings]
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
            old=self._history.old.setup.recorded(),
            new=self._history.new.setup.recorded(),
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
        keys = [(task.label, point.key) for point in (self._history.old, self._history.new)]
        failures = [] if ends else list(filter(None, map(self._pool.failures.get, keys)))
        failure = min(failures, key=lambda each: each.status != "failed", default=None)
        fields: dict[str, Any] = {
            "verdict": worded(ends.verdict, task.measure) if ends else failure.status if failure else "undecided",
            "ratio": math.exp(ends.estimate) if ends and ends.pairs else None,
            "interval": tuple(map(math.exp, interval)) if ends and (interval := ends.interval) else None,
            "basis": ends.basis if ends else None,
            "drift": None if (drift := search.drift) is None else math.exp(drift),
            "unsearched": None if (left := search.unsearched) is None else math.exp(left),
            "reason": f"On {failure.ref}: {failure.error}" if failure else None,
        }
        if reason := refusal(task, task.measure):
            fields |= {"verdict": "unsupported", "reason": reason}
        elif failure and failure.status == "unsupported" and failure.ref == self._history.new.key:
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
