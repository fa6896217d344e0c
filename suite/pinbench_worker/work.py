"""What an adapter gives the timing loop."""

from typing import Any, Callable, Dict, Iterable, List, Optional, Sequence

from pinbench_worker.protocol import Figure, FirstUse, Spec

inherited_bytes = {"peak": 0, "files": 0}
"""In a fork: its parent's peak, and the parent's mapped files, which the kernel does not count for the fork."""


class Unsupported(Exception):
    """This build cannot do the work. The message says what it lacks."""


class Failure(Exception):
    """The work went wrong, and the message is all that the user needs."""


class Work:
    """A prepared case."""

    step: Callable[[], Any]
    """Does one iteration, and returns when the device has finished it."""

    loop: Optional[Callable[[Iterable[None]], None]] = None
    """Does an iteration for each item, where a call for each would cost as much as the work."""

    is_process = False
    """Whether an iteration is a child process, of which the worker itself is no part."""

    figures: Dict[str, Figure] = {}
    """What the last iteration printed or returned, by name."""

    items: Optional[int] = None
    """The samples that have gone through so far, where the work has any."""

    loops: Optional[int] = None
    """The iterations in a sample, where the work itself fixes that."""

    first_output: Any = None
    """A summary of what the first iteration returned, for work that has no reference."""

    returned: Dict[str, Any] = {}
    """An outline of each part of that."""

    cached_share: Optional[float] = None
    """How much of an iteration's work a cache saves that is taken as set-up."""

    reads_clock = False
    """Whether an iteration may do other work after a pause, as when a token has expired."""

    has_state = False
    """Whether one iteration may do other work than the last, as when it counts its calls."""

    warnings: Sequence[str] = ()

    compile_seconds: Optional[float] = None

    def before_sample(self) -> None:
        """Never timed."""

    def seconds(self, timed: float) -> float:
        """The time of the sample just taken, for work that has a clock of its own."""
        return timed

    def peak_memory_bytes(self) -> Optional[int]:
        """Not getrusage, whose peak starts at that of the parent."""
        with open("/proc/self/status", "rb") as status:
            sizes = {line.split()[0]: line.split()[1] for line in status if line.startswith((b"VmHWM", b"RssFile"))}
        uncounted = max(0, inherited_bytes["files"] - int(sizes.get(b"RssFile:", 0)) * 1024)
        return max(int(sizes[b"VmHWM:"]) * 1024 + uncounted, inherited_bytes["peak"])

    def first_use(self, in_worker: FirstUse) -> FirstUse:
        """For work that does not import and run in the worker."""
        return in_worker

    def waiting_share(self) -> Optional[float]:
        """Of the timed iterations, for work that waits for its data."""
        return None

    def before_timing(self) -> None:
        """Spoil earlier outputs, so that only the timed iterations can make them right."""

    def outputs(self) -> Any:
        """What the timed iterations computed, as JSON. Never timed."""
        return None


class Cases:
    """Those that a process imports for. Which of them it prepares is said only afterwards."""

    def __init__(self, specs: List[Any], choose: Optional[Callable[[], Spec]] = None) -> None:
        self.specs, self._choose, self.are_loaded_ahead = specs, choose, bool(choose)

    def chosen(self) -> Any:
        """Called once, when the imports are done."""
        return self._choose() if self._choose else self.specs[0]


Reached = Callable[[Callable[[], Work]], None]
"""For work in the middle of a script or a test, which must stay as it is around it.

It is called there with what prepares the work, and returns when that has been measured.
"""
