"""Taking the profiles of two sides, in processes that are never timed.

Native stacks are slow to read, and some cannot be read at all. So Python's stacks alone say where the time goes, and a
second recording only divides each Python function's time among native ones.
"""

import contextlib
import itertools
import math
import random
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from pinbench.measure.pairs import measure_pair
from pinbench.measure.profiling.py_spy import install_py_spy
from pinbench.measure.replicate import Sampler, warm_sampler
from pinbench.measure.starts import blaming
from pinbench.measure.workers import CaseError, Supervisor
from pinbench.request.measures import FIRST_CALL, GROWTH, IMPORT, TIME
from pinbench.results.comparison import PairRatios
from pinbench.stats.evidence import Look
from pinbench.system import concurrency
from pinbench.workloads import Task
from pinbench_worker.protocol import Profile, Recorder

_TRIAL_SECONDS, _SECONDS, _NATIVE_SECONDS = 0.15, 2.0, 0.8
_FIRST_RATE, _FASTEST_RATE, _FASTEST_NATIVE_RATE = 100, 1000, 300
# Each sample stops the process. Beyond this share of the time, they come in bursts that say little.
_PAUSED_SHARE = 0.2
_MOST_NATIVE_SAMPLES = 600
_BATCHES = 10
_FEWEST_RUNS, _MOST_RUNS, _LONGEST_SECONDS = 3, 10, 10.0
_FEWEST_PAIRS, _MOST_PAIRS, _PAIRS_SECONDS = 3, 7, 4.0
_LOOK_SECONDS = 0.1


@dataclass(frozen=True)
class Recorded:
    """One side's. The scatter among its batches is that of its samples."""

    batches: list[Profile] = field(default_factory=list)
    native_batches: list[Profile] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    """Readings of an iteration's time, each paired with the other side's."""


def is_run(task: Task) -> bool:
    """Whether an iteration is a Python of its own."""
    return task.workload.is_whole_process or task.workload.starts_own_python


def record_memory(supervisors: Sequence[Supervisor], tasks: Sequence[Task]) -> list[Profile]:
    profiles, peak = [], Recorder(tool="peak", region="all", rate=0, most_seconds=0)
    for side, task in enumerate(tasks):
        with blaming(side), supervisors[side].worker(0) as worker:
            if task.measure == GROWTH:
                worker.orders.prepare(spec=task.spec)
                profiles.append(worker.orders.record_growth(spec=task.spec))
            else:
                run = worker.orders.record_run(spec=task.spec, recorder=peak, in_children=is_run(task), is_cold=True)
                profiles.append(run)
    return profiles


def record_time(
    supervisors: Sequence[Supervisor],
    tasks: Sequence[Task],
    pairs: Sequence[PairRatios],
    rng: random.Random,
    at_once: bool = False,
) -> list[Recorded]:
    """`pairs` are any that have been taken already. `at_once` is for work that can run beside itself."""
    for supervisor in supervisors:
        install_py_spy(supervisor.folder)
    if is_run(tasks[0]) or tasks[0].measure != TIME:
        return _of_runs(supervisors, tasks, rng)
    recorded = _of_both(supervisors, tasks, rng.randrange(2**32), at_once)
    # A profiler slows what it watches, so the samples only give shares of a time that is taken without one.
    timed = _judged(pairs if tasks[0].workload.figure is None else ())
    until = time.monotonic() + _PAIRS_SECONDS
    while len(timed) < _FEWEST_PAIRS or (len(timed) < _MOST_PAIRS and time.monotonic() + timed[-1].seconds < until):
        timed.append(measure_pair(supervisors, tasks, rng, Look(_LOOK_SECONDS, is_judged=False)).ratios)
    a = [pair.a_seconds or 0 for pair in timed]
    b = [seconds * math.exp(pair.total if pair.long else pair.typical) for seconds, pair in zip(a, timed, strict=True)]
    return [replace(recorded[0], seconds=a), replace(recorded[1], seconds=b)]


def _of_both(supervisors: Sequence[Supervisor], tasks: Sequence[Task], seed: int, at_once: bool) -> list[Recorded]:
    """A profile gives only shares of the time, so one side may have a spare core."""
    at_once = at_once and all(each.spare_cpus for each in supervisors)

    def record(side: int) -> Recorded:
        with blaming(side), warm_sampler(supervisors[side], tasks[side], seed, at_once and not side) as sampler:
            return _of_iterations(sampler, tasks[side])

    return concurrency.at_once(lambda: record(0), lambda: record(1)) if at_once else [record(0), record(1)]


