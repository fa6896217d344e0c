"""Operators' counts and times, from Theano's ProfileStats."""

from typing import Any, Dict, List, Tuple

import theano

from pinbench_worker.work import Work

_is_wanted = False
_statistics: List[Any] = []


def before_preparing() -> None:
    global _is_wanted
    _is_wanted = True


def new_statistics() -> Any:
    """For a function that is about to be compiled. None, unless this process profiles."""
    if not _is_wanted:
        return None
    _statistics.append(theano.compile.ProfileStats(atexit_print=False))
    return _statistics[-1]


def operators(work: Work, iterations: int) -> Dict[str, Tuple[float, float]]:
    _statistics[-1].apply_time.clear()
    _statistics[-1].apply_callcount.clear()
    for _ in range(iterations):
        work.step()
    calls, seconds = _statistics[-1].class_callcount(), _statistics[-1].class_time()
    return {kind.__name__: (calls[kind], seconds[kind]) for kind in seconds}
