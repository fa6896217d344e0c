"""The functions whose own time differs between two sides by more than sampling can explain."""

import collections
import math
import statistics
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from pinbench.measure.profiling.changes import Matched, Stack, own_amounts
from pinbench.measure.profiling.recording import Recorded
from pinbench.stats.intervals import ERROR_RATE, location_interval
from pinbench_worker.protocol import Frame, Profile

# Hundreds of functions are tested at once.
_STANDARD_ERRORS = 3.5
# Between two processes of one build, a function's time moves by about this much against that of the others.
_SPREAD_OF_PROCESSES = 0.05
# Some samples follow each other before the process has moved on.
_WORTH_OF_A_SAMPLE = 0.8
_LEAST_SPREAD_OF_TIMES, _MARGIN_OF_ONE_READING = 0.01, 0.25


@dataclass(frozen=True)
class _Estimate:
    value: float
    error: float
    """A standard error."""

    def times(self, other: "_Estimate") -> "_Estimate":
        return _Estimate(self.value * other.value, math.hypot(self.error * other.value, self.value * other.error))


class _Samples:
    """One side's."""

    def __init__(self, recorded: Recorded) -> None:
        self._seconds = statistics.fmean(recorded.seconds)
        batches = list(map(_stacks, recorded.batches))
        self._sizes = [sum(batch.values()) for batch in batches]
        counted = [{stack: count for stack, count in batch.items() if stack} for batch in batches]
        self._own = list(map(own_amounts, counted))
        self.stacks = collections.defaultdict[Stack, float](float)
        for stack, count in (each for batch in counted for each in batch.items()):
            self.stacks[stack] += count * self._seconds / sum(self._sizes)
        self._native = list(map(_stacks, recorded.native_batches))
        self.calls = {stack for batch in self._native for stack in batch if len(stack) == 2}
        """Each is a Python function and a native one."""

    def own_seconds(self, functions: Collection[Hashable]) -> _Estimate:
        """With that of the native code which they call."""
        share = _share([sum(batch.get(each, 0) for each in functions) for batch in self._own], self._sizes)
        return share.times(_Estimate(self._seconds, 0))

    def native_share(self, native: Hashable, callers: Collection[Hashable]) -> _Estimate:
        """Of its callers' own time."""

        def counts(is_counted: Callable[[Stack], bool]) -> list[float]:
            return [
                sum(n for x, n in batch.items() if x and x[0] in callers and is_counted(x)) for batch in self._native
            ]

        return _share(counts(lambda stack: stack[-1] == native), counts(bool))

    def split(self, natives: Collection[Hashable]) -> dict[Stack, float]:
        """The stacks, with those native functions on top."""
        seen, in_caller = collections.defaultdict[Stack, float](float), collections.defaultdict[Hashable, float](float)
        for stack, count in (each for batch in self._native for each in batch.items() if each[0]):
            seen[stack] += count
            in_caller[stack[0]] += count
        stacks = dict(self.stacks)
        for stack, seconds in self.stacks.items():
            for native in (each for each in natives if seen[stack[-1], each]):
                stacks[*stack, native] = seconds * seen[stack[-1], native] / in_caller[stack[-1]]
                stacks[stack] = max(0, stacks[stack] - stacks[*stack, native])
        return stacks


def matched_functions(recorded: Sequence[Recorded]) -> Matched:
    """A native function's time stays with its Python caller, unless its own change is clear."""
    frames = {
        frame["function"]: frame
        for side in recorded
        for profile in (*side.native_batches, *side.batches)
        for frame in profile["frames"]
    }
    a, b = map(_Samples, recorded)
    reach = _reach_of_ratio(*(side.seconds for side in recorded))

    def is_clear(one: float, other: float, errors: Iterable[float]) -> bool:
        return abs(other - one) > math.hypot(_STANDARD_ERRORS * math.hypot(*errors), reach * min(one, other))

    callers = collections.defaultdict[Hashable, set[Hashable]](set)
    for caller, native in a.calls | b.calls if all(side.native_batches for side in recorded) else ():
        callers[native].add(caller)
    errors_of_natives: dict[Hashable, float] = {}
    for native, own in callers.items():
        one, other = (side.own_seconds(own).times(side.native_share(native, own)) for side in (a, b))
        if is_clear(one.value, other.value, (one.error, other.error)):
            errors_of_natives[native] = math.hypot(one.error, other.error)
    stacks = [side.split(errors_of_natives) for side in (a, b)]
    own_a, own_b = map(own_amounts, stacks)

    def errors(key: Hashable) -> Iterator[float]:
        if key not in callers:
            yield from (side.own_seconds([key]).error for side in (a, b))
        yield from (error for native, error in errors_of_natives.items() if key in (native, *callers[native]))

    def main_caller(native: Hashable) -> str:
        by_caller = [own_amounts({x[:-1]: n for x, n in side.items() if x[-1] == native}) for side in stacks]
        return frames[str(max(callers[native], key=lambda each: abs(by_caller[1][each] - by_caller[0][each])))]["name"]

    changed = {key for key in own_a.keys() | own_b.keys() if is_clear(own_a[key], own_b[key], errors(key))}
    named = {native: main_caller(native) for native in changed & callers.keys()}
    return Matched(stacks, dict[Hashable, Frame](frames.items()), changed, is_time=True, callers=named)


def _stacks(profile: Profile) -> collections.defaultdict[Stack, float]:
    """How many independent samples each is worth."""
    functions, worth = [frame["function"] for frame in profile["frames"]], collections.defaultdict[Stack, float](float)
    for stack, weight in zip(profile["stacks"], profile["amounts"], strict=True):
        worth[tuple(map(functions.__getitem__, stack))] += weight * _WORTH_OF_A_SAMPLE
    return worth


def _share(hits: Sequence[float], sizes: Sequence[float]) -> _Estimate:
    """Samples that come in bursts say less than their number, and that shows as scatter among the batches."""
    total = sum(sizes)
    share = sum(hits) / total if total else 0
    # Agresti and Coull's, which is not zero for a function that was never met.
    centre = (sum(hits) + 2) / (total + 4)
    variance = centre * (1 - centre) / (total + 4)
    if total and len(sizes) > 1:
        scatter = sum((hit - share * size) ** 2 for hit, size in zip(hits, sizes, strict=True)) / total**2
        variance = max(variance, scatter * len(sizes) / (len(sizes) - 1))
    return _Estimate(share, math.hypot(math.sqrt(variance), _SPREAD_OF_PROCESSES * share * (1 - share)))


def _reach_of_ratio(a: Sequence[float], b: Sequence[float]) -> float:
    """How far B's time over A's may be off, which would make every function seem to change by that share."""
    if len(a) < 3:
        return _MARGIN_OF_ONE_READING
    ratios = [math.log(other / one) for one, other in zip(a, b, strict=True)]
    low, high = location_interval(ratios, ERROR_RATE, _LEAST_SPREAD_OF_TIMES)
    return math.expm1((high - low) / 2)
