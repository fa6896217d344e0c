"""One command's measuring: its lock, its budget, its journal, and the one loop over pairs."""

import contextlib
import functools
import importlib.metadata
import math
import platform
import random
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from pinbench.build.resolve import Resolved
from pinbench.build.sources.repository import forget_fetches
from pinbench.measure.gpu_fit import check_gpus, check_lock
from pinbench.measure.gpus import chosen_gpus
from pinbench.measure.lanes import Lanes, lane_cpus
from pinbench.measure.machine import free_memory
from pinbench.measure.measurer import Company, Measurer
from pinbench.measure.pairs import Pair
from pinbench.measure.profiling.recording import Recorded
from pinbench.measure.provenance import Observation
from pinbench.measure.side import Planned, PlannedSide, Side
from pinbench.request import Request
from pinbench.request.setup import Setup
from pinbench.results import store
from pinbench.results.comparison import PairRatios
from pinbench.results.run import Operator, Replicate
from pinbench.results.store import Document
from pinbench.runtimes.builder import Builder, Built
from pinbench.runtimes.runtime import Runtime
from pinbench.stats.evidence import Evidence, Look
from pinbench.stats.search import OutOfTimeError
from pinbench.system import progress
from pinbench.system.cache import cache_folder, forget_checks
from pinbench.system.concurrency import machine_lock
from pinbench.system.errors import BuildError, UsageError
from pinbench.system.files import value_hash
from pinbench.workloads import Task
from pinbench_worker.protocol import Profile

Made_co = TypeVar("Made_co", bound=Document, covariant=True)
DEFAULT_TIMEOUT_SECONDS = 300
# After that long, the machine may no longer be as it was.
_FRESH_SECONDS = 24 * 3600
# A document of thousands of cases takes seconds to check and write.
_LARGEST_SHARE_FOR_SAVING = 0.02
_LONGEST_CREDIT_SECONDS = 30
_MOST_OVER_THE_MIDDLE, _PAIRS_OF_A_VERDICT = 8, 10


class _NotBesideError(Exception):
    """A case failed beside others, and gets its next pair alone."""


@dataclass(eq=False)
class Trial:
    """A question that pairs answer."""

    evidence: Evidence
    take_pair: Callable[[Look | None], PairRatios | None]
    """None if it cannot be measured."""
    most_pairs: float = math.inf
    is_given_up: bool = False
    subject: tuple[Sequence[Side], Task] | None = None
    """Its sides and its task, where its pairs may be taken beside those of other trials."""

    @property
    def seconds(self) -> float:
        return sum(pair.seconds for pair in self.evidence.pairs)

    @property
    def least_seconds(self) -> float:
        """From its start to its verdict. A case that looks changed is worth its pairs, so those to come are free."""
        evidence = self.evidence
        if not evidence.pairs or abs(evidence.estimate) > evidence.delta:
            return self.seconds
        to_come = max(0, _PAIRS_OF_A_VERDICT - len(evidence.pairs))
        return self.seconds + to_come * min(pair.seconds for pair in evidence.pairs)

    @property
    def is_open(self) -> bool:
        return self.evidence.wants_more and len(self.evidence.pairs) < self.most_pairs and not self.is_given_up


