"""A user's callable as the timing loop takes it."""

import time
from typing import Optional

from pinbench_worker.user.repeating.new_files import remove
from pinbench_worker.user.repeating.rehearsal import Plan, Rehearsal
from pinbench_worker.user.step import Step
from pinbench_worker.user.waiting import finish_pending_work
from pinbench_worker.work import Work

_LARGE_BYTES = 1 << 16
_CLOCKS = {"time", "time_ns", "monotonic", "monotonic_ns", "perf_counter", "now", "utcnow", "timer", "default_timer"}
_CHANCE = {"random", "randrange", "randint", "getrandbits"}


def _yields(value: object) -> bool:
    """Such as itertools.count, whose changes cannot be watched."""
    return hasattr(type(value), "__next__")


class Plain(Work):
    """Called as its author would, with nothing watched, copied or put back."""

    def __init__(self, step: Step) -> None:
        self.step = step.rehearse


class Repeated(Work):
    def __init__(self, rehearsal: Rehearsal, plan: Plan) -> None:
        self._step, self._plan = rehearsal.step, plan
        self._seconds_left = self._began = 0.0
        self._stored = rehearsal.new_files.answers(lambda: rehearsal.call(plan.renew))
        remove(self._stored)
        self.loops, self.returned = 1 if self._stored else plan.loops, rehearsal.outline
        self.warnings, self.cached_share = rehearsal.warnings, rehearsal.cached_share
        self.reads_clock = not _CLOCKS.isdisjoint(rehearsal.watch.names_used)
        self.has_state = bool(rehearsal.changed) or any(map(_yields, rehearsal.watch.reached.values()))
        self.has_state |= not _CHANCE.isdisjoint(rehearsal.watch.names_used)
        # Large copies are kept to the end, so that they can be taken off the peak exactly.
        copied = [place for place in rehearsal.watch.places if place.saved is not None]
        self._copies = [(place.saved, place.bytes_saved) for place in copied if place.bytes_saved > _LARGE_BYTES]
        rehearsal.end()

    def before_timing(self) -> None:
        step = self._step
        self.step = step.whole((lambda: step.function()) if self._plan.sets_up else None)
        finish_pending_work()

    def before_sample(self) -> None:
        self._plan.check()
        if self._seconds_left <= 0 or self._stored:
            self._plan.renew()
            self._seconds_left = self._plan.lasts_seconds
        self._began = time.perf_counter()

    def seconds(self, timed: float) -> float:
        self._seconds_left -= time.perf_counter() - self._began
        remove(self._stored)  # at once, or the next process would take them for its input
        return timed

    def outputs(self) -> None:
        self._plan.check()

    def peak_memory_bytes(self) -> Optional[int]:
        peak = super().peak_memory_bytes()
        return peak and peak - sum(size for _, size in self._copies)
