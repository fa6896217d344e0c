"""Meeting the timers that a script starts with `timeit`, `%timeit` or torch.utils.benchmark."""

import itertools
import os
import sys
import timeit
from _thread import get_ident
from types import FrameType
from typing import Any, Callable, Dict, NamedTuple, Optional, Tuple

_PASSING_ON = ("timeit", "torch.utils.benchmark.", "pinbench_worker.")
UNCOUNTED_CALLS = 2
"""For a timer that would choose its own count, and so fill the same time on a fast side and a slow one."""
_AFTER_AUTORANGE = object()


class Timer(NamedTuple):
    statement: Any
    setup: Any
    """Each is text or a callable."""
    namespace: Optional[Dict[str, Any]]
    calls: int
    """For each set-up."""
    caller: FrameType
    number: int


def watch_timers(own_folder: str, meet: Optional[Callable[[Timer], None]]) -> None:
    """Each is met whenever the script starts it. With `meet`, only one call is made, and stands for the rest."""
    plain_init, plain_timeit, plain_autorange = timeit.Timer.__init__, timeit.Timer.timeit, timeit.Timer.autorange
    numbers, home = itertools.count(), (os.getpid(), get_ident())

    def own_call() -> Optional[FrameType]:
        """The frame that the script called. None for a library that times something for itself, as a tuner does."""
        frame = sys._getframe(1)
        while frame.f_back and str(frame.f_back.f_globals.get("__name__")).startswith(_PASSING_ON):
            frame = frame.f_back
        is_own = frame.f_back and frame.f_back.f_code.co_filename.startswith(own_folder)
        return frame if is_own and home == (os.getpid(), get_ident()) else None

    def init(
        self: Any, stmt: Any = "pass", setup: Any = "pass", timer: Any = timeit.default_timer, globals: Any = None
    ) -> None:
        plain_init(self, stmt, setup, timer, globals)
        self.pinbench_parts, self.pinbench_call = (stmt, setup, globals), None
        _count_for_torch(own_call)

    def run(self: Any, number: int = 1_000_000) -> float:
        call = own_call()
        if not (meet and call and call.f_back and number):
            return plain_timeit(self, number)
        before, self.pinbench_call = self.pinbench_call, call
        if before not in (call, _AFTER_AUTORANGE):
            statement, setup, namespace = self.pinbench_parts
            meet(Timer(statement, setup, namespace, number, call.f_back, next(numbers)))
        return plain_timeit(self, 1) * number

    def autorange(self: Any, callback: Any = None, *others: Any, **keywords: Any) -> Tuple[int, float]:
        if not own_call():
            return plain_autorange(self, callback, *others, **keywords)
        self.pinbench_call = None
        seconds = self.timeit(UNCOUNTED_CALLS)
        self.pinbench_call = _AFTER_AUTORANGE  # its count is for the next call, which is the same measurement
        return UNCOUNTED_CALLS, seconds

    for name, method in (("__init__", init), ("timeit", run), ("autorange", autorange)):
        setattr(timeit.Timer, name, method)


def _count_for_torch(is_own: Callable[[], object]) -> None:
    def counted(plain: Callable[..., Any]) -> Callable[..., Any]:
        return lambda self, *given, **named: self.timeit(UNCOUNTED_CALLS) if is_own() else plain(self, *given, **named)

    timer = getattr(sys.modules.get("torch.utils.benchmark.utils.timer"), "Timer", None)
    if timer and not hasattr(timer, "pinbench_counts"):
        timer.pinbench_counts = True
        for name in ("blocked_autorange", "adaptive_autorange"):
            setattr(timer, name, counted(getattr(timer, name)))
