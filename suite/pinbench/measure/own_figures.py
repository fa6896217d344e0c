"""Cases whose figure the work itself gives: a script prints it, or an asv benchmark returns it."""

import math
from collections.abc import Mapping

from pinbench.measure.workers import CaseError
from pinbench.results.run import Replicate
from pinbench.system.units import format_figure
from pinbench.workloads import Workload
from pinbench_worker.protocol import Figure


def with_own_figure(whole: Replicate, figures: Mapping[str, Figure], workload: Workload) -> Replicate:
    """`whole` has the time of the process that gave the figures."""
    if workload.figure is None:
        return whole
    if not (figure := figures.get(workload.figure)):
        raise CaseError("This time the script did not print it. Make it print the same labels on every run.")
    if workload.unit is not None:
        return whole.model_copy(update={"figure": figure["value"], "rounding": figure["rounding"]})
    if figure["value"] <= 0:
        raise CaseError("Its figure is not above zero. Print more digits.", status="unsupported")
    fields = {"seconds": figure["value"], "samples": [figure["value"]], "rounding": figure["rounding"]}
    return whole.model_copy(update=fields | {"items": 1 if figure["is_rate"] else None, "preempted_share": None})


def own_log_ratio(a: float, b: float, unit: str | None) -> float:
    if a != b and min(a, b) <= 0:
        shown = (format_figure(each, unit) for each in (a, b))
        raise CaseError("It went from {} to {}, and a ratio takes figures above zero.".format(*shown))
    return 0 if a == b else math.log(b / a)
