"""`pinbench run --plan`: each row is a run with a file of its own, so it is measured once and merged once."""

import contextlib
import dataclasses
import functools
import importlib.metadata
import math
import platform
import time
from collections.abc import Sequence
from pathlib import Path

from pinbench.builds.origins import Source
from pinbench.fleet.builds import build_names, build_work, with_gpus
from pinbench.fleet.cluster import Work, open_cluster
from pinbench.fleet.plan import Plan
from pinbench.fleet.rows import Row
from pinbench.measure.journal import Keeper
from pinbench.measure.run import RunJob
from pinbench.measure.side import PlannedSide
from pinbench.measure.time_limits import TimeLimits
from pinbench.results import store
from pinbench.results.run import Failure, Run, Runs, runs_of
from pinbench.runtimes.runtime import Runtime
from pinbench.system import progress
from pinbench.system.cache import discard
from pinbench.system.errors import BuildError, PinbenchError, UsageError, is_passing
from pinbench.system.files import value_hash
from pinbench.system.machine_lock import file_lock
from pinbench.system.paths import cache_folder
from pinbench.system.privacy import scrub

_FRESH_SECONDS = 7 * 24 * 3600


@dataclasses.dataclass(eq=False)
class _Part:
    row: Row
    sides: list[PlannedSide]
    limits: TimeLimits
    file: Path
    document: Run | Runs | None = None
    error: str | None = None
    is_done: bool = False

    def read(self) -> None:
        with contextlib.suppress(UsageError):
            document = store.load(self.file)
            self.document = document if isinstance(document, Run | Runs) else None


