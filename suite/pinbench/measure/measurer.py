"""What a session needs of real machines, and what it judges. A test puts a measurer of its own in this one's place."""

import contextlib
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pinbench.build.resolve import Resolved
from pinbench.measure.pairs import Pair, measure_pair
from pinbench.measure.provenance import Observation, observe_build
from pinbench.measure.replicate import measure_replicate, profile
from pinbench.measure.side import Side
from pinbench.measure.workers import Supervisor
from pinbench.results.run import Operator, Replicate
from pinbench.runtimes.builder import Builder, Built
from pinbench.stats.evidence import Look
from pinbench.workloads import Task

_MOST_SUPERVISORS = 16


@dataclass(frozen=True)
class Measure:
    """What is judged. The statistics take its log ratios, and know nothing else of it."""

    name: str
    pair: Callable[[Sequence[Supervisor], Sequence[Task], random.Random, Look | None], Pair]
    alone: Callable[[Supervisor, Task, int], Replicate]


TIME = Measure("time", measure_pair, measure_replicate)


class Measurer:
    def __init__(self, measure: Measure) -> None:
        self._measure, self._rng = measure, random.Random()
        self._open: dict[Side, tuple[Supervisor, contextlib.ExitStack]] = {}

    def build(self, builder: Builder, resolved: Resolved) -> Built:
        return builder.build(resolved)

    def observe(self, side: Side, task: Task | None) -> Observation:
        return observe_build(self.open(side), side.built, task)

    def pair(self, sides: Sequence[Side], tasks: Sequence[Task], look: Look | None) -> Pair:
        return self._measure.pair(list(map(self.open, sides)), tasks, self._rng, look)

    def alone(self, side: Side, task: Task, seed: int) -> Replicate:
        return self._measure.alone(self.open(side), task, seed)

    def profile(self, side: Side, task: Task) -> list[Operator]:
        return profile(self.open(side), task)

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
