"""Whether the work has helpers that may go on between its iterations, as a reader that fills a queue does."""

import os
import resource
import sys


class Helpers:
    def __init__(self) -> None:
        self._waits_before = _waits()

    def are_active(self) -> bool:
        """Since this object was made. Python threads count once anything waits, since many only sleep for ever."""
        return has_child() or (len(sys._current_frames()) > 1 and _waits() > self._waits_before)


def has_child() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def _waits() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw
