"""What a session needs of real machines. A test puts a measurer of its own in this one's place."""

import contextlib
import functools
import random
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from pinbench.build.resolve import Resolved
from pinbench.measure.footprint import EARLY_GROWTH, Readings, cold_pair, growing_pair
from pinbench.measure.machine import free_memory
from pinbench.measure.own_figures import own_log_ratio, with_own_figure
from pinbench.measure.pace import Pace
from pinbench.measure.pairs import MEMORY_MARGIN, Pair, measure_pair
from pinbench.measure.profiling.recording import Recorded, record_memory, record_time
from pinbench.measure.provenance import Observation, observe_build
from pinbench.measure.replicate import measure_replicate, profile
from pinbench.measure.side import Side
from pinbench.measure.starts import PairError, Start, blaming, forks_of
from pinbench.measure.workers import NoForkError, Supervisor
from pinbench.results.comparison import PairRatios
from pinbench.results.run import Operator, Replicate
from pinbench.runtimes.builder import Builder, Built
from pinbench.stats.evidence import Look
from pinbench.workloads import Task
from pinbench_worker.protocol import Profile

_MOST_SUPERVISORS = 16


@dataclass(frozen=True)
class _Taken:
    """Two processes, which give one reading to each case and measure that they serve."""

    key: object
    readings: Pair | Readings
    seconds: float
    served: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class Company:
    """Cases that one process on each side can import for."""

    name: str
    tasks: Callable[[], Sequence[Sequence[Task]]]
    """Each side's."""


@dataclass
class _Parents:
    """Like a pair of fresh processes, they give one reading to each case."""

    key: object
    forks: Sequence[Start]
    held: contextlib.ExitStack
    served: set[str] = field(default_factory=set)


