"""Two processes in short turns on the same cores, so that the machine's moods hit both alike."""

import contextlib
import math
import random
import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial

import numpy as np

from pinbench.measure.gpus import gpu_memory_share
from pinbench.measure.machine import free_memory
from pinbench.measure.pace import TURNS, Pace
from pinbench.measure.replicate import Sampler, check_not_refused
from pinbench.measure.starts import PairError, Start, afresh, blaming, loaded_together, together
from pinbench.measure.workers import Supervisor, Worker
from pinbench.results.comparison import PairRatios
from pinbench.results.run import Replicate
from pinbench.stats.evidence import Look
from pinbench.system.privacy import scrub
from pinbench.workloads import Task
from pinbench.workloads.built_in import BuiltIn
from pinbench_worker.protocol import Figure, Prepared

_LEAD_IN_SHARES = (0.05, 0.3)
# The other side may need somewhat more.
MEMORY_MARGIN = 1.5
_UNPREPARED: Sequence[Prepared | None] = (None, None)


@dataclass(frozen=True)
class Pair:
    replicates: Sequence[Replicate]
    """A's and B's, where they were timed."""
    ratios: PairRatios
    """A pair gives just one reading, because turns within a process are not independent."""
    took_turns: bool = False
    figures: Sequence[Mapping[str, Figure]] = ()
    """Those that each side's work gave."""
    first_seconds: Sequence[float] = ()
    """Roughly how long each side took to set up and make its first calls."""


def measure_pair(
    supervisors: Sequence[Supervisor],
    tasks: Sequence[Task],
    rng: random.Random,
    look: Look | None = None,
    pace: Pace | None = None,
    forks: Sequence[Start] = (),
) -> Pair:
    """Without `forks`, of fresh processes."""
    started, pace, seed = time.monotonic(), pace or Pace(), rng.randrange(2**32)
    look_seconds = look.seconds if look else 0
    builds = [(each.build, task.fingerprint) for each, task in zip(supervisors, tasks, strict=True)]
    known = pace.warming_of(builds, is_long=bool(look))
    samplers: dict[int, Sampler] = {}
    replicates: dict[int, Replicate] = {}
    for side, task in enumerate(tasks):
        with blaming(side):
            check_not_refused(task)
    with contextlib.ExitStack() as stack:
        starts, prepared = (forks, _UNPREPARED) if forks else _fresh_starts(supervisors, tasks, pace, seed, stack)
        took_turns = not any(task.workload.is_whole_process or task.workload.prefetches for task in tasks)
        for side in rng.sample([0, 1], 2):
            with blaming(side):
                worker = stack.enter_context(starts[side]())
                worker.come_home()
                sampler = Sampler(worker, tasks[side], supervisors[side].gpus, prepared[side])
                worker.come_home()  # a library may have gone back to the core that it started on
                sampler.warm_up(pace.window_seconds, known[side])
                took_turns = took_turns and not sampler.works_ahead and (bool(samplers) or _leaves_room(sampler))
                samplers[side] = sampler
                if took_turns:
                    sampler.worker.suspend()
                else:
                    replicates[side] = _alone(sampler, look_seconds)
        pace.has_taken_turns = took_turns
        typical = _in_turns(samplers, rng, look, pace, time.monotonic() - started) if took_turns else None
        for side in samplers.keys() - replicates.keys():
            with blaming(side):
                replicates[side] = _finish(samplers[side]) if took_turns else _alone(samplers[side], look_seconds)
    for side, sampler in samplers.items():
        pace.warming[builds[side]] = sampler.learned(known[side])
    if pace.failure:
        side, cause = pace.failure
        warning = f"One process failed as a fork or beside another, so later ones ran alone: {scrub(cause)}"
        replicates[side] = replicates[side].model_copy(update={"warnings": [*replicates[side].warnings, warning]})
    pace.compiles = any(each.compile_seconds is not None for each in replicates.values())
    pace.writes = any(each.writes for each in samplers.values())
    pace.peak_bytes = sum(each.peak_memory_bytes or 0 for each in replicates.values())
    a_seconds, b_seconds = map(statistics.fmean, _timings(samplers))
    total = math.log(b_seconds / a_seconds)
    ratios = PairRatios(
        typical=total if typical is None else typical,
        total=total,
        seconds=time.monotonic() - started,
        long=bool(look_seconds),
        a_seconds=a_seconds,
        shared=bool(forks),
    )
    a, b = samplers[0], samplers[1]
    first_seconds = [samplers[side].prepare_seconds + sum(replicates[side].warmup[:1]) for side in (0, 1)]
    return Pair((replicates[0], replicates[1]), ratios, took_turns, (a.figures, b.figures), first_seconds)


