"""A user's callable, and what it takes for one call of it to be one whole piece of work."""

import time
from typing import Any, Callable, Container, NamedTuple, Optional

from pinbench_worker.user.handed_off import HandedOff
from pinbench_worker.user.lazy import Finisher
from pinbench_worker.user.waiting import awaited, finish_pending_work

Function = Callable[[], Any]
Trial = NamedTuple("Trial", [("seconds", float), ("result", Any)])


class Step:
    def __init__(self, function: Function, set_up: Callable[[], Function]) -> None:
        self.function, self._set_up = function, set_up
        self.held: Container[int] = ()
        """The ids of what the callable keeps from call to call."""
        self._finisher, self._handed_off = Finisher(), HandedOff()
        self._calls = 0

    def set_up_again(self) -> None:
        self.function = self._set_up()
        self._handed_off.forget()
        finish_pending_work()

    def rehearse(self) -> Trial:
        """One call that is no sample. The first two show what has to be finished after each."""
        self._calls += 1
        start = time.perf_counter()
        if self._calls == 2:
            with self._handed_off.rehearsing():
                start = time.perf_counter()
                result = self._finisher.rehearse(self.function(), self.held)
                end = time.perf_counter()
        else:
            result = self._finisher.rehearse(self.function(), self.held)
            self._handed_off.wait()
            end = time.perf_counter()
        # Looking for frameworks takes longer than a cache's answer, so it is left out of the time.
        wait_for_frameworks = awaited(lambda: result)
        waited_from = end if self._handed_off.is_needed else time.perf_counter()
        wait_for_frameworks()
        return Trial(end - start + time.perf_counter() - waited_from, result)

    def whole(self, function: Optional[Function] = None) -> Function:
        """What the loop times. A callable that leaves nothing undone is not wrapped."""
        bare = function or self.function
        finish, wait = self._finisher.finish, self._handed_off.wait

        def finished_and_waited() -> Any:
            result = finish(bare())
            wait()
            return result

        if self._handed_off.is_needed:
            return awaited(finished_and_waited)
        return awaited((lambda: finish(bare())) if self._finisher.is_needed else bare)
