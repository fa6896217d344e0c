"""How a series of times moves: whether it has settled, whether it drifts, and where its level changes."""

import itertools
import math
import statistics
from collections.abc import Sequence

import numpy as np

from pinbench.stats.intervals import DRIFT_ALLOWANCE

Bounds = tuple[float, float] | None

_STILL_FALLING = 0.97
_SLOW_ITERATION_SECONDS = 1.0
# More than another program on the same core explains.
_FALL = 2.5

_SHORTEST_LEVEL = 2
# Two runs of one build are never more alike than this.
_LEAST_NOISE = 0.01
_PENALTY = 4

# A run at either end is a level of its own if it lies this many standard deviations from the level beside it.
_END_DEVIATIONS = 5
# A short history says little of its noise, so a machine's usual drift counts as this many more runs.
_ASSUMED_RUNS = 2
_NEAREST_RUNS = 30
# A run with too few processes for an interval may be off by this factor.
_UNKNOWN_REACH = 1.25


def has_settled(windows: Sequence[float]) -> bool:
    """Whether the latest windows of warm-up, each given as its median, set no new record.

    A long iteration has already averaged over its own start, so one such window is enough.
    """
    quiet = 1 if windows and windows[-1] >= _SLOW_ITERATION_SECONDS else 2
    return len(windows) > quiet and min(windows[-quiet:]) >= _STILL_FALLING * min(windows[:-quiet])


def end_of_plateau(seconds: Sequence[float]) -> int:
    """The last position whose time lies far below all before it, or 0."""
    records = itertools.accumulate(seconds, min)
    return max((at for at, (old, new) in enumerate(itertools.pairwise(records), 1) if old > _FALL * new), default=0)


def common_drift(series: Sequence[Sequence[float]]) -> float:
    """The ratio of late to early samples that every series shows at least; 1 if they disagree."""
    ratios = [
        statistics.median(samples[-(len(samples) // 3) :]) / statistics.median(samples[: len(samples) // 3])
        for samples in series
        if len(samples) >= 6
    ]
    if len(ratios) < 3 or any((a - 1) * (b - 1) <= 0 for a, b in itertools.pairwise(ratios)):
        return 1.0
    return min(ratios, key=lambda ratio: abs(ratio - 1))


def change_points(
    seconds: Sequence[float], threshold: float, intervals: Sequence[Bounds] = ()
) -> list[tuple[int, float]]:
    """The position at which each new level starts, and its ratio to the level before.

    One odd run is no level, unless it is the first or the last, and far from the rest. `intervals` are the runs' own.
    """
    if len(seconds) < 2:
        return []
    logs = [math.log(each) for each in seconds]
    bounds = [
        (math.log(own[0]), math.log(own[1]))
        if own
        else (log - math.log(_UNKNOWN_REACH), log + math.log(_UNKNOWN_REACH))
        for log, own in itertools.zip_longest(logs, intervals)
    ]
    edges = _past_threshold(logs, _lasting_edges(logs), threshold)
    edges = _past_threshold(logs, sorted({*edges, *_end_edges(logs, bounds, edges, threshold)}), threshold)
    return [(edge, math.exp(step)) for edge, step in zip(edges[1:], _steps(logs, edges), strict=False)]


def _lasting_edges(logs: Sequence[float]) -> list[int]:
    """From 0 to the length. By PELT (Killick, Fearnhead and Eckley, JASA 2012)."""
    if len(logs) < 2 * _SHORTEST_LEVEL:
        return [0, len(logs)]
    import ruptures

    # From neighbours' differences, which the steps themselves hardly move. Few of them give a poor estimate.
    noise = max(_LEAST_NOISE, 1.4826 / math.sqrt(2) * float(np.median(np.abs(np.diff(logs)))))
    penalty = _PENALTY * (1 + 20 / len(logs)) * noise**2 * math.log(len(logs))
    smooth = np.pad(np.median([logs[:-2], logs[1:-1], logs[2:]], axis=0), 1, mode="edge")
    search = ruptures.KernelCPD(kernel="linear", min_size=_SHORTEST_LEVEL)
    return [0, *map(int, search.fit_predict(smooth, pen=penalty))]


def _steps(logs: Sequence[float], edges: Sequence[int]) -> list[float]:
    levels = [statistics.median(logs[start:end]) for start, end in itertools.pairwise(edges)]
    return [after - before for before, after in itertools.pairwise(levels)]


def _past_threshold(logs: Sequence[float], edges: list[int], threshold: float) -> list[int]:
    while (sizes := list(map(abs, _steps(logs, edges)))) and min(sizes) <= math.log1p(threshold):
        del edges[1 + sizes.index(min(sizes))]
    return edges


def _end_edges(
    logs: Sequence[float], bounds: Sequence[tuple[float, float]], edges: Sequence[int], threshold: float
) -> list[int]:
    """After the first run, and before the last, where those stand apart."""
    last = len(logs) - 1

    def stands_apart(end: int, left_out: set[int]) -> bool:
        levels = [
            [at for at in range(start, stop) if at not in left_out and abs(at - end) <= _NEAREST_RUNS]
            for start, stop in itertools.pairwise(edges)
        ]
        beside = levels[-1 if end else 0]
        level = statistics.median(logs[at] for at in beside)
        noise = _pooled_noise([[logs[at] for at in each] for each in levels if each])
        is_beyond_noise = abs(logs[end] - level) > _END_DEVIATIONS * noise * math.sqrt(1 + 1 / len(beside))
        # A level of one run is no surer than that run.
        low, high = bounds[beside[0]] if len(beside) == 1 else (level, level)
        return is_beyond_noise and max(bounds[end][0] - high, low - bounds[end][1]) > math.log1p(threshold)

    # Where both ends stand apart, each would pass for noise in the other's test.
    if last > _SHORTEST_LEVEL and all(stands_apart(end, {0, last}) for end in (0, last)):
        return [1, last]
    return [end or 1 for end in (0, last) if stands_apart(end, {end})]


def _pooled_noise(levels: Sequence[Sequence[float]]) -> float:
    """Odd runs count in full: a history that has had them will have more."""
    squares = sum(len(level) * float(np.var(level)) for level in levels) + _ASSUMED_RUNS * DRIFT_ALLOWANCE**2
    return max(_LEAST_NOISE, math.sqrt(squares / (sum(len(level) - 1 for level in levels) + _ASSUMED_RUNS)))