def _fresh_starts(
    supervisors: Sequence[Supervisor], tasks: Sequence[Task], pace: Pace, seed: int, stack: contextlib.ExitStack
) -> tuple[Sequence[Start], Sequence[Prepared | None]]:
    """Both at once, where earlier pairs have shown that to be harmless."""
    is_built_in = isinstance(tasks[0].workload, BuiltIn)
    is_harmless = pace.has_taken_turns and not pace.failure and (is_built_in or not pace.writes)
    if not is_harmless or any(each.gpus for each in supervisors):
        return afresh(supervisors, seed), _UNPREPARED
    try:
        workers = stack.enter_context(loaded_together(supervisors, [[task] for task in tasks], seed))
    except PairError as error:
        pace.failure = error.side, str(error)
        return afresh(supervisors, seed), _UNPREPARED
    prepared = _UNPREPARED
    # A user's own work is rehearsed by the clock, and a compiler is timed, so neither may be disturbed.
    if is_built_in and not pace.compiles:
        prepared = together(workers, "prepare", [{"spec": task.spec} for task in tasks])
    for worker in workers:
        worker.suspend()
    return [partial(_resumed, worker) for worker in workers], prepared


def _resumed(worker: Worker) -> AbstractContextManager[Worker]:
    worker.resume()
    return contextlib.nullcontext(worker)


def _in_turns(
    samplers: Mapping[int, Sampler], rng: random.Random, look: Look | None, pace: Pace, start_seconds: float
) -> float:
    """Gives the typical ratio of short turns. A long look follows in the same processes, so their luck cancels."""
    count = pace.turns(start_seconds, [each.sample_seconds for each in samplers.values()], is_long=bool(look))
    reads_clock = any(each.reads_clock for each in samplers.values())
    may_vary = reads_clock or any(each.has_state for each in samplers.values())
    least = look.seconds * (1 if may_vary else look.share) if look else 0

    def take(samples_of: Callable[[int, Sampler], int]) -> None:
        a, b = (partial(_blamed_turn, side, samplers[side], samples_of(side, samplers[side])) for side in (0, 1))
        take_turns(a, b, rng, count)

    def long_turn(side: int, sampler: Sampler) -> int:
        seconds = sampler.look_seconds(least)
        sampler.start_afresh()
        with blaming(side), _running(sampler):
            # Of random length, or every pair would meet a periodic cost at the same phase.
            sampler.lead_in(seconds * rng.uniform(*_LEAD_IN_SHARES))
        return sampler.fit(seconds, count)

    take(lambda _, sampler: sampler.samples_in(pace.turn_seconds))
    pace.note(ratios := turn_log_ratios(*_timings(samplers), count))
    if look and look.is_judged and reads_clock:
        # Turns cancel noise, but a cost that comes by the clock would grow with every pause.
        for side in rng.sample([0, 1], 2):
            samplers[side].start_afresh()
            with blaming(side), _running(samplers[side]):
                samplers[side].take_all(look.seconds)
    elif look and any(sum(each.samples) < each.look_seconds(least) for each in samplers.values()):
        take(long_turn)
    return statistics.median(ratios)


def _timings(samplers: Mapping[int, Sampler]) -> tuple[list[float], list[float]]:
    a, b = samplers[0], samplers[1]
    return (a.undisturbed, b.undisturbed) if a.undisturbed and b.undisturbed else (a.samples, b.samples)


def take_turns(a: Callable[[], None], b: Callable[[], None], rng: random.Random, turns: int = TURNS) -> None:
    for _ in range(turns):
        for take in rng.sample([a, b], 2):
            take()


def turn_log_ratios(a: Sequence[float], b: Sequence[float], turns: int = TURNS) -> list[float]:
    """One for each turn. A side gives the same number of samples in each of its turns."""
    medians = [np.median(np.reshape(samples, (turns, -1)), axis=1) for samples in (a, b)]
    return list(map(float, np.log(medians[1] / medians[0])))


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


def _leaves_room(sampler: Sampler) -> bool:
    """A suspended process keeps its memory."""
    used = sampler.worker.orders.peak_memory_bytes() or 0
    fits_gpus = all(share * MEMORY_MARGIN < 1 - share for share in map(gpu_memory_share, sampler.gpus))
    return fits_gpus and bool(used * MEMORY_MARGIN < free_memory(used))


def _alone(sampler: Sampler, look_seconds: float) -> Replicate:
    sampler.worker.resume()
    sampler.take_all(look_seconds)
    return _finish(sampler)


def _finish(sampler: Sampler) -> Replicate:
    sampler.worker.resume()
    replicate = sampler.finish()
    sampler.worker.end()
    return replicate
