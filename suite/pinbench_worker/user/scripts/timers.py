"""Meeting the timers that a script starts with `timeit`, `%timeit` or torch.utils.benchmark."""

import itertools
import os
import sys
import timeit
from _thread import get_ident
from types import FrameType
from typing import Any, Callable, Dict, NamedTuple, Optional, Tuple

_PASSING_ON = ("timeit", "torch.utils.benchmark.", "pinbench_worker.")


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
    """Each is met once, before it runs. With `meet`, only one call is made, and stands for the rest."""
    plain_init, plain_timeit, plain_autorange = timeit.Timer.__init__, timeit.Timer.timeit, timeit.Timer.autorange
    numbers, home = itertools.count(), (os.getpid(), get_ident())

    def own_caller() -> Optional[FrameType]:
        """None for a library that times something for itself, as one that tunes does."""
        frame: Optional[FrameType] = sys._getframe(1)
        while frame and str(frame.f_globals.get("__name__")).startswith(_PASSING_ON):
            frame = frame.f_back
        is_own = frame and frame.f_code.co_filename.startswith(own_folder) and home == (os.getpid(), get_ident())
        return frame if is_own else None

    def init(
        self: Any, stmt: Any = "pass", setup: Any = "pass", timer: Any = timeit.default_timer, globals: Any = None
    ) -> None:
        plain_init(self, stmt, setup, timer, globals)
        self.pinbench_parts = stmt, setup, globals

    def run(self: Any, number: int = 1_000_000) -> float:
        caller = own_caller()
        if not (meet and caller and number):
            return plain_timeit(self, number)
        parts = vars(self).pop("pinbench_parts", None)
        if parts:
            meet(Timer(parts[0], parts[1], parts[2], number, caller, next(numbers)))
        return plain_timeit(self, 1) * number

    def autorange(self: Any, callback: Any = None, *others: Any, **keywords: Any) -> Tuple[int, float]:
        """It would fill the same time on a fast side and a slow one."""
        if not own_caller():
            return plain_autorange(self, callback, *others, **keywords)
        return 2, self.timeit(2)

    for name, method in (("__init__", init), ("timeit", run), ("autorange", autorange)):
        setattr(timeit.Timer, name, method)