class PlanJob:
    """Its constructor refuses bad input, and builds nothing."""

    can_resume = True

    def __init__(
        self, plan: Plan, rows: Sequence[Row], runtime: Runtime, output: Path | None, limits: TimeLimits, on_slurm: bool
    ) -> None:
        self._plan, self._runtime, self._on_slurm = plan, runtime, on_slurm
        self._keeper = Keeper(output and output.absolute())
        where = "slurm" if on_slurm else platform.node()
        same = [importlib.metadata.version("pinbench"), str(plan.path.absolute()), where, runtime.words, limits.words]
        self._folder = cache_folder("plans") / value_hash([*same, [row.number for row in rows]])
        self._may_be_mended = False
        with plan.inside():
            self.parts = [self._part(row, _limits(row, limits, len(rows))) for row in rows]

    @property
    def document(self) -> Runs | None:
        documents = [part.document for part in self.parts if part.document]
        runs = [run for document in documents for run in runs_of(document)]
        failures = [failure for document in documents if isinstance(document, Runs) for failure in document.failures]
        failures += [Failure(setup=part.row.name, error=scrub(part.error)) for part in self.parts if part.error]
        if not (runs or failures):
            return None
        names = (name for run in runs for name in run.definitions)
        return Runs(
            kind="runs",
            schema_version=1,
            runs=runs,
            failures=failures,
            unfinished=[part.row.name for part in self.parts if not part.is_done],
            thresholds={name: self._plan.thresholds.of(name) for name in names},
        )

    def run(self) -> Runs:
        lock = file_lock(self._folder.with_suffix(".lock"), "The same plan is already running.")
        with lock, self._plan.inside(), self._keeper.saving_on_failure(self._everything):
            self._resume()
            (self._run_on_slurm if self._on_slurm else self._run_here)(
                [part for part in self.parts if not part.is_done]
            )
            document = self.document
            if not document:
                raise UsageError(f"{self._plan.path}: Its exclusions leave nothing to measure.")
            self._keeper.finish(document)
            if self._may_be_mended:
                progress.say("The machine or the network failed some rows. The same command measures only those.")
            else:
                discard(self._folder)
        progress.clear()
        return document

    def _part(self, row: Row, limits: TimeLimits) -> _Part:
        try:
            sides, error = row.sides(), None
        except UsageError as mistake:
            raise UsageError(f"{self._plan.path}: the row {row.name}: {mistake}") from None
        except BuildError as failure:
            progress.say(f"error: {failure}")
            sides, error = [], str(failure)
            self._may_be_mended = True
        file = self._folder / f"{value_hash([row.name, list(map(_identity, sides))])}.json"
        return _Part(row, sides, limits, file, error=error, is_done=not sides)

    def _resume(self) -> None:
        if self._folder.exists() and time.time() - self._folder.stat().st_mtime > _FRESH_SECONDS:
            discard(self._folder)
        self._folder.mkdir(exist_ok=True)
        for part in (part for part in self.parts if _mark(part.file).exists()):
            part.read()
            part.is_done = part.document is not None
        if done := sum(part.document is not None for part in self.parts):
            progress.say(f"Resuming the plan: {done} of {len(self.parts)} rows are done.")

    def _run_here(self, parts: Sequence[_Part]) -> None:
        for part in parts:
            progress.say(f"Row {part.row.number} ({self.parts.index(part) + 1} of {len(self.parts)}): {part.row.name}")
            try:
                measure_row(part.sides, self._runtime, part.file, part.limits)
                self._end(part, None, False)
            except PinbenchError as error:
                self._end(part, str(error), is_passing(error))

    def _run_on_slurm(self, parts: Sequence[_Part]) -> None:
        builds: dict[object, Work] = {}
        waiting: dict[_Part, list[Work]] = {}
        for part in parts:
            names, sbatch = build_names(part.sides), part.row.group.slurm
            works = {(name, names): build_work(name, names, self._runtime, sbatch) for name in names}
            waiting[part] = [builds.setdefault(key, work) for key, work in works.items()]
        measuring: dict[Work, _Part] = {}
        with open_cluster(self._folder.name) as cluster:
            cluster.submit(list(builds.values()))
            while waiting or cluster.is_busy:
                ready = {self._work(part): part for part in waiting if all(work.outcome for work in waiting[part])}
                waiting = {part: works for part, works in waiting.items() if part not in ready.values()}
                measuring |= ready
                cluster.submit(list(ready))
                for work in cluster.poll():
                    if work in measuring and work.outcome:
                        progress.say(f"Row {measuring[work].row.number} has ended: {work.name}")
                        self._end(measuring[work], work.outcome.error, work.outcome.is_passing)

    def _work(self, part: _Part) -> Work:
        call = functools.partial(_measure_on_node, part.row, self._runtime, part.file, part.limits)
        return Work(part.row.name, call, with_gpus(part.row.group.slurm, part.sides))

    def _end(self, part: _Part, error: str | None, may_be_mended: bool) -> None:
        if error:
            progress.say(f"error: {error}")
        part.read()
        part.error = error or (None if part.document else "Its result cannot be read from the cache.")
        part.is_done, self._may_be_mended = True, self._may_be_mended or may_be_mended
        self._keeper.save(lambda: self.document)

    def _everything(self) -> Runs | None:
        """With the rows that were cut short."""
        for part in (part for part in self.parts if not part.is_done):
            part.read()
        return self.document


def measure_row(sides: Sequence[PlannedSide], runtime: Runtime, file: Path, limits: TimeLimits) -> None:
    RunJob(sides, runtime, file, limits).run()
    # What a user's own interpreter imports may change before the plan is resumed.
    if not any(side.resolved.setup.options.interpreter for side in sides):
        _mark(file).touch()


def _measure_on_node(row: Row, runtime: Runtime, file: Path, limits: TimeLimits) -> None:
    """The node chooses the cores."""
    measure_row(row.sides(), runtime, file, limits)


def _mark(file: Path) -> Path:
    return file.with_suffix(".done")


def _limits(row: Row, command: TimeLimits, rows: int) -> TimeLimits:
    own = TimeLimits.parse(row.group.budget, row.group.timeout)
    return TimeLimits(
        command.budget_seconds / rows if math.isfinite(command.budget_seconds) else own.budget_seconds,
        command.timeout_seconds if "--timeout" in command.words else own.timeout_seconds,
    )


def _identity(side: PlannedSide) -> object:
    """What must be the same for a row's result to be taken up again."""
    origin = side.resolved.origin
    source = [origin.tree.diff_sha256, [patch.text for patch in origin.patches]] if isinstance(origin, Source) else []
    folders = [each.family for each in side.known_workloads if not each.name]  # asv folders
    cases = [task.fingerprint for task in side.known_tasks]
    return [str(side.resolved.fixed_setup), source, side.settings.variables, folders, cases]
