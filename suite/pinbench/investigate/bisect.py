"""`pinbench bisect`: find what changed each case between two refs, and keep the document up to date on disk."""

import contextlib
import datetime
import importlib.metadata
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pinbench.builds.sharing import unshared_pins
from pinbench.investigate.finding import Finding
from pinbench.investigate.history import History, Point
from pinbench.investigate.hunt import Hunt
from pinbench.investigate.repeating import command_line
from pinbench.investigate.suspects import build_differences
from pinbench.investigate.thresholds import Thresholds
from pinbench.investigate.workshop import Workshop
from pinbench.measure.audit import run_warnings
from pinbench.measure.hardware import observe_hardware
from pinbench.measure.journal import Keeper
from pinbench.measure.side import check_devices
from pinbench.measure.time_limits import TimeLimits
from pinbench.results.bisection import Bisection, Culprit, SearchedCase
from pinbench.results.comparison import operator_changes
from pinbench.results.recipe import Recipe
from pinbench.results.run import Operator
from pinbench.runtimes.runtime import Runtime
from pinbench.stats.search import why_undecided
from pinbench.system import progress
from pinbench.system.machine_lock import machine_lock
from pinbench.system.privacy import scrub, scrub_variables
from pinbench.workloads.built_in import BuiltIn
from pinbench.workloads.selection import Selection

DEFAULT_BUDGET_SECONDS = 2 * 3600


