"""One fresh process measuring one case: prepare, warm up, time, check."""

import contextlib
import dataclasses
import math
import random
import statistics
import time
from collections.abc import Iterator, Sequence

from pinbench.measure.gpus import gpu_state
from pinbench.measure.own_figures import with_own_figure
from pinbench.measure.pace import Warming
from pinbench.measure.workers import CaseError, Supervisor, Worker
from pinbench.results.environment import GpuState
from pinbench.results.run import Operator, Replicate
from pinbench.stats.trends import end_of_plateau, has_settled
from pinbench.system import progress
from pinbench.workloads import Task, WrongOutputError
from pinbench.workloads.built_in import BuiltIn
from pinbench_worker.protocol import Figure, Prepared, Timings

# Shorter iterations are looped, so that the clock's own cost stays below 0.1%.
_SHORTEST_SAMPLE_SECONDS = 0.0005
_FASTEST_GROWTH = 30
_WINDOW_SECONDS = 0.02
_LONGEST_WARMUP_SECONDS = 10.0
_STEADY = 1.08
_MARGIN_OVER_PLATEAU, _LONGEST_PLATEAU_SECONDS = 1.25, 2.0
_NOTHING_KNOWN = Warming()
_MEASURING_SECONDS = 0.5
_FEWEST_SAMPLES, _MOST_SAMPLES = 3, 100
# A user's own work may flush, log or collect garbage once in a hundred calls. It is waited for this long at most.
_CALLS_FOR_A_RARE_COST, _LONGEST_LOOK_SECONDS = 128, 4.0
_MOST_UNLOOPED_SAMPLES = 2000