class Session:
    def __init__(self, request: Request, default_budget: float = math.inf, runtime: Runtime | None = None) -> None:
        # Branches move and files change between the commands of one program.
        forget_fetches()
        forget_checks()
        self.request = request
        """Once its setups are resolved, it names the same builds after a branch has moved."""
        self.runtime = runtime or Runtime.of(request)
        self.budget_seconds = request.budget or default_budget
        self.timeout_seconds = request.timeout or DEFAULT_TIMEOUT_SECONDS
        self.measuring_seconds = 0.0
        self.so_far: Callable[[], Document | None] = lambda: None
        """Gives the document as it stands."""
        self.can_resume = False
        self.foresee: Callable[[Sequence[Setup], Sequence[Setup]], None] = lambda wanted, beside: None
        """Hears which setups will probably be built next, and whose pins they share."""
        self._measurer, self._held = Measurer(request.threshold.of), contextlib.ExitStack()
        self._output = request.output and request.output.absolute()
        self._journal: Path | None = None
        self._may_save_from = self._counted_until = 0.0
        self._lanes = Lanes()
        self._has_measured = self._is_finished = False

    def run(self, steps: Callable[[], Made_co]) -> Made_co:
        """However they end, what was measured is on disk."""
        with self._held:
            try:
                with contextlib.closing(self._measurer):
                    document = steps()
                    self.finish(document)
            except BaseException:
                if not self._is_finished:
                    self.save(now=True)
                raise
        progress.clear()
        return document

    def builder(self, plans: Sequence[Planned]) -> Builder:
        """One that gives them the same pins. It refuses what cannot run here, and builds nothing yet."""
        return Builder(self.runtime, [plan.resolved for plan in plans])

    def check_devices(self, plans: Sequence[Planned]) -> None:
        for plan in plans:
            check_gpus(plan.resolved, plan.settings, self.runtime)

    def build(self, builder: Builder, resolved: Resolved) -> Built:
        """From the first build on, no other command builds or measures on this machine."""
        self._held.enter_context(machine_lock())
        return self._measurer.build(builder, resolved)

    def side(self, builder: Builder, plan: Planned) -> Side:
        if plan.settings.is_gpu and plan.resolved.is_pinned and not plan.resolved.recipe:
            # A release that has no lock shows its CUDA only now, and none of that has been downloaded.
            check_lock(plan.resolved, builder.recipe(plan.resolved).lock, chosen_gpus(plan.settings), BuildError)
        side = plan.side(self.build(builder, plan.resolved), self.timeout_seconds)
        for task in side.tasks:
            task.mounts()  # writing its files is no part of the budget
        return side

    @property
    def is_out_of_time(self) -> bool:
        """Whatever the budget, something is measured."""
        return self._has_measured and self.measuring_seconds >= self.budget_seconds

    @property
    def seconds_left(self) -> float:
        return self.budget_seconds - self.measuring_seconds

    def check_budget(self) -> None:
        if self.is_out_of_time:
            raise OutOfTimeError

    @contextlib.contextmanager
    def at_most(self, seconds: float) -> Iterator[None]:
        """For a step that must leave the next ones their time."""
        whole = self.budget_seconds
        self.budget_seconds = min(whole, self.measuring_seconds + seconds)
        try:
            yield
        finally:
            self.budget_seconds = whole

    def settle(self, trials: Sequence[Trial], rounds: float = math.inf) -> None:
        """In rounds over those that are still open, until none is or the budget ends."""
        with contextlib.suppress(OutOfTimeError):
            while (waiting := [trial for trial in trials if trial.is_open]) and (rounds := rounds - 1) >= 0:
                # A dear case sits out, so that it cannot keep many cheap ones from their verdicts.
                costs = {trial: trial.least_seconds for trial in waiting}
                most = _MOST_OVER_THE_MIDDLE * statistics.median_high(costs.values())
                for trial in self._side_by_side([trial for trial in waiting if costs[trial] <= most or not most]):
                    self._step(trial)
        self._measurer.rest()

    def _step(self, trial: Trial) -> None:
        if trial.is_open:
            with contextlib.suppress(_NotBesideError):
                if ratios := trial.take_pair(trial.evidence.look):
                    trial.evidence.add(ratios)
                trial.is_given_up |= ratios is None
            self.save()

    def _side_by_side(self, trials: Sequence[Trial]) -> Sequence[Trial]:
        """Takes a pair for those that can share the machine, and gives the others."""
        timed = {trial: trial.subject for trial in trials if trial.subject and trial.evidence.may_share}
        cpus = lane_cpus([side.settings for side in next(iter(timed.values()))[0]]) if len(timed) > 1 else []
        room_bytes = free_memory() / len(cpus) if cpus else 0
        quiet = {trial: task for trial, (_, task) in timed.items() if self._measurer.is_quiet(task, room_bytes)}
        if min(len(quiet), len(cpus)) < 2:
            return trials
        # The longest first, so that the lanes end together.
        in_order = sorted(quiet, key=lambda x: (quiet[x].workload.family, not x.evidence.look, -x.seconds))
        self._lanes.run(cpus[: len(quiet)], (functools.partial(self._step, trial) for trial in in_order))
        return [trial for trial in trials if trial not in quiet]

    def pair(
        self, sides: Sequence[Side], tasks: Sequence[Task], look: Look | None, company: Company | None = None
    ) -> Pair:
        """Of the tasks' measure, whatever is left of the budget. Raises PairError."""
        self._has_measured = True
        with self._on_the_clock():
            if self._lanes.cpu is None:
                return self._measurer.pair(sides, tasks, look, company)
            lane = self._measurer.lane(self._lanes.cpu)
            with self._lanes.waiting():
                if not (pair := lane.pair_beside(sides, tasks, look, company)):
                    raise _NotBesideError
                return pair

    def alone(self, side: Side, task: Task, seed: int | None = None) -> Replicate:
        """One process, whatever is left of the budget. Raises CaseError."""
        self._has_measured = True
        with self._on_the_clock():
            return self._measurer.alone(side, task, random.randrange(2**32) if seed is None else seed)

    def observe(self, side: Side, task: Task | None) -> Observation:
        """With no task it only checks the build, which is part of building."""
        with self._on_the_clock() if task else contextlib.nullcontext():
            return self._measurer.observe(side, task)

    def profile(self, side: Side, task: Task) -> list[Operator]:
        return self._measurer.profile(side, task)

    def record_time(self, sides: Sequence[Side], tasks: Sequence[Task], pairs: Sequence[PairRatios]) -> list[Recorded]:
        """Like every profile, it is no part of the budget. Raises PairError."""
        return self._measurer.record_time(sides, tasks, pairs)

    def record_memory(self, sides: Sequence[Side], tasks: Sequence[Task]) -> list[Profile]:
        return self._measurer.record_memory(sides, tasks)

    def resume(self, sides: Sequence[Side], asked: object = None) -> Document | None:
        """What the same command left when it was cut short. `asked` is JSON of whatever else must be the same."""
        # What a user's own interpreter imports may have changed since, without a trace.
        if any(side.built.resolved.setup.options.interpreter for side in sides):
            return None
        same = [platform.node(), importlib.metadata.version("pinbench"), self.request.name, asked]
        self._journal = cache_folder("journals") / f"{value_hash([same, [side.identity for side in sides]])}.json"
        self.can_resume = True
        with contextlib.suppress(OSError, UsageError):
            if time.time() - (written := self._journal.stat().st_mtime) < _FRESH_SECONDS:
                earlier, when = store.load(self._journal), time.strftime("%Y-%m-%d %H:%M", time.gmtime(written))
                progress.say(f"Resuming from what was measured up to {when} UTC.")
                return earlier
        return None

    def save(self, now: bool = False) -> None:
        """Unless saving has taken more than its share of the time."""
        # In CPU time, so that a disk which stalls once does not hold back the next saves.
        started, used = time.monotonic(), time.thread_time()
        if (now or started >= self._may_save_from) and (document := self.so_far()):
            store.save(document, *filter(None, (self._journal, self._output)), is_draft=not now)
            earned_since = max(self._may_save_from, started - _LONGEST_CREDIT_SECONDS)
            self._may_save_from = earned_since + (time.thread_time() - used) / _LARGEST_SHARE_FOR_SAVING

    def finish(self, document: Document, keeps_journal: bool = False) -> None:
        if self._is_finished:
            return
        store.save(document, *filter(None, [self._output, self._journal if keeps_journal else None]))
        self._is_finished = True
        if self._journal and not keeps_journal:
            self._journal.unlink(missing_ok=True)

    @contextlib.contextmanager
    def _on_the_clock(self) -> Iterator[None]:
        started = time.monotonic()
        try:
            yield
        finally:
            # Time in which several lanes measured counts once.
            since, self._counted_until = max(started, self._counted_until), time.monotonic()
            self.measuring_seconds += self._counted_until - since


@dataclass(frozen=True)
class Job(Generic[Made_co]):
    """A request whose bad input has been refused. Nothing has been built."""

    session: Session
    sides: Sequence[PlannedSide]
    steps: Callable[[], Made_co]
    preview: str | None = None
    """What a dry run says, beside the sides."""

    def run(self) -> Made_co:
        return self.session.run(self.steps)
