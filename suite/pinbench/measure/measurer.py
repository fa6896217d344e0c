"""What a session needs of real machines. A test puts a measurer of its own in this one's place."""

import contextlib
import random
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from pinbench.build.resolve import Resolved
from pinbench.measure.footprint import EARLY_GROWTH, Readings, cold_pair, growing_pair
from pinbench.measure.own_figures import own_log_ratio, with_own_figure
from pinbench.measure.pairs import Pair, blaming, measure_pair
from pinbench.measure.profiling.recording import Recorded, record_memory, record_time
from pinbench.measure.provenance import Observation, observe_build
from pinbench.measure.replicate import measure_replicate, profile
from pinbench.measure.side import Side
from pinbench.measure.workers import Supervisor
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


class Measurer:
    def __init__(self) -> None:
        self._rng = random.Random()
        self._last: _Taken | None = None
        self._open: dict[Side, tuple[Supervisor, contextlib.ExitStack]] = {}

    def build(self, builder: Builder, resolved: Resolved) -> Built:
        return builder.build(resolved)

    def observe(self, side: Side, task: Task | None) -> Observation:
        return observe_build(self.open(side), side.built, task)

    def pair(self, sides: Sequence[Side], tasks: Sequence[Task], look: Look | None) -> Pair:
        key = *sides, *((task.workload.process, task.params, task.measure.process) for task in tasks)
        if not self._last or self._last.key != key or tasks[0].label in self._last.served:
            started = time.monotonic()
            self._last = _Taken(key, self._take(sides, tasks, look), time.monotonic() - started)
        self._last.served.add(tasks[0].label)
        return _reading(self._last, tasks, is_long=bool(look))

    def _take(self, sides: Sequence[Side], tasks: Sequence[Task], look: Look | None) -> Pair | Readings:
        supervisors, process = list(map(self.open, sides)), tasks[0].measure.process
        if process == "timed":
            return measure_pair(supervisors, tasks, self._rng, look)
        if process == "cold":
            return cold_pair(supervisors, tasks, self._rng)
        return growing_pair(supervisors, tasks, self._rng, is_brief=not look)

    def alone(self, side: Side, task: Task, seed: int) -> Replicate:
        return measure_replicate(self.open(side), task, seed)

    def profile(self, side: Side, task: Task) -> list[Operator]:
        return profile(self.open(side), task)

    def record_time(self, sides: Sequence[Side], tasks: Sequence[Task], pairs: Sequence[PairRatios]) -> list[Recorded]:
        return record_time(list(map(self.open, sides)), tasks, pairs, self._rng)

    def record_memory(self, sides: Sequence[Side], tasks: Sequence[Task]) -> list[Profile]:
        return record_memory(list(map(self.open, sides)), tasks)

    def close(self, only: Sequence[Side] = ()) -> None:
        with contextlib.ExitStack() as each:
            for side in self._open.keys() & (only or self._open):
                each.callback(self._open.pop(side)[1].close)

    def open(self, side: Side) -> Supervisor:
        """Those that were used last stay open."""
        if side not in self._open:
            if len(self._open) >= _MOST_SUPERVISORS:
                self.close([next(iter(self._open))])
            stack = contextlib.ExitStack()
            self._open[side] = stack.enter_context(side.supervisor()), stack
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