class Sampler:
    """A prepared worker, and the timings that it has given."""

    def __init__(self, worker: Worker, task: Task, gpus: Sequence[str] = (), prepared: Prepared | None = None) -> None:
        self.worker = worker
        self.gpus = gpus
        self._gpu_states: list[GpuState] = []
        self._task = task
        self._warmup: list[float] = []
        self.samples: list[float] = []
        self.undisturbed: list[float] | None = []
        """The samples less the time that other programs took, unless that could not be told."""
        self.figures: dict[str, Figure] = {}
        """Those that the work itself gave, once it has finished."""
        self._items: int | None = None
        self._settled = False
        self._has_helpers = self._is_sized = False
        self.sample_seconds = 0.0
        """How long one sample takes once warm, with any set-up around it."""
        started = time.monotonic()
        prepared = prepared or worker.orders.prepare(spec=task.spec)
        self.prepare_seconds = time.monotonic() - started
        self._fixed_loops, self._warnings = prepared["loops"], prepared["warnings"]
        self._loops = self._fixed_loops or 1
        self._compile_seconds = prepared["compile_seconds"]
        self.reads_clock, self.writes = prepared["reads_clock"], prepared["writes"]
        self.has_state = prepared["has_state"]
        self._quick_loops: int | None = None
        self._calls: list[tuple[float, int]] = []
        """Each sample's seconds, and how many calls came before it."""
        self._call_count = self._warm_calls = 0

    def warm_up(self, window_seconds: float, known: Warming = _NOTHING_KNOWN) -> None:
        """Until the timings stop falling. The first iteration, which sets things up, never counts."""
        if self._task.workload.is_whole_process:
            self._settled = True
            return
        self._loops = self._fixed_loops or known.quick_loops or 1
        self._warm(1)
        self.worker.orders.move_code()
        until = time.monotonic() + _MARGIN_OVER_PLATEAU * _LONGEST_PLATEAU_SECONDS
        while not self._is_sized or (self._call_count < known.slow_calls and time.monotonic() < until):
            self._warm(1)
        if known.quick_loops:
            self._settled, self._quick_loops = True, known.quick_loops
            if self.sample_seconds < _WINDOW_SECONDS:
                self._warm(self.samples_in(window_seconds), 2 * window_seconds)
        else:
            self._settle(window_seconds)
        self._warm_calls = self._call_count

    def _settle(self, window_seconds: float) -> None:
        windows: list[float] = []
        spent = 0.0
        while not self._settled and (spent < _LONGEST_WARMUP_SECONDS or len(windows) < 3):
            count = self.samples_in(window_seconds)
            windows.append(self._warm(count, 2 * window_seconds))
            spent += count * self.sample_seconds
            self._settled = has_settled(windows)
        self._quick_loops = self._loops if self._settled and max(windows) < _STEADY * min(windows) else None

    def learned(self, known: Warming) -> Warming:
        """Once it has been timed. Calls may be steady for a while, and then become much faster."""
        end = end_of_plateau([seconds for seconds, _ in self._calls])
        calls = self._calls[end][1] if end else 0
        if calls <= self._warm_calls:
            return Warming(self._quick_loops, known.slow_calls)
        is_bearable = calls * self._calls[end - 1][0] < _LONGEST_PLATEAU_SECONDS
        return Warming(None, math.ceil(_MARGIN_OVER_PLATEAU * calls) if is_bearable else known.slow_calls)

    @property
    def works_ahead(self) -> bool:
        """Whether it must not be paused between iterations, since it would do their work in the pause."""
        workload = self._task.workload
        return workload.prefetches or (self._has_helpers and not isinstance(workload, BuiltIn))

    def samples_in(self, seconds: float) -> int:
        return min(_MOST_SAMPLES, math.ceil(seconds / (self.sample_seconds or seconds)))

    def look_seconds(self, least: float) -> float:
        """How long to time it, so that a cost on few of its calls is met."""
        if isinstance(self._task.workload, BuiltIn) or self._task.workload.is_whole_process:
            return least
        return max(least, min(_LONGEST_LOOK_SECONDS, _CALLS_FOR_A_RARE_COST * self.sample_seconds / self._loops))

    def start_afresh(self) -> None:
        """The samples so far become warm-up."""
        self._warmup += self.samples
        self.samples, self.undisturbed, self._items = [], [], None

    def lead_in(self, seconds: float) -> None:
        """Untimed. Afterwards, a sample is sized by the mean call, and not by a burst from a full queue."""
        spent, calls = 0.0, 0
        while seconds - spent > self.sample_seconds:
            samples = self.samples_in(seconds - spent)
            reply = self._time(samples, seconds - spent)
            spent, calls = spent + reply["elapsed"], calls + len(reply["seconds"]) * self._loops
            if self.works_ahead:
                self._choose_loops(spent / calls)
            self.sample_seconds = self._loops * spent / calls

    def fit(self, seconds: float, orders: int = 1) -> int:
        """How many samples each of so many orders takes to fill the time. Short ones are looped, so few are stored."""
        wanted = math.ceil(seconds / (self.sample_seconds or seconds))
        if not self._fixed_loops:
            longer = math.ceil(wanted / _MOST_SAMPLES)
            self._loops, self.sample_seconds = self._loops * longer, self.sample_seconds * longer
            wanted = math.ceil(wanted / longer)
        return math.ceil(min(wanted, _MOST_UNLOOPED_SAMPLES) / orders)

    def take(self, samples: int, patience: float | None = None) -> float:
        """Gives how long they took."""
        reply = self._time(samples, patience)
        self._gpu_states = list(map(gpu_state, self.gpus))
        self.samples += reply["seconds"]
        self.sample_seconds = self.sample_seconds or reply["elapsed"] / samples
        if reply["items"] is not None:
            self._items = (self._items or 0) + reply["items"]
        if reply["preempted"] is None or self.undisturbed is None:
            self.undisturbed = None
        else:
            # A slice can fall just outside the clock, and must not be taken off then.
            timings = zip(reply["seconds"], reply["preempted"], strict=True)
            self.undisturbed += [whole - lost if lost < whole else whole for whole, lost in timings]
        return reply["elapsed"]

    def take_all(self, least_seconds: float = 0) -> None:
        """As many as a process that runs alone gives."""
        if self._task.workload.is_whole_process:
            self.take(1)
            return
        least_seconds = max(least_seconds, _MEASURING_SECONDS)
        if not isinstance(self._task.workload, BuiltIn):
            # Of random length, or every process would meet a periodic cost at the same phase.
            self.lead_in(self.look_seconds(least_seconds) * random.uniform(0.25 * self.works_ahead, 0.5))
        seconds = self.look_seconds(least_seconds)
        count = max(_FEWEST_SAMPLES, self.fit(seconds))
        # Long samples are ordered one by one, so that --timeout is the limit for each.
        spent = sum(map(self.take, [1] * count if self.sample_seconds > _LONGEST_WARMUP_SECONDS else [count]))
        # A rare cost in the lead-in makes the calls seem dearer than they are.
        if spent < seconds / 2 and count < _MOST_UNLOOPED_SAMPLES:
            self.take(_MOST_UNLOOPED_SAMPLES - count, patience=seconds - spent)

    def finish(self) -> Replicate:
        reply = self.worker.orders.outputs()
        self.figures = reply["figures"]
        try:
            output_error = self._task.output_error(reply["outputs"])
        except WrongOutputError as error:
            raise CaseError(str(error), self.worker.end()) from None
        iterations = len(self.samples) * self._loops
        return Replicate(
            seconds=statistics.fmean(self.samples),
            samples=[_rounded(seconds) for seconds in self.samples],
            loops=self._loops,
            warmup=[_rounded(seconds) for seconds in self._warmup],
            settled=self._settled,
            items=None if self._items is None else self._items // iterations,
            peak_memory_bytes=reply["peak_memory_bytes"],
            output_error=output_error,
            output=reply["first_output"],
            returned=reply["returned"],
            cached_share=reply["cached_share"],
            waiting_share=reply["waiting_share"],
            compile_seconds=self._compile_seconds,
            gpus=self._gpu_states,
            seed=self.worker.seed,
            preempted_share=_rounded(1 - sum(self.undisturbed) / sum(self.samples)) if self.undisturbed else None,
            warnings=list(self._warnings),
        )

    def _time(self, samples: int, patience: float | None) -> Timings:
        reply = self.worker.orders.time(samples=samples, loops=self._loops, patience=patience)
        for seconds in reply["seconds"]:
            self._calls.append((seconds, self._call_count))
            self._call_count += self._loops
        return reply

    def _warm(self, samples: int, patience: float | None = None) -> float:
        reply = self._time(samples, patience)
        self._warmup += reply["seconds"]
        self._has_helpers |= reply["has_helpers"]
        typical = float(statistics.median(reply["seconds"]))
        untimed = max(0, (reply["elapsed"] - sum(reply["seconds"]) * self._loops) / len(reply["seconds"]))
        self._choose_loops(typical)
        self.sample_seconds = typical * self._loops + untimed
        return typical

    def _choose_loops(self, call_seconds: float) -> None:
        """In stages, because the calls so far may have been the quick ones among slow ones."""
        wanted = math.ceil(_SHORTEST_SAMPLE_SECONDS / call_seconds)
        self._is_sized = bool(self._fixed_loops) or wanted <= _FASTEST_GROWTH * self._loops
        self._loops = self._fixed_loops or min(wanted, _FASTEST_GROWTH * self._loops)


