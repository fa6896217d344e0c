"""How long other programs kept this thread off its CPU.

The scheduler takes whole slices, the same for a fast iteration as for a slow one, which pulls their ratio towards 1.
"""

import os
import resource
import time
from typing import Tuple

from pinbench_worker.helpers import has_child

_OWN_THREADS_SHARE = 0.01


class Preemption:
    def __init__(self) -> None:
        self._began = time.perf_counter()
        self._helpers_before = _helpers_seconds()
        self._is_reported = os.path.exists("/proc/self/schedstat")

    def seconds(self) -> float:
        """Since the process began."""
        if not self._is_reported:
            return 0.0
        with open("/proc/self/schedstat", "rb", buffering=0) as counters:
            return int(counters.read(99).split()[1]) / 1e9

    def is_all_foreign(self) -> bool:
        """Waiting for the work's own threads or children is part of its cost."""
        if has_child():
            return False
        threads, children = (now - before for now, before in zip(_helpers_seconds(), self._helpers_before))
        return not children and threads < _OWN_THREADS_SHARE * (time.perf_counter() - self._began)


def _helpers_seconds() -> Tuple[float, float]:
    """The CPU time of the other threads, and of the children that have ended."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    threads = time.process_time() - time.clock_gettime(time.CLOCK_THREAD_CPUTIME_ID)
    return threads, children.ru_utime + children.ru_stime