class BisectJob:
    """Its constructor refuses bad input, and builds nothing."""

    def __init__(
        self,
        history: History,
        selection: Selection,
        runtime: Runtime,
        output: Path | None,
        limits: TimeLimits,
        thresholds: Thresholds,
        first_parent: bool,
    ) -> None:
        self._history, self._runtime = history, runtime
        self._thresholds, self._first_parent = thresholds, first_parent
        self._words = [*selection.words, *thresholds.words, *runtime.words]
        self.options = [*history.options, *self._words, *["--first-parent"] * first_parent, *limits.words]
        """Those that give the same job again."""
        self._keeper = Keeper(output)
        self._workshop = Workshop(history, selection, runtime, limits)
        self.ends = self._workshop.ends
        if not selection.asv_folders:
            thresholds.check(task.workload.name for task in self.ends[0].known_tasks)
        self._started = datetime.datetime.now(datetime.UTC).replace(microsecond=0)
        self._hunts: list[Hunt] = []
        self._profiles: dict[tuple[str, Point], list[Operator]] = {}

    @property
    def document(self) -> Bisection | None:
        """What has been found so far."""
        return self._document(complete=False) if self._hunts else None

    @property
    def can_resume(self) -> bool:
        return self._keeper.can_resume

    def run(self) -> Bisection:
        check_devices(self.ends, self._runtime)
        with machine_lock(), self._keeper.saving_on_failure(lambda: self.document), contextlib.closing(self._workshop):
            self._start()
            for hunt in self._hunts:
                hunt.compare_ends()
            for hunt in self._hunts:
                hunt.search()
            self._profile_culprits()
            document = self._document(complete=True)
            # After a budget that ended, the same command goes on.
            self._keeper.finish(document, resumable=self._workshop.is_out_of_time)
        progress.clear()
        return document

    def _start(self) -> None:
        ends = self._history.old, self._history.new
        sides = [self._workshop.side(point) for point in ends]
        self._thresholds.check(workload.name for workload in sides[0].workloads)
        self._hardware = observe_hardware(sides[0].gpus)
        if isinstance(earlier := self._keeper.resume(sides, "bisect"), Bisection):
            progress.say(f"Resuming the bisection that was started at {earlier.started:%Y-%m-%d %H:%M} UTC.")
            self._started = earlier.started
            self._workshop.resume(earlier)
        for point in ends:
            self._workshop.visit(point, must_work=True)

        def save() -> None:
            self._keeper.save(lambda: self.document)

        tasks = sides[0].tasks
        self._hunts = [
            Hunt(
                task,
                self._thresholds.of(task.workload.name),
                len(tasks),
                self._history,
                self._workshop,
                self._first_parent,
                save,
            )
            for task in tasks
        ]

    def _profile_culprits(self) -> None:
        for hunt in self._hunts:
            for point in {point for finding in hunt.findings for point in (finding.before, finding.candidates[-1])}:
                self._profiles[hunt.task.label, point] = self._workshop.profile(hunt.task, point)

    def _document(self, complete: bool) -> Bisection:
        workshop, side = self._workshop, self._workshop.side(self._history.old)
        culprits = [self._culprit(hunt, finding) for hunt in self._hunts for finding in hunt.findings]
        cases = list(map(self._case, self._hunts))
        is_flat = {case.verdict for case in cases} - {"unsupported"} == {"same"}
        is_flat &= not any(case.alarm for case in cases)
        builds = [visit.build for visit in workshop.visits.values() if visit.build]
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
            builds=len(workshop.visits),
            measuring_seconds=workshop.measuring_seconds,
            cases=cases,
            visits=list(workshop.visits.values()),
            measurements=list(workshop.measurements.values()),
            failures=list(workshop.failures.values()),
            runtime=side.built.environment.info.model_copy(update={"image": None, "image_id": None}),
            hardware=self._hardware,
            settings=side.settings.model_copy(update={"variables": scrub_variables(side.settings.variables)}),
            definitions={workload.name: workload.definition for workload in side.workloads},
            sources={key: files for workload in side.workloads for key, files in workload.sources.items()},
            warnings=list(dict.fromkeys([*side.notes, *warnings])),
            command=command_line("bisect", self._history.ends, self.options),
        )

    def _case(self, hunt: Hunt) -> SearchedCase:
        task, ends = hunt.task, hunt.ends
        keys = [(task.label, point.ref) for point in (self._history.old, self._history.new)]
        failures = [] if ends else list(filter(None, map(self._workshop.failures.get, keys)))
        failure = min(failures, key=lambda each: each.status != "failed", default=None)
        fields: dict[str, Any] = {
            "verdict": ends.verdict if ends else failure.status if failure else "undecided",
            "ratio": math.exp(ends.estimate) if ends and ends.pairs else None,
            "interval": tuple(map(math.exp, interval)) if ends and (interval := ends.interval) else None,
            "basis": ends.basis if ends else None,
            "drift": None if (drift := hunt.drift) is None else math.exp(drift),
            "reason": f"On {failure.ref}: {failure.error}" if failure else None,
        }
        if failure and failure.status == "unsupported" and failure.ref == self._history.new.ref:
            fields["alarm"] = "lost"
        elif hunt.other_output:
            fields |= {"verdict": "incomparable", "reason": hunt.other_output}
        elif ends and ends.verdict == "undecided":
            fields["reason"] = f"The two ends could not be told apart, because {why_undecided(ends)}."
            fields["alarm"] = "far-slower" if ends.is_far_slower else None if ends.pairs else "unmeasured"
        return SearchedCase(
            workload=task.workload.name,
            params=task.params,
            threshold=hunt.threshold,
            open_ranges=hunt.open_ranges,
            warnings=hunt.warnings,
            **fields,
        )

    def _culprit(self, hunt: Hunt, finding: Finding) -> Culprit:
        ends = [finding.before, finding.candidates[-1]]
        sign = -1 if finding.is_missing_from_new else 1
        low, high = sorted(math.exp(sign * bound) for bound in finding.step.interval)
        builds = [build for point in ends if (build := self._workshop.visits[point.ref].build)]
        before, after = (self._profiles.get((hunt.task.label, point), []) for point in ends[::sign])
        is_built_in = isinstance(hunt.task.workload, BuiltIn)
        return Culprit(
            workload=hunt.task.workload.name,
            params=hunt.task.params,
            candidates=[point.ref for point in finding.candidates],
            subjects=[self._history.subject(point) for point in finding.candidates if point.is_commit],
            before=finding.before.ref,
            ratio=math.exp(finding.log_ratio),
            interval=(low, high),
            probability=finding.step.probability,
            confirming_pairs=finding.step.pairs,
            command=command_line("compare", map(self._history.setup, ends[::sign]), self._words),
            notes=[*map(scrub, finding.notes), *_coincidences(*(build.recipe for build in builds if build.recipe))],
            differences=build_differences(builds[::sign][0], builds[::sign][1], is_built_in),
            operators=operator_changes(hunt.task.workload.name, hunt.task.params, before, after),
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