class Measurer:
    def __init__(self, threshold_of: Callable[[str], float], cpu: int | None = None) -> None:
        """That gives a workload's threshold by its name. `cpu` is for a lane, and replaces each side's own."""
        self._threshold_of, self._cpu = threshold_of, cpu
        self._lanes: dict[int, Measurer] = {}
        self._paces: dict[str, Pace] = {}
        self._parents: _Parents | None = None
        self._unforkable: set[object] = set()
        self._is_closed = False
        self._rng = random.Random()
        self._last: _Taken | None = None
        self._open: dict[Side, tuple[Supervisor, contextlib.ExitStack]] = {}

    def build(self, builder: Builder, resolved: Resolved) -> Built:
        return builder.build(resolved)

    def observe(self, side: Side, task: Task | None) -> Observation:
        return observe_build(self.open(side), side.built, task)

    def pair(self, sides: Sequence[Side], tasks: Sequence[Task], look: Look | None, company: Company | None) -> Pair:
        key = *sides, *((task.workload.process, task.params, task.measure.process) for task in tasks)
        if not self._last or self._last.key != key or tasks[0].label in self._last.served:
            started = time.monotonic()
            self._last = _Taken(key, self._take(sides, tasks, look, company), time.monotonic() - started)
        self._last.served.add(tasks[0].label)
        return _reading(self._last, tasks, is_long=bool(look))

    def is_quiet(self, task: Task, room_bytes: float) -> bool:
        """Whether its last pair showed that it can run beside others, with no file or memory to fight over."""
        pace = self._paces.get(task.fingerprint, Pace())
        fits = MEMORY_MARGIN * pace.peak_bytes < room_bytes
        return pace.has_taken_turns and not (pace.writes or pace.failure) and fits

    def lane(self, cpu: int) -> "Measurer":
        if cpu not in self._lanes:
            self._lanes[cpu] = lane = Measurer(self._threshold_of, cpu)
            lane._paces, lane._unforkable = self._paces, self._unforkable
        return self._lanes[cpu]

    def pair_beside(
        self, sides: Sequence[Side], tasks: Sequence[Task], look: Look | None, company: Company | None
    ) -> Pair | None:
        """While other lanes measure. None if it fails, which it then has to show alone."""
        try:
            pair = self.pair(sides, tasks, look, company)
        except PairError as error:
            self._paces[tasks[0].fingerprint].failure = error.side, str(error)
            return None
        return replace(pair, ratios=pair.ratios.model_copy(update={"shared": True}))

    def _take(
        self, sides: Sequence[Side], tasks: Sequence[Task], look: Look | None, company: Company | None
    ) -> Pair | Readings:
        supervisors, process = list(map(self.open, sides)), tasks[0].measure.process
        if process == "timed":
            pace = self._paces.setdefault(tasks[0].fingerprint, Pace(self._threshold_of(tasks[0].workload.name)))
            measure = functools.partial(measure_pair, supervisors, tasks, self._rng, look, pace)
            if pace.failure or not (company and (forks := self._forks(sides, company, tasks[0].label))):
                return measure()
            try:
                return measure(forks)
            except NoForkError:
                pass
            except PairError as error:
                if error.cause.status == "unsupported":
                    raise
                pace.failure = error.side, str(error)
            # Only fresh processes can show that the case itself fails. If they work, forks are not trusted again.
            self._end_parents()
            pair = measure()
            self._unforkable.add((*sides, company.name))
            return pair
        self._end_parents()
        if process == "cold":
            return cold_pair(supervisors, tasks, self._rng)
        return growing_pair(supervisors, tasks, self._rng, is_brief=not look)

    def _forks(self, sides: Sequence[Side], company: Company, case: str) -> Sequence[Start]:
        key = *sides, company.name
        if key in self._unforkable or any(side.gpus for side in sides):
            return ()
        if not self._parents or self._parents.key != key or case in self._parents.served:
            self._end_parents()
            held, seed = contextlib.ExitStack(), self._rng.randrange(2**32)
            if not (forks := held.enter_context(forks_of(list(map(self.open, sides)), company.tasks(), seed))):
                self._unforkable.add(key)
                return ()
            self._parents = _Parents(key, forks, held)
        self._parents.served.add(case)
        return self._parents.forks

    def rest(self) -> None:
        """Frees the memory of the processes that wait for the next round."""
        for each in (self, *self._lanes.values()):
            each._end_parents()

    def _end_parents(self) -> None:
        parents, self._parents = self._parents, None
        if parents:
            parents.held.close()

    def alone(self, side: Side, task: Task, seed: int) -> Replicate:
        return measure_replicate(self.open(side), task, seed)

    def profile(self, side: Side, task: Task) -> list[Operator]:
        return profile(self.open(side), task)

    def record_time(self, sides: Sequence[Side], tasks: Sequence[Task], pairs: Sequence[PairRatios]) -> list[Recorded]:
        at_once = self.is_quiet(tasks[0], free_memory())
        return record_time(list(map(self.open, sides)), tasks, pairs, self._rng, at_once)

    def record_memory(self, sides: Sequence[Side], tasks: Sequence[Task]) -> list[Profile]:
        return record_memory(list(map(self.open, sides)), tasks)

    def close(self, only: Sequence[Side] = ()) -> None:
        self._is_closed = not only
        if only:
            self._end_parents()  # otherwise their supervisors' end is theirs, also after Ctrl-C
        with contextlib.ExitStack() as each:
            for lane in self._lanes.values():
                each.callback(lane.close, only)
            for side in self._open.keys() & (only or self._open):
                each.callback(self._open.pop(side)[1].close)

    def open(self, side: Side) -> Supervisor:
        """Those that were used last stay open."""
        if side not in self._open:
            if len(self._open) >= _MOST_SUPERVISORS:
                self.close([next(iter(self._open))])
            stack = contextlib.ExitStack()
            cpus = side.settings.cpus if self._cpu is None else [self._cpu]
            placed = replace(side, settings=side.settings.model_copy(update={"cpus": cpus}))
            self._open[side] = stack.enter_context(placed.supervisor(has_spare=self._cpu is None)), stack
            if self._is_closed:  # by Ctrl-C, while this lane was opening it
                self._open.pop(side)[1].close()
                raise InterruptedError
        self._open[side] = self._open.pop(side)
        return self._open[side][0]


def _reading(taken: _Taken, tasks: Sequence[Task], is_long: bool) -> Pair:
    pair, measure, workload = taken.readings, tasks[0].measure, tasks[0].workload
    is_long |= measure.process == "cold" or workload.is_whole_process  # there is no more of them to look at
    if not isinstance(pair, Pair):
        figures = pair[measure.name]
        typical, total = (measure.log_ratio(*each) for each in (pair.get(EARLY_GROWTH, figures), figures))
        return Pair((), PairRatios(typical=typical, total=total, seconds=taken.seconds, long=is_long, figures=figures))
    if workload.figure is None:
        return replace(pair, ratios=pair.ratios.model_copy(update={"long": is_long}))
    replicates = []
    for side, task in enumerate(tasks):
        with blaming(side):
            replicates.append(with_own_figure(pair.replicates[side], pair.figures[side], task.workload))
    a, b = (each.seconds if each.figure is None else each.figure for each in replicates)
    with blaming(1):
        ratio = own_log_ratio(a, b, workload.unit)
    of_a = {"a_seconds": a} if workload.unit is None else {"figures": (a, b)}
    rounding = [each.rounding or 0 for each in replicates]
    fields = {"typical": ratio, "total": ratio, "seconds": taken.seconds, "long": is_long, "rounding": rounding}
    return Pair(replicates, PairRatios.model_validate(fields | of_a))
