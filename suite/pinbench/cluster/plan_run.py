"""`pinbench run --plan`: each row is a run with a file of its own, so it is measured once and merged once."""

import contextlib
import dataclasses
import functools
import importlib.metadata
import platform
import time
from collections.abc import Sequence
from pathlib import Path

from pinbench.build.origins import Source
from pinbench.cluster.plan import Plan
from pinbench.cluster.rows import PlanRow
from pinbench.cluster.slurm import open_cluster
from pinbench.commands import check_output, inputs_of, run
from pinbench.measure.side import PlannedSide, plan_sides
from pinbench.request import Request
from pinbench.results import store
from pinbench.results.run import Failure, Run, Runs, runs_of
from pinbench.session import Job, Session
from pinbench.system import progress
from pinbench.system.cache import cache_folder, discard
from pinbench.system.concurrency import file_lock
from pinbench.system.errors import BuildError, PinbenchError, UsageError, is_transient
from pinbench.system.files import value_hash
from pinbench.system.privacy import scrub

_FRESH_SECONDS = 7 * 24 * 3600


@dataclasses.dataclass(eq=False)
class _Part:
    row: PlanRow
    request: Request
    sides: list[PlannedSide]
    file: Path
    error: str | None = None
    is_transient: bool = False
    is_done: bool = False
    document: Run | Runs | None = None

    def read(self) -> None:
        with contextlib.suppress(UsageError):
            document = store.load(self.file) if self.file.exists() else None
            self.document = document if isinstance(document, Run | Runs) else None

    def end(self, error: str | None, is_transient: bool) -> None:
        if error:
            progress.say(f"error: {error}")
        self.read()
        self.error = error or (None if self.document else "Its result cannot be read from the cache.")
        self.is_done, self.is_transient = True, is_transient


def prepare(request: Request) -> Job[Runs]:
    assert request.plan
    session, output = Session(request), request.output and request.output.absolute()
    check_output(output, request.files)
    plan = Plan(request.plan, request.shared)
    rows = plan.chosen_rows(request.rows)
    same = [importlib.metadata.version("pinbench"), str(plan.path.absolute()), platform.node() * (request.on == "here")]
    asked = [request.runtime, request.base_image, request.registry, request.budget, request.timeout]
    folder = cache_folder("plans") / value_hash([same, asked, [row.number for row in rows]])
    with plan.inside():
        parts = [_part(plan, row, row.request(request, len(rows)), folder) for row in rows]
        sides = [side for part in parts for side in part.sides]
        check_output(output, [*inputs_of(sides), *(row.group.data for row in rows)])

    def steps() -> Runs:
        with file_lock(folder.with_suffix(".lock"), "The same plan is already running."), plan.inside():
            _resume(parts, folder)
            session.so_far, session.can_resume = lambda: _document(plan, parts), True
            if request.on == "here":
                _run_here(session, parts)
            else:
                _run_on_slurm(session, parts, folder.name)
            if not (document := _document(plan, parts)):
                raise UsageError(f"{plan.path}: Its exclusions leave nothing to measure.")
            session.finish(document)
            if any(part.is_transient for part in parts):
                progress.say("The machine or the network failed some rows. The same command measures only those.")
            else:
                discard(folder)
        return document

    return Job(session, sides, steps)


def _part(plan: Plan, row: PlanRow, request: Request, folder: Path) -> _Part:
    try:
        sides, error = plan_sides(request.setups, None, row.selection), None
    except UsageError as mistake:
        raise UsageError(f"{plan.path}: the row {row.name}: {mistake}") from None
    except BuildError as failure:
        progress.say(f"error: {failure}")
        sides, error = [], str(failure)
    file = folder / f"{value_hash([row.name, list(map(_identity, sides))])}.json"
    return _Part(row, dataclasses.replace(request, output=file), sides, file, error, bool(error), is_done=not sides)


def _resume(parts: Sequence[_Part], folder: Path) -> None:
    if folder.exists() and time.time() - folder.stat().st_mtime > _FRESH_SECONDS:
        discard(folder)
    folder.mkdir(exist_ok=True)
    for part in (part for part in parts if part.file.with_suffix(".done").exists()):
        part.read()
        part.is_done = part.document is not None
    if done := sum(part.document is not None for part in parts):
        progress.say(f"Resuming the plan: {done} of {len(parts)} rows are done.")


def _run_here(session: Session, parts: Sequence[_Part]) -> None:
    for place, part in ((place, part) for place, part in enumerate(parts, 1) if not part.is_done):
        progress.say(f"Row {part.row.number} ({place} of {len(parts)}): {part.row.name}")
        try:
            _measure(run.job_of(Session(part.request, runtime=session.runtime), part.sides), part.file)
            part.end(None, False)
        except PinbenchError as error:
            part.end(str(error), is_transient(error))
        session.save()


def _run_on_slurm(session: Session, parts: Sequence[_Part], name: str) -> None:
    with open_cluster(name, session.request) as cluster:
        jobs = {}
        for part in (part for part in parts if not part.is_done):
            call = functools.partial(_measure_on_node, part.request, part.row, part.file)
            jobs[cluster.measure(part.row.name, call, part.sides, part.row.group.slurm)] = part
        while cluster.is_busy:
            for job in cluster.poll():
                if job in jobs and job.outcome:
                    progress.say(f"Row {jobs[job].row.number} has ended: {job.name}")
                    jobs[job].end(job.outcome.error, job.outcome.is_transient)
                    session.save()


def _measure_on_node(request: Request, row: PlanRow, file: Path) -> None:
    """It is planned again, since the node chooses the cores."""
    _measure(run.prepare(request, row.selection), file)


def _measure(job: Job[Run | Runs], file: Path) -> None:
    job.run()
    # What a user's own interpreter imports may change before the plan is resumed.
    if not any(side.resolved.setup.options.interpreter for side in job.sides):
        file.with_suffix(".done").touch()


def _document(plan: Plan, parts: Sequence[_Part]) -> Runs | None:
    for part in (part for part in parts if not part.is_done):
        part.read()  # it may have been cut short
    documents = [part.document for part in parts if part.document]
    runs = [each for document in documents for each in runs_of(document)]
    failures = [failure for document in documents if isinstance(document, Runs) for failure in document.failures]
    failures += [Failure(setup=part.row.name, error=scrub(part.error)) for part in parts if part.error]
    if not (runs or failures):
        return None
    return Runs(
        kind="runs",
        schema_version=1,
        runs=runs,
        failures=failures,
        unfinished=[part.row.name for part in parts if not part.is_done],
        thresholds={name: plan.thresholds.of(name) for each in runs for name in each.definitions},
    )


def _identity(side: PlannedSide) -> object:
    """What must be the same for a row's result to be taken up again."""
    origin = side.resolved.origin
    source = [origin.tree.diff_sha256, [patch.text for patch in origin.patches]] if isinstance(origin, Source) else []
    folders = [each.family for each in side.known_workloads if not each.name]  # asv folders
    cases = [task.fingerprint for task in side.known_tasks]
    return [str(side.resolved.fixed_setup), source, side.settings.variables, folders, cases]
