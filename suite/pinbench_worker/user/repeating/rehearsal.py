"""The untimed calls that show what a callable keeps, and the means to try it with and without that."""

import sys
from _thread import get_ident
from typing import Any, Callable, Dict, List, Optional, Sequence

from pinbench_worker.user.outline import outline
from pinbench_worker.user.repeating.new_files import NewFiles
from pinbench_worker.user.repeating.places import ABSENT, GROWN, STORED, Place, Slot
from pinbench_worker.user.repeating.watch import COMPILERS, Watch
from pinbench_worker.user.step import Step, Trial
from pinbench_worker.user.summary import summarise
from pinbench_worker.user.waiting import raising_swallowed_errors

# A shorter call is looped, and would read high if it were timed alone.
LOOPED_SECONDS = 0.0005
_TRIES, _TRYING_SECONDS = 5, 0.01
# A shorter call may owe all its time to another process that took the core.
_SURELY_SLOW_SECONDS = 0.25
Action = Callable[[], Any]


class Plan:
    """What is done before each sample."""

    def __init__(
        self, renew: Action = lambda: None, loops: Optional[int] = None, sets_up: bool = False, lasts_seconds: float = 0
    ) -> None:
        """One renewal serves as many samples as start within `lasts_seconds` of timed work."""
        self.renew, self.loops, self.sets_up, self.lasts_seconds = renew, loops, sets_up, lasts_seconds
        self.check: Action = lambda: None
        """Fails the case if the sample before did not time the work."""


class Rehearsal:
    def __init__(self, step: Step) -> None:
        self.step = step
        self.before_call: Action = lambda: None
        """For work that is set up before every sample in any case."""
        self.watch = Watch(step.function)
        step.held = set(self.watch.reached)
        self.new_files = NewFiles()
        with raising_swallowed_errors(), self.new_files.noting(), self.watch.following():
            first = step.rehearse()
        self.first_seconds = first.seconds
        self.summary, self.outline = summarise(first.result), outline(first.result)
        self.changed = _apart_from_threads(self.watch.changed())
        self.settled: List[Place] = []
        """The places that the first call changed, and the second did not."""
        self.second = Trial(0.0, None)
        self.second_counts: Dict[Any, Any] = {}
        """The hits and the misses of each cache in the second call."""
        self.cached_share: Optional[float] = None
        self.warnings: List[str] = []
        self._warm_seconds: Optional[float] = None

    def call_again(self) -> None:
        self.before_call()
        before = {cache: cache.cache_info() for cache in self.watch.caches}
        self.second = self.step.rehearse()
        for cache, counts in before.items():
            now = cache.cache_info()
            self.second_counts[cache] = (now.hits - counts.hits, now.misses - counts.misses)
        self.settled = [place for place in self.changed if place.is_like(place.after)]

    def call(self, after: Optional[Action] = None) -> Trial:
        self.before_call()
        if after:
            after()
        return self.step.rehearse()

    def seconds(self, after: Optional[Action] = None) -> float:
        """The least of a few calls, or that of one slow one."""
        times: List[float] = []
        while len(times) < _TRIES and sum(times) < (_TRYING_SECONDS if len(times) > 1 else _SURELY_SLOW_SECONDS):
            times.append(self.call(after).seconds)
        return min(times)

    def warm_seconds(self) -> float:
        if self._warm_seconds is None:
            is_short = self.second.seconds < _SURELY_SLOW_SECONDS
            self._warm_seconds = self.seconds() if is_short else self.second.seconds
        return self._warm_seconds

    def redoes(self, restored: Sequence[Place], expected: Sequence[Place]) -> bool:
        """Whether a call changes the `expected` places again. If not, a flag guards them, and all is put back."""
        used = [place.read() for place in restored]
        try:
            self.call(restoring(restored))
            if any(not place.is_like(place.before) for place in expected):
                return True
        except Exception:  # the flag said that something was there
            pass
        for place, state in zip(restored, used):
            place.write(state)
        return False

    def end(self) -> None:
        """Lets go of earlier states and results, which may be large."""
        del self.watch, self.changed, self.settled, self.second

    def has_initialised(self) -> bool:
        """Whether a fresh set-up may bring back a cost that only a first call has."""
        return has_compiler() or any(map(is_initialisation, self.changed))


def restoring(places: Sequence[Place], caches: Sequence[Any] = ()) -> Action:
    actions = [*(place.restore for place in places), *(cache.cache_clear for cache in caches)]

    def restore() -> None:
        for action in actions:
            action()

    return restore


def has_compiler() -> bool:
    return not COMPILERS.isdisjoint(sys.modules)


def is_tool(value: Any) -> bool:
    """A flag, or something to do work with, as against the outcome of work."""
    names = ("Pattern", "SRE_Pattern", "code", "Struct", "module", "bool", "NoneType")
    return callable(value) or type(value).__name__ in names or (type(value) is tuple and any(map(callable, value)))


def is_initialisation(place: Place) -> bool:
    if place.effect == STORED:
        before = place.before if isinstance(place, Slot) else place.before[-1]
        return before is None or before is ABSENT or all(map(is_tool, place.new_values()))
    # A set of a few is a note of what has been seen to, and a larger one is the work itself.
    is_few = place.size_after - place.size_before == 1
    return place.effect == GROWN and is_few and all(map(is_tool, place.new_values()))


def is_counter(place: Place) -> bool:
    before, after = (place.before, place.after) if isinstance(place, Slot) else (None, None)
    if place.effect == STORED and not isinstance(place, Slot):
        before, after = place.before[-1], place.after[-1]
    return type(before) is type(after) is int and after == before + 1


def _apart_from_threads(places: List[Place]) -> List[Place]:
    """What another thread is working on, such as a reader's queue, is neither used up nor safe to put back."""
    frames = [frame for thread, frame in sys._current_frames().items() if thread != get_ident()]
    if not (places and frames):
        return places
    theirs = Watch(None, copies=False)
    for frame in frames:
        theirs.add_stack(frame)
    return [place for place in places if id(place.target) not in theirs.reached]
