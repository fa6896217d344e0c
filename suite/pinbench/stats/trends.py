"""How a series of times moves: whether it has settled, whether it drifts, and where its level changes."""

import itertools
import math
import statistics
from collections.abc import Sequence

import numpy as np

_STILL_FALLING = 0.97
_SLOW_ITERATION_SECONDS = 1.0
# More than another program on the same core explains.
_FALL = 2.5

_SHORTEST_LEVEL = 2
# Two runs of one build are never more alike than this.
_LEAST_NOISE = 0.01
_PENALTY = 4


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


def change_points(seconds: Sequence[float], threshold: float) -> list[tuple[int, float]]:
    """The position at which each new level starts, and its ratio to the level before. One odd run is no level.

    By PELT (Killick, Fearnhead and Eckley, JASA 2012).
    """
    if len(seconds) < 2 * _SHORTEST_LEVEL:
        return []
    import ruptures
    from scipy.ndimage import median_filter

    logs = np.log(seconds)
    # From neighbours' differences, which the steps themselves hardly move. Few of them give a poor estimate.
    noise = max(_LEAST_NOISE, 1.4826 / math.sqrt(2) * float(np.median(np.abs(np.diff(logs)))))
    penalty = _PENALTY * (1 + 20 / len(logs)) * noise**2 * math.log(len(logs))
    smooth = median_filter(logs, size=3, mode="mirror")
    edges = [
        0,
        *map(int, ruptures.KernelCPD(kernel="linear", min_size=_SHORTEST_LEVEL).fit_predict(smooth, pen=penalty)),
    ]
    while True:
        steps = np.diff([np.median(logs[start:end]) for start, end in itertools.pairwise(edges)])
        if all(abs(steps) > math.log1p(threshold)):
            return [(edge, math.exp(step)) for edge, step in zip(edges[1:], steps, strict=False)]
        del edges[1 + int(np.argmin(abs(steps)))]