@contextlib.contextmanager
def warm_sampler(supervisor: Supervisor, task: Task, seed: int, is_elsewhere: bool = False) -> Iterator[Sampler]:
    check_not_refused(task)
    with supervisor.worker(seed, is_elsewhere=is_elsewhere) as worker:
        sampler = Sampler(worker, task, supervisor.gpus)
        sampler.warm_up(_WINDOW_SECONDS)
        yield sampler


def check_not_refused(task: Task) -> None:
    if task.refusal:
        raise CaseError(task.refusal, status="unsupported")


def measure_replicate(supervisor: Supervisor, task: Task, seed: int) -> Replicate:
    with warm_sampler(supervisor, task, seed) as sampler:
        sampler.take_all()
        replicate = with_own_figure(sampler.finish(), sampler.figures, task.workload)
    if len(task.devices) == 1 or not task.workload.is_data_parallel:
        return replicate
    alone = measure_replicate(supervisor, dataclasses.replace(task, devices=task.devices[:1]), seed)
    return replicate.model_copy(update={"one_device_throughput": alone.items and alone.items / alone.seconds})


def _rounded(seconds: float) -> float:
    """Finer than any clock here, and half the size in a file."""
    return float(f"{seconds:.7g}")


def profile(supervisor: Supervisor, task: Task) -> list[Operator]:
    """The dearest first."""
    if task.workload.is_whole_process:
        raise CaseError("it runs in a process of its own")
    progress.when_changed(f"Profiling {task.label}")
    with supervisor.worker(0) as worker:
        found = worker.orders.profile(spec=task.spec)
    operators = [Operator(name=name, count=count, seconds=seconds) for name, (count, seconds) in found.items()]
    return sorted(operators, key=lambda operator: -operator.seconds)
