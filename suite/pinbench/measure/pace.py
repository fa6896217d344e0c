"""How long a pair is timed. A start that is dear, or turns that are noisy, are worth more turns."""

import collections
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field

from pinbench.request.values import DEFAULT_THRESHOLD
from pinbench.stats.intervals import spread

TURNS = 11
_FEWEST_TURNS, _MOST_TURNS = 3, 51
_SLOW_SECONDS = 0.25
_WINDOW_SHARE_OF_START, _WINDOW_SECONDS = 1 / 50, (0.0005, 0.005)
_LONGEST_TURN_SECONDS = 0.002


@dataclass(frozen=True)
class Warming:
    """What earlier processes of one build needed."""

    quick_loops: int | None = None
    """The last one's loops, if it was steady from its second sample on."""
    slow_calls: int = 0
    """How many calls outlast a plateau, after which the work became much faster."""


@dataclass
class Pace:
    """What a case's earlier pairs have shown."""

    threshold: float = DEFAULT_THRESHOLD
    has_taken_turns: bool = False
    """Then both sides fit in memory, and can start at once."""
    failure: tuple[int, str] | None = None
    """The side and the cause, once it has failed in a pair that shared anything. Later pairs share nothing."""
    writes: bool = True
    compiles: bool = True
    peak_bytes: int = 0
    warming: dict[object, Warming] = field(default_factory=lambda: collections.defaultdict(Warming))
    """By build."""
    _spreads: collections.deque[float] = field(default_factory=lambda: collections.deque(maxlen=9))
    _typicals: collections.deque[float] = field(default_factory=lambda: collections.deque(maxlen=5))
    _start_seconds: float = math.inf

    @property
    def window_seconds(self) -> float:
        """Of the warm-up."""
        return min(max(_WINDOW_SECONDS[0], _WINDOW_SHARE_OF_START * self._start_seconds), _WINDOW_SECONDS[1])

    @property
    def turn_seconds(self) -> float:
        return min(self.window_seconds, _LONGEST_TURN_SECONDS)

    def warming_of(self, builds: Sequence[object], is_long: bool) -> list[Warming]:
        """What one side needs, the other gets too. A long pair has a whole warm-up."""
        known = [self.warming[build] for build in builds]
        is_quick = all(each.quick_loops for each in known) and not is_long
        slow_calls = max(each.slow_calls for each in known)
        return [Warming(each.quick_loops if is_quick else None, slow_calls) for each in known]

    def turns(self, start_seconds: float, sample_seconds: Sequence[float], is_long: bool) -> int:
        """The count that gives a verdict soonest, if processes differ by about the threshold."""
        self._start_seconds = start_seconds
        seconds = sum(max(each, self.turn_seconds) for each in sample_seconds)
        best = start_seconds / seconds
        if self._spreads:
            # A large change shows through more noise.
            precision = max(self.threshold, abs(statistics.median(self._typicals)) / 3)
            best = math.sqrt(start_seconds / seconds) * statistics.median(self._spreads) / precision
        # A long pair's turns are what its total is checked against.
        least = TURNS if is_long and max(sample_seconds) < _SLOW_SECONDS else _FEWEST_TURNS
        return max(least, min(_MOST_TURNS if self._spreads and not is_long else TURNS, round(best))) | 1

    def note(self, log_ratios: Sequence[float]) -> None:
        """Of a pair's turns."""
        self._typicals.append(statistics.median(log_ratios))
        # A few values lie closer to their own median than to the truth.
        self._spreads.append(spread(log_ratios) * len(log_ratios) / (len(log_ratios) - 1.5))
