"""The lines that hold memory at the peak, or that keep more with every call."""

import collections
import gc
import os
import time
import tracemalloc
from typing import Any, Dict, List, Sequence, Tuple

from pinbench_worker.growth import call
from pinbench_worker.profiling.recorders import TRACED_FRAMES, bytes_by_stack
from pinbench_worker.profiling.sources import Place, Sources, is_importing
from pinbench_worker.protocol import Frame
from pinbench_worker.work import Work

_MOST_LINES = 300
_FEWEST_CALLS, _MOST_CALLS, _SECONDS = 4, 1024, 0.5
_ENOUGH_BYTES = 100 * 10**6


def kept_by_each_call(work: Work) -> Dict[str, Any]:
    """The lesser of two stretches, so that what is allocated only once does not count."""
    work.before_timing()
    call(work, 2)
    tracemalloc.start(TRACED_FRAMES)
    stretches = [(_call_for_a_while(work), tracemalloc.take_snapshot()) for _ in range(3)]
    tracemalloc.stop()
    calls = [count for count, _ in stretches]
    first, second, third = (bytes_by_stack(snapshot) for _, snapshot in stretches)
    kept = {
        key: min((size - first.get(key, 0)) / calls[1], (third.get(key, 0) - size) / calls[2])
        for key, size in second.items()
    }
    return {"allocations": [each for each in kept.items() if each[1] > 0], "unseen_bytes": 0, "started_in": os.getcwd()}


def _call_for_a_while(work: Work) -> int:
    """Gives the number of calls."""
    end, most_bytes = time.perf_counter() + _SECONDS, tracemalloc.get_traced_memory()[0] + _ENOUGH_BYTES
    for calls in range(1, _MOST_CALLS + 1):
        call(work, 1)
        if calls >= _FEWEST_CALLS and (time.perf_counter() > end or tracemalloc.get_traced_memory()[0] > most_bytes):
            break
    gc.collect()
    return calls


def allocating_stacks(recorded: Dict[str, Any], sources: Sources) -> Tuple[List[Tuple[List[Frame], float]], float]:
    """Of the lines that hold the most. With them, how many bytes any line may have beyond what is given."""
    stacks: Dict[Tuple[Place, ...], float] = collections.defaultdict(float)
    lines: Dict[Place, float] = collections.defaultdict(float)
    for traceback, size in recorded["allocations"]:
        stack = _shown(traceback, recorded["started_in"], sources)
        if stack:
            stacks[stack] += size
            lines[stack[-1]] += size
    least = max(sorted(lines.values())[:-_MOST_LINES], default=0)
    frames: Dict[Place, Frame] = {}
    kept = [(stack, size) for stack, size in stacks.items() if lines[stack[-1]] > least]
    for place in {place for stack, _ in kept for place in stack}:
        frames[place] = sources.statement(place)
    return [([frames[place] for place in stack], size) for stack, size in kept], max(least, recorded["unseen_bytes"])


def _shown(traceback: Sequence[Tuple[str, int]], started_in: str, sources: Sources) -> Tuple[Place, ...]:
    """A module's code belongs to the line that imports it, and what the harness itself holds to nobody."""
    places = [Place("", path if path[:1] == "<" else os.path.join(started_in, path), line) for path, line in traceback]
    places = [each for each in places if not is_importing(each)]
    own = [at for at, each in enumerate(places) if sources.is_harness(each)]
    return tuple(places[own[-1] + 1 :] if own else places)