def _recorder(task: Task, earlier: Profile | None = None) -> Recorder:
    """As fast as the pauses of an earlier profile allow."""
    pause = earlier and earlier["pause_seconds"]
    rate = min(_FASTEST_RATE, _PAUSED_SHARE / pause) if pause else _FIRST_RATE
    recorder = Recorder(tool="python", region="iterations", rate=math.ceil(rate), most_seconds=0)
    if task.measure in (IMPORT, FIRST_CALL):
        recorder["region"] = "imports" if task.measure == IMPORT else "no imports"
    elif is_run(task):
        recorder["region"] = "clocked" if task.workload.figure or task.spec.get("metric") else "all"
    return recorder


def _native(recorder: Recorder, expected_seconds: float) -> Recorder:
    rate = min(recorder["rate"] * 0.75, _FASTEST_NATIVE_RATE, _MOST_NATIVE_SAMPLES / expected_seconds)
    longest = math.ceil(2 * expected_seconds + 1)
    return Recorder(tool="native", region=recorder["region"], rate=math.ceil(rate), most_seconds=longest)


def _of_iterations(sampler: Sampler, task: Task) -> Recorded:
    def recorded(recorder: Recorder, seconds: float) -> Profile:
        sampler.start_afresh()
        sampler.worker.orders.start_recording(spec=task.spec, recorder=recorder)
        while seconds > 0:
            seconds -= sampler.take(sampler.samples_in(seconds), patience=seconds)
        return sampler.worker.orders.stop_recording()

    recorder = _recorder(task, recorded(_recorder(task), _TRIAL_SECONDS))
    batches = _in_batches(recorded(recorder, _SECONDS), len(sampler.samples))
    try:
        native = recorded(_native(recorder, sampler.sample_seconds + _NATIVE_SECONDS), _NATIVE_SECONDS)
    except CaseError:
        return Recorded(batches)
    return Recorded(batches, _in_batches(native, len(sampler.samples)))


def _in_batches(profile: Profile, iterations: int) -> list[Profile]:
    """Batches within one iteration would differ by its phases, which are no noise."""
    count, stacks = _BATCHES if iterations >= 3 * _BATCHES else 1, profile["stacks"]
    ends = [len(stacks) * at // count for at in range(count + 1)]
    return [
        {**profile, "stacks": stacks[start:end], "amounts": profile["amounts"][start:end]}
        for start, end in itertools.pairwise(ends)
    ]


def _judged(pairs: Sequence[PairRatios]) -> list[PairRatios]:
    """A comparison takes a second long pair only where short ones miss a cost that comes on few calls."""
    long = [pair for pair in pairs if pair.long]
    return [pair for pair in (long if long[1:] else pairs) if pair.a_seconds]


def _of_runs(supervisors: Sequence[Supervisor], tasks: Sequence[Task], rng: random.Random) -> list[Recorded]:
    """Each sampled run is a batch. Another is only clocked, since no pair says how much of its time was Python's."""
    recorded, recorders = [Recorded(), Recorded()], list(map(_recorder, tasks))

    def run(side: int, recorder: Recorder, seed: int) -> Profile:
        task = tasks[side]
        with supervisors[side].worker(seed) as worker:
            return worker.orders.record_run(
                spec=task.spec, recorder=recorder, in_children=is_run(task), is_cold=task.measure != TIME
            )

    while _wants_another_run(recorded):
        seed = rng.randrange(2**32)
        for side in rng.sample([0, 1], 2):
            with blaming(side):
                recorded[side].batches.append(profile := run(side, recorders[side], seed))
                recorded[side].seconds.append(run(side, {**recorders[side], "tool": "clock"}, seed)["seconds"])
            recorders[side] = _recorder(tasks[side], profile)
    for side, own in enumerate(recorded):
        seconds = statistics.fmean(own.seconds)
        with contextlib.suppress(CaseError):
            for _ in range(min(len(own.seconds), math.ceil(_SECONDS / seconds))):
                own.native_batches.append(run(side, _native(recorders[side], seconds + _NATIVE_SECONDS), 0))
    return recorded


def _wants_another_run(recorded: Sequence[Recorded]) -> bool:
    runs, seconds = len(recorded[0].seconds), [sum(each.seconds) for each in recorded]
    if runs < _FEWEST_RUNS:
        return max(seconds) < _LONGEST_SECONDS
    return runs < _MOST_RUNS and statistics.fmean(seconds) < _SECONDS
