"""Kernels' counts and times, from the lines that tinygrad prints when it times them."""

import collections
import contextlib
import io
import re
from typing import Dict, List, Tuple

from tinygrad import Context
from tinygrad.helpers import ansistrip

from pinbench_worker.work import Work

_KERNEL = re.compile(r"^\*\*\* \S+ +\d+ +(.+?) +arg +\d+ .*? tm +([\d.]+)(us|ms|s) ?/", re.MULTILINE)
_SECONDS_IN = {"us": 1e-6, "ms": 1e-3, "s": 1}


def operators(work: Work, iterations: int) -> Dict[str, Tuple[float, float]]:
    times: Dict[str, List[float]] = collections.defaultdict(list)
    with Context(DEBUG=2), contextlib.redirect_stdout(io.StringIO()) as printed:
        for _ in range(iterations):
            work.step()
    for name, number, unit in _KERNEL.findall(ansistrip(printed.getvalue())):
        times[name].append(float(number) * _SECONDS_IN[unit])
    return {name: (len(seconds), sum(seconds)) for name, seconds in times.items()}
