"""Two fresh processes in short turns on the same cores, so that the machine's moods hit both alike."""

import contextlib
import math
import random
import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from pinbench.measure.gpus import gpu_memory_share
from pinbench.measure.machine import free_memory
from pinbench.measure.replicate import Sampler, warm_sampler
from pinbench.measure.workers import CaseError, Supervisor
from pinbench.results.comparison import PairRatios
from pinbench.results.run import Replicate
from pinbench.stats.evidence import Look
from pinbench.workloads import Task
from pinbench_worker.protocol import Figure

# Most of the noise lies between processes, so a pair is kept short. Eleven turns still meet every tenth iteration.
TURNS = 11
_TURN_SECONDS = 0.002
_LEAD_IN_SHARES = (0.05, 0.3)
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
    replicates: Sequence[Replicate]
    """A's and B's, where they were timed."""
    ratios: PairRatios
    """A pair gives just one reading, because turns within a process are not independent."""
    took_turns: bool = False
    figures: Sequence[Mapping[str, Figure]] = ()
    """Those that each side's work gave."""


def measure_pair(
    supervisors: Sequence[Supervisor], tasks: Sequence[Task], rng: random.Random, look: Look | None = None
) -> Pair:
    started, look_seconds = time.monotonic(), look.seconds if look else 0
    seed = rng.randrange(2**32)
    samplers: dict[int, Sampler] = {}
    replicates: dict[int, Replicate] = {}
    with contextlib.ExitStack() as stack:
        took_turns = not any(task.workload.is_whole_process or task.workload.prefetches for task in tasks)
        for side in rng.sample([0, 1], 2):
            with blaming(side):
                sampler = stack.enter_context(
                    warm_sampler(supervisors[side], tasks[side], seed, _WARMUP_WINDOW_SECONDS)
                )
                took_turns = took_turns and not sampler.works_ahead and (bool(samplers) or _leaves_room(sampler))
                samplers[side] = sampler
                if took_turns:
                    sampler.worker.suspend()
                else:
                    replicates[side] = _alone(sampler, look_seconds)
        typical = _in_turns(samplers, rng, look) if took_turns else None
        for side in samplers.keys() - replicates.keys():
            with blaming(side):
                replicates[side] = _finish(samplers[side]) if took_turns else _alone(samplers[side], look_seconds)
    a_seconds, b_seconds = map(statistics.fmean, _timings(samplers))
    total = math.log(b_seconds / a_seconds)
    ratios = PairRatios(
        typical=total if typical is None else typical,
        total=total,
        seconds=time.monotonic() - started,
        long=bool(look_seconds),
        a_seconds=a_seconds,
    )
    return Pair((replicates[0], replicates[1]), ratios, took_turns, (samplers[0].figures, samplers[1].figures))


def _in_turns(samplers: Mapping[int, Sampler], rng: random.Random, look: Look | None) -> float:
    """Gives the typical ratio of short turns. A long look follows in the same processes, so their luck cancels."""
    count = _FEW_TURNS if max(each.sample_seconds for each in samplers.values()) > _SLOW_SECONDS else TURNS

    def take(samples_of: Callable[[int, Sampler], int]) -> None:
        a, b = (partial(_blamed_turn, side, samplers[side], samples_of(side, samplers[side])) for side in (0, 1))
        take_turns(a, b, rng, count)

    def long_turn(side: int, sampler: Sampler) -> int:
        assert look
        seconds = sampler.look_seconds(look.seconds)
        sampler.start_afresh()
        with blaming(side), _running(sampler):
            # Of random length, or every pair would meet a periodic cost at the same phase.
            sampler.lead_in(seconds * rng.uniform(*_LEAD_IN_SHARES))
        return sampler.fit(seconds, count)

    take(lambda _, sampler: sampler.samples_in(_TURN_SECONDS))
    typical = typical_log_ratio(*_timings(samplers), count)
    if look and look.is_judged and any(each.reads_clock for each in samplers.values()):
        # Turns cancel noise, but a cost that comes by the clock would grow with every pause.
        for side in rng.sample([0, 1], 2):
            samplers[side].start_afresh()
            with blaming(side), _running(samplers[side]):
                samplers[side].take_all(look.seconds)
    elif look and any(sum(each.samples) < each.look_seconds(look.seconds) for each in samplers.values()):
        take(long_turn)
    return typical


def _timings(samplers: Mapping[int, Sampler]) -> tuple[list[float], list[float]]:
    a, b = samplers[0], samplers[1]
    return (a.undisturbed, b.undisturbed) if a.undisturbed and b.undisturbed else (a.samples, b.samples)


def take_turns(a: Callable[[], None], b: Callable[[], None], rng: random.Random, turns: int = TURNS) -> None:
    for _ in range(turns):
        for take in rng.sample([a, b], 2):
            take()


def typical_log_ratio(a: Sequence[float], b: Sequence[float], turns: int = TURNS) -> float:
    """The median over the turns. A side gives the same number of samples in each of its turns."""
    medians = [np.median(np.reshape(samples, (turns, -1)), axis=1) for samples in (a, b)]
    return float(np.median(np.log(medians[1] / medians[0])))


def turn(sampler: Sampler, samples: int) -> None:
    with _running(sampler):
        sampler.take(samples)


def _blamed_turn(side: int, sampler: Sampler, samples: int) -> None:
    with blaming(side):
        turn(sampler, samples)


@contextlib.contextmanager
def _running(sampler: Sampler) -> Iterator[None]:
    sampler.worker.resume()
    yield
    sampler.worker.suspend()


@contextlib.contextmanager
def blaming(side: int) -> Iterator[None]:
    try:
        yield
    except CaseError as error:
        raise PairError(side, error) from None


def _leaves_room(sampler: Sampler) -> bool:
    """A suspended process keeps its memory."""
    used = sampler.worker.orders.peak_memory_bytes() or 0
    fits_gpus = all(share * _MEMORY_MARGIN < 1 - share for share in map(gpu_memory_share, sampler.gpus))
    return fits_gpus and bool(used * _MEMORY_MARGIN < free_memory(used))


def _alone(sampler: Sampler, look_seconds: float) -> Replicate:
    sampler.worker.resume()
    sampler.take_all(look_seconds)
    return _finish(sampler)


def _finish(sampler: Sampler) -> Replicate:
    sampler.worker.resume()
    replicate = sampler.finish()
    sampler.worker.end()
    return replicate
