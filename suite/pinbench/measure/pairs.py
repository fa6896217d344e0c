"""Two fresh processes in short turns on the same cores, so that the machine's moods hit both alike."""

import contextlib
import math
import random
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from pinbench.measure.cgroups import free_memory
from pinbench.measure.gpus import gpu_memory_share
from pinbench.measure.replicate import Sampler, warm_sampler
from pinbench.measure.station import Station
from pinbench.measure.worker import CaseError
from pinbench.results.comparison import PairRatios
from pinbench.results.run import Replicate
from pinbench.workloads.workload import Task

# Most of the noise lies between processes, so a pair is kept short. Eleven turns still meet every tenth iteration.
TURNS = 11
_TURN_SECONDS, _LONG_TURN_SECONDS = 0.002, 0.03
_WARMUP_WINDOW_SECONDS = 0.005
_FEW_TURNS, _SLOW_SECONDS = 3, 0.25
# The other side may need somewhat more.
_MEMORY_MARGIN = 1.5


class PairError(Exception):
    def __init__(self, side: int, cause: CaseError) -> None:
        super().__init__(str(cause))
        self.side = side
        self.cause = cause


@dataclass(frozen=True)
class Pair:
    replicates: tuple[Replicate, Replicate]
    ratios: PairRatios
    """A pair gives just one reading, because turns within a process are not independent."""
    took_turns: bool


def measure_pair(stations: Sequence[Station], tasks: Sequence[Task], rng: random.Random, is_long: bool = False) -> Pair:
    """A long pair runs enough iterations to meet a rare cost."""
    started = time.monotonic()
    seed = rng.randrange(2**32)
    first, second = rng.sample([0, 1], 2)
    samplers: dict[int, Sampler] = {}
    replicates: dict[int, Replicate] = {}
    with contextlib.ExitStack() as stack:
        took_turns = not any(task.workload.is_whole_process or task.workload.prefetches for task in tasks)
        for side in (first, second):
            with _blaming(side):
                samplers[side] = stack.enter_context(
                    warm_sampler(stations[side], tasks[side], seed, _WARMUP_WINDOW_SECONDS)
                )
                took_turns = took_turns and (side == second or _leaves_room(samplers[side]))
                if took_turns:
                    samplers[side].worker.suspend()
                else:
                    samplers[side].take_all()
                    replicates[side] = _finish(samplers[side])
        count = 1
        if took_turns:
            count = _FEW_TURNS if max(each.sample_seconds for each in samplers.values()) > _SLOW_SECONDS else TURNS
            seconds = _LONG_TURN_SECONDS if is_long else _TURN_SECONDS
            turns = [partial(_blamed_turn, side, samplers[side], seconds) for side in (0, 1)]
            take_turns(turns[0], turns[1], rng, count)
            for side, sampler in samplers.items():
                with _blaming(side):
                    replicates[side] = _finish(sampler)
    a, b = samplers[0], samplers[1]
    timings = (a.undisturbed, b.undisturbed) if a.undisturbed and b.undisturbed else (a.samples, b.samples)
    ratios = PairRatios(
        typical=typical_log_ratio(*timings, count),
        total=math.log(statistics.fmean(timings[1]) / statistics.fmean(timings[0])),
        seconds=time.monotonic() - started,
    )
    return Pair((replicates[0], replicates[1]), ratios, took_turns)


def take_turns(a: Callable[[], None], b: Callable[[], None], rng: random.Random, turns: int = TURNS) -> None:
    for _ in range(turns):
        for take in rng.sample([a, b], 2):
            take()


def typical_log_ratio(a: Sequence[float], b: Sequence[float], turns: int = TURNS) -> float:
    """The median over the turns. A side gives the same number of samples in each of its turns."""
    medians = [np.median(np.reshape(samples, (turns, -1)), axis=1) for samples in (a, b)]
    return float(np.median(np.log(medians[1] / medians[0])))


def turn(sampler: Sampler, seconds: float = _TURN_SECONDS) -> None:
    sampler.worker.resume()
    sampler.take(sampler.samples_in(seconds))
    sampler.worker.suspend()


def _blamed_turn(side: int, sampler: Sampler, seconds: float) -> None:
    with _blaming(side):
        turn(sampler, seconds)


@contextlib.contextmanager
def _blaming(side: int) -> Iterator[None]:
    try:
        yield
    except CaseError as error:
        raise PairError(side, error) from None


def _leaves_room(sampler: Sampler) -> bool:
    """A suspended process keeps its memory."""
    used = sampler.worker.ask("memory")["peak_memory_bytes"] or 0
    fits_gpus = all(share * _MEMORY_MARGIN < 1 - share for share in map(gpu_memory_share, sampler.gpus))
    return fits_gpus and bool(used * _MEMORY_MARGIN < free_memory(used))


def _finish(sampler: Sampler) -> Replicate:
    sampler.worker.resume()
    replicate = sampler.finish()
    sampler.worker.end()
    return replicate
