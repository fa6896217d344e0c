"""One fresh process measuring one case: prepare, warm up, time, check."""

import contextlib
import dataclasses
import math
import statistics
from collections.abc import Iterator, Sequence

from pinbench.measure.gpus import gpu_state
from pinbench.measure.station import Station
from pinbench.measure.worker import CaseError, Worker
from pinbench.results.hardware import GpuState
from pinbench.results.run import Replicate
from pinbench.stats.settling import has_settled
from pinbench.workloads.workload import Task, WrongOutputError

# Shorter iterations are looped, so that the clock's own cost stays below 0.1%.
_SHORTEST_SAMPLE_SECONDS = 0.0005
_WINDOW_SECONDS = 0.02
_LONGEST_WARMUP_SECONDS = 10.0
_MEASURING_SECONDS = 0.5
_FEWEST_SAMPLES, _MOST_SAMPLES = 3, 100


class Sampler:
    """A prepared worker, and the timings that it has given."""

    def __init__(self, worker: Worker, task: Task, gpus: Sequence[str] = ()) -> None:
        self.worker = worker
        self.gpus = gpus
        self._gpu_states: list[GpuState] = []
        self._task = task
        self._warmup: list[float] = []
        self.samples: list[float] = []
        self.undisturbed: list[float] | None = []
        """The samples less the time that other programs took, unless that could not be told."""
        self._items: int | None = None
        self._settled = False
        self.sample_seconds = 0.0
        """How long one sample takes once warm, with any set-up around it."""
        prepared = worker.ask("prepare", spec=task.spec)
        self._fixed_loops, self._warnings = prepared["loops"], prepared["warnings"]
        self._loops = self._fixed_loops or 1
        self._compile_seconds = prepared["compile_seconds"]

    def warm_up(self, window_seconds: float) -> None:
        """Until the timings stop falling. The first iteration, which sets things up, never counts."""
        if self._task.workload.is_whole_process:
            self._settled = True
            return
        self._warm(1)
        windows: list[float] = []
        spent = 0.0
        while not self._settled and (spent < _LONGEST_WARMUP_SECONDS or len(windows) < 3):
            count = self.samples_in(window_seconds)
            windows.append(self._warm(count))
            spent += count * self.sample_seconds
            self._settled = has_settled(windows)

    def samples_in(self, seconds: float) -> int:
        return min(_MOST_SAMPLES, math.ceil(seconds / (self.sample_seconds or seconds)))

    def take(self, samples: int) -> None:
        reply = self.worker.ask("time", samples=samples, loops=self._loops)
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

    def take_all(self) -> None:
        """As many as a process that runs alone gives."""
        fewest = 1 if self._task.workload.is_whole_process else _FEWEST_SAMPLES
        count = max(fewest, self.samples_in(_MEASURING_SECONDS))
        # Long samples are ordered one by one, so that --timeout is the limit for each.
        for samples in [1] * count if self.sample_seconds > _LONGEST_WARMUP_SECONDS else [count]:
            self.take(samples)

    def finish(self) -> Replicate:
        reply = self.worker.ask("outputs")
        try:
            output_error = self._task.output_error(reply["outputs"])
        except WrongOutputError as error:
            raise CaseError(str(error), self.worker.end()) from None
        iterations = len(self.samples) * self._loops
        return Replicate(
            seconds=statistics.median(self.samples),
            samples=[_rounded(seconds) for seconds in self.samples],
            loops=self._loops,
            warmup=[_rounded(seconds) for seconds in self._warmup],
            settled=self._settled,
            items=None if self._items is None else self._items // iterations,
            peak_memory_bytes=reply["peak_memory_bytes"],
            output_error=output_error,
            output=reply["first_output"],
            returned=reply["returned"],
            waiting_share=reply["waiting"],
            compile_seconds=self._compile_seconds,
            gpus=self._gpu_states,
            seed=self.worker.seed,
            warnings=self._warnings,
        )

    def _warm(self, samples: int) -> float:
        reply = self.worker.ask("time", samples=samples, loops=self._loops)
        self._warmup += reply["seconds"]
        typical = float(statistics.median(reply["seconds"]))
        untimed = max(0, (reply["elapsed"] - sum(reply["seconds"]) * self._loops) / samples)
        self._loops = self._fixed_loops or math.ceil(_SHORTEST_SAMPLE_SECONDS / typical)
        self.sample_seconds = typical * self._loops + untimed
        return typical


@contextlib.contextmanager
def warm_sampler(station: Station, task: Task, seed: int, window_seconds: float = _WINDOW_SECONDS) -> Iterator[Sampler]:
    if task.refusal:
        raise CaseError(task.refusal, status="unsupported")
    with station.worker(seed) as worker:
        sampler = Sampler(worker, task, station.gpus)
        sampler.warm_up(window_seconds)
        yield sampler


def measure_replicate(station: Station, task: Task, seed: int) -> Replicate:
    with warm_sampler(station, task, seed) as sampler:
        sampler.take_all()
        replicate = sampler.finish()
    if len(task.devices) == 1 or not task.workload.is_data_parallel:
        return replicate
    alone = measure_replicate(station, dataclasses.replace(task, devices=task.devices[:1]), seed)
    return replicate.model_copy(update={"one_device_throughput": alone.items and alone.items / alone.seconds})


def _rounded(seconds: float) -> float:
    """Finer than any clock here, and half the size in a file."""
    return float(f"{seconds:.7g}")
