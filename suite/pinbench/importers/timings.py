"""From the samples that a benchmark harness stored, or their summary, to a figure with its interval."""

import math
import statistics
from collections.abc import Sequence
from typing import Annotated

import numpy as np
from pydantic import Field, JsonValue

from pinbench.importers.sheet import Entry
from pinbench.results.run import Params, Reading
from pinbench.stats.intervals import CONFIDENCE, quantile

# In any unit. The bounds shut out NaN, and what would overflow later.
Time = Annotated[float, Field(strict=True, gt=1e-18, lt=1e18, allow_inf_nan=False)]
TimeOrZero = Annotated[float, Field(strict=True, ge=0, lt=1e18, allow_inf_nan=False)]
Count = Annotated[int, Field(strict=True, ge=0, lt=10**18)]

_MOST_KEPT = 10_000


def sampled(workload: str, params: Params, seconds: Sequence[float], *, are_processes: bool = False) -> Entry:
    deviation = float(np.std(seconds, ddof=1)) if len(seconds) > 1 else None
    entry = summarised(workload, params, statistics.fmean(seconds), deviation, len(seconds))
    if entry.reading and (are_processes or len(seconds) <= _MOST_KEPT):
        entry.reading = entry.reading.model_copy(update={"samples": list(seconds), "are_processes": are_processes})
    return entry


def summarised(workload: str, params: Params, mean: float, deviation: float | None, count: int | None) -> Entry:
    """Student's interval on the scale of ratios, as for measured work, but from two samples on."""
    stated: dict[str, JsonValue] = {"stddev": deviation, "count": count}
    details = {name: each for name, each in stated.items() if each is not None}
    entry = Entry(workload, params, Reading(value=mean, unit="s", details=details))
    # Positive samples cannot scatter more than this.
    if count and count > 1 and deviation is not None and deviation <= mean * math.sqrt(count):
        reach = quantile(count - 1, 1 - CONFIDENCE) * deviation / mean / math.sqrt(count)
        entry.interval = mean * math.exp(-reach), mean * math.exp(reach)
    return entry
