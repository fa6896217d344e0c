"""The functions whose own time differs between two sides by more than sampling can explain."""

import collections
import math
import re
import statistics
from collections.abc import Callable, Collection, Container, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from pinbench.measure.profiling.changes import Matched, Stack, own_amounts
from pinbench.measure.profiling.recording import Recorded
from pinbench.stats.intervals import ERROR_RATE, location_interval
from pinbench_worker.protocol import Frame, Profile

# Hundreds of functions are tested at once.
_STANDARD_ERRORS = 3.5
# Between two processes of one build, a function's time moves by about this much against that of the others.
_SPREAD_OF_PROCESSES = 0.05
# A large change moves other functions too, through the processor's caches and clock.
_LEAST_SIDE_EFFECT = 0.5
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


@dataclass(frozen=True)
class _Native:
    callers: set[Hashable]
    error: float
    """The standard error of its change."""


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

    @property
    def native_calls(self) -> set[Stack]:
        """Each is a Python function and a native one."""
        return {stack for batch in self._native for stack in batch if len(stack) == 2}

    def rename_natives(self, key_of: Callable[[Hashable, Hashable], Hashable]) -> None:
        for batch in self._native:
            for caller, native in [stack for stack in batch if len(stack) == 2]:
                count = batch.pop((caller, native))
                batch[caller, key_of(caller, native)] += count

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
    frames, sides = _frames(recorded[0]) | _frames(recorded[1]), list(map(_Samples, recorded))
    reach = _reach_of_ratio(*(side.seconds for side in recorded))
    natives = _changed_natives(sides, reach)
    # To say that a script's top level changed says little, so there the other native functions go by library.
    for side in sides:
        side.rename_natives(lambda caller, native: _in_library(frames, caller, native, natives))
    natives = _changed_natives(sides, reach)
    stacks = [side.split(natives) for side in sides]
    a, b = map(own_amounts, stacks)

    def errors(key: Hashable) -> Iterator[float]:
        yield from () if key in natives else (side.own_seconds([key]).error for side in sides)
        yield from (each.error for native, each in natives.items() if key in (native, *each.callers))

    def main_caller(native: Hashable) -> str:
        one, other = (own_amounts({x[:-1]: n for x, n in side.items() if x[-1] == native}) for side in stacks)
        return frames[max(natives[native].callers, key=lambda each: abs(other[each] - one[each]))]["name"]

    gaps = {key: abs(b[key] - a[key]) for key in {*a, *b} if _is_clear(a[key], b[key], errors(key), reach)}
    large = max(gaps.values(), default=0) / 2
    changed = {key for key, gap in gaps.items() if gap >= large or gap > _LEAST_SIDE_EFFECT * min(a[key], b[key])}
    return Matched(stacks, frames, changed, is_time=True, callers={x: main_caller(x) for x in changed & natives.keys()})


def _is_clear(a: float, b: float, errors: Iterable[float], reach: float) -> bool:
    return abs(b - a) > math.hypot(_STANDARD_ERRORS * math.hypot(*errors), reach * min(a, b))


def _changed_natives(sides: Sequence[_Samples], reach: float) -> dict[Hashable, _Native]:
    callers, changed = collections.defaultdict[Hashable, set[Hashable]](set), {}
    for caller, native in sides[0].native_calls | sides[1].native_calls:
        callers[native].add(caller)
    for native, own in callers.items():
        a, b = (side.own_seconds(own).times(side.native_share(native, own)) for side in sides)
        if _is_clear(a.value, b.value, (a.error, b.error), reach):
            changed[native] = _Native(own, math.hypot(a.error, b.error))
    return changed


def _in_library(
    frames: dict[Hashable, Frame], caller: Hashable, native: Hashable, kept: Container[Hashable]
) -> Hashable:
    """Adds the library's frame to `frames`."""
    if native in kept or frames[caller]["name"][0] not in "<(" or frames[native]["name"].startswith("("):
        return native
    key = "library", re.split(r"[-.]", frames[native]["file"].rpartition("/")[2])[0]
    frames[key] = {**frames[native], "name": "(other functions)", "line": None}
    return key


def _frames(recorded: Recorded) -> dict[Hashable, Frame]:
    """Of a module or a native function, the one with the line that was met most."""
    frames, met = dict[tuple[str, int | None], Frame](), collections.Counter[tuple[str, int | None]]()
    for profile in (*recorded.batches, *recorded.native_batches):
        places = [(frame["function"], frame["line"]) for frame in profile["frames"]]
        frames.update(zip(places, profile["frames"], strict=True))
        met.update(places[stack[-1]] for stack in profile["stacks"] if stack)
    return {place[0]: frames[place] for place in sorted(frames, key=met.__getitem__)}


def _stacks(profile: Profile) -> collections.defaultdict[Stack, float]:
    """How many independent samples each is worth."""
    functions, worth = [frame["function"] for frame in profile["frames"]], collections.defaultdict[Stack, float](float)
    for stack, weight in zip(profile["stacks"], profile["amounts"], strict=True):
        worth[tuple(map(functions.__getitem__, stack))] += weight * _WORTH_OF_A_SAMPLE
    return worth


def _share(hits: Sequence[float], sizes: Sequence[float]) -> _Estimate:
    """Samples that come in bursts say less than their number, and that shows as scatter among the batches."""
    total = sum(sizes)
    if not total:
        return _Estimate(0, 0.5)
    share = sum(hits) / total
    # Agresti and Coull's, which is not zero for a function that was never met.
    centre = (sum(hits) + 2) / (total + 4)
    variance = centre * (1 - centre) / (total + 4)
    if len(sizes) > 1:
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
