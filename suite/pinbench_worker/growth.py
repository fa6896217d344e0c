"""How much memory the work keeps as it is called again and again."""

import contextlib
import ctypes
import gc
import itertools
import os
import re
import sys
import time
from array import array
from typing import Any, List

from pinbench_worker.memory import Descendants, bytes_in, share_bytes
from pinbench_worker.printing import printed_by_libraries
from pinbench_worker.protocol import Kept
from pinbench_worker.work import Work

_FEWEST_CALLS, _MOST_DOUBLINGS = 8, 14
# No doubling starts after that long. A cost on one call in a hundred is waited for longer.
_SECONDS = 0.1
_CALLS_FOR_A_RARE_LEAK, _LONGEST_SECONDS = 512, 2.0
_ENOUGH_BYTES = 100 * 10**6
_SMALL_OBJECTS = re.compile(r"# bytes in allocated blocks\s*=\s*([\d,]+)")


class _MallocInfo(ctypes.Structure):
    _fields_ = [("before", ctypes.c_uint * 4), ("mapped", ctypes.c_uint), ("between", ctypes.c_uint * 2)]
    _fields_ += [("in_use", ctypes.c_uint), ("after", ctypes.c_uint * 2)]


def kept_after_calls(work: Work, is_brief: bool) -> List[Kept]:
    meter, spent, last_early = _Meter(), 0.0, _MOST_DOUBLINGS
    # Made beforehand, so that the readings themselves keep nothing.
    allocated, resident = (array("q", [0] * (_MOST_DOUBLINGS + 1)) for _ in range(2))
    work.before_timing()
    for doubling in range(_MOST_DOUBLINGS + 1):
        calls, began = 2**doubling, time.perf_counter()
        call(work, calls - calls // 2)
        spent += time.perf_counter() - began
        meter.collect()
        allocated[doubling], resident[doubling] = meter.allocated_bytes(), meter.resident_bytes()
        waits = not is_brief and calls < _CALLS_FOR_A_RARE_LEAK and spent < _LONGEST_SECONDS
        is_large = max(allocated[doubling] - allocated[0], resident[doubling] - resident[0]) > _ENOUGH_BYTES
        if calls >= _FEWEST_CALLS and (is_large or spent >= _SECONDS):
            last_early = min(last_early, doubling)
            if is_large or not waits:
                break
    return [Kept(allocated=allocated[at], resident=resident[at], is_late=at > last_early) for at in range(doubling + 1)]


def call(work: Work, calls: int) -> None:
    while calls:
        loops = min(calls, work.loops or calls)
        work.before_sample()
        for _ in itertools.repeat(None, loops):
            work.step()
        work.seconds(1.0)
        calls -= loops


class _Meter:
    """The allocators see a leak that fills old holes, and the kernel one that no known allocator made."""

    def __init__(self) -> None:
        self._libc, self._children = ctypes.CDLL(None), Descendants(os.getpid())
        self._malloc_bytes = 0
        gc.collect()
        # Later collections need not walk a whole framework. What the calls make must never be frozen.
        getattr(gc, "freeze", int)()

    def collect(self) -> None:
        gc.collect()
        with contextlib.suppress(AttributeError):  # of a C library that is not GNU's
            self._libc.malloc_trim(0)

    def allocated_bytes(self) -> int:
        with printed_by_libraries() as printed:
            sys._debugmallocstats()
        small = sum(int(each.replace(",", "")) for each in _SMALL_OBJECTS.findall(printed.getvalue()))
        return small + self._in_malloc() + _on_cards(sys.modules.get("torch"))

    def resident_bytes(self) -> int:
        return bytes_in("/proc/self/status", b"RssAnon:") + sum(map(share_bytes, self._children.now()))

    def _in_malloc(self) -> int:
        with contextlib.suppress(AttributeError):
            self._libc.mallinfo.restype = _MallocInfo
            info = self._libc.mallinfo()
            # Its counters wrap at 4 GB, and the steps between readings are smaller.
            self._malloc_bytes += ctypes.c_int32(info.mapped + info.in_use - self._malloc_bytes).value
        return self._malloc_bytes


def _on_cards(torch: Any) -> int:
    is_used = torch is not None and torch.cuda.is_initialized()
    return sum(map(torch.cuda.memory_allocated, range(torch.cuda.device_count()))) if is_used else 0
