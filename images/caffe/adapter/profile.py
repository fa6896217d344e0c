"""Layers' counts and times, from the callbacks round each layer."""

import collections
import time
from typing import Any, Dict, List, Tuple

from pinbench_worker.work import Work

_is_wanted = False
_seconds: Dict[str, List[float]] = collections.defaultdict(list)


def before_preparing() -> None:
    global _is_wanted
    _is_wanted = True


def watch(net: Any) -> None:
    if not _is_wanted:
        return
    kinds, starts = [layer.type for layer in net.layers], []
    for direction, suffix in (("forward", ""), ("backward", " backward")):
        getattr(net, "before_" + direction)(lambda _: starts.append(time.perf_counter()))
        getattr(net, "after_" + direction)(
            lambda at, suffix=suffix: _seconds[kinds[at] + suffix].append(time.perf_counter() - starts.pop())
        )


def operators(work: Work, iterations: int) -> Dict[str, Tuple[float, float]]:
    table: Dict[str, List[float]] = collections.defaultdict(list)
    for _ in range(iterations):
        work.before_sample()
        _seconds.clear()
        work.step()
        for name, seconds in _seconds.items():
            table[name] += seconds
    return {name: (len(seconds), sum(seconds)) for name, seconds in table.items()}
