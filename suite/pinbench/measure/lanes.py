"""Pairs of one thread side by side, each on a core of its own. The host's own work is still done one step at a time."""

import collections
import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence

from pinbench.measure.settings import spare_cpus
from pinbench.results.run import Settings

# The host can give orders to no more.
_MOST_LANES = 8


def lane_cpus(sides: Sequence[Settings]) -> list[int]:
    """None unless both sides have the same one core. Of more than two cores, one is left to the host."""
    if any(each.cpus != sides[0].cpus or each.is_gpu for each in sides) or not (spare := spare_cpus(sides[0])):
        return []
    return [*sides[0].cpus, *spare[: max(1, len(spare) - 1)]][:_MOST_LANES]


class Lanes:
    def __init__(self) -> None:
        self._turn, self._own = threading.Lock(), threading.local()
        self._is_stopped = False

    @property
    def cpu(self) -> int | None:
        """That of the calling thread's lane."""
        return getattr(self._own, "cpu", None)

    def run(self, cpus: Sequence[int], jobs: Iterable[Callable[[], None]]) -> None:
        """The first error is raised once the jobs that were running have ended."""
        waiting, errors = collections.deque(jobs), list[Exception]()

        def work(cpu: int) -> None:
            self._own.cpu = cpu
            with self._turn:
                try:
                    while waiting and not (errors or self._is_stopped):
                        waiting.popleft()()
                except Exception as error:
                    errors.append(error)

        threads = [threading.Thread(target=work, args=(cpu,), daemon=True) for cpu in cpus]
        try:
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()
        except BaseException:
            # Ctrl-C. The lanes end with their supervisors, and must record nothing of that.
            with self._turn:
                self._is_stopped = True
            raise
        if errors:
            raise errors[0]

    @contextlib.contextmanager
    def waiting(self) -> Iterator[None]:
        """Lets the other lanes go on while this one waits for its processes."""
        self._turn.release()
        try:
            yield
        finally:
            self._turn.acquire()
            if self._is_stopped:
                raise InterruptedError
