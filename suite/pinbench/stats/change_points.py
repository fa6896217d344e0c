"""Where the level of a series of unpaired times changes, by PELT (Killick, Fearnhead and Eckley, JASA 2012)."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

_SHORTEST_LEVEL = 2
# Two runs of one build are never more alike than this.
_LEAST_NOISE = 0.01
_PENALTY = 4


def change_points(seconds: Sequence[float], threshold: float) -> list[tuple[int, float]]:
    """The position at which each new level starts, and its ratio to the level before. One odd run is no level."""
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
