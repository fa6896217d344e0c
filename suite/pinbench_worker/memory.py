"""The memory of a worker's child processes, as the kernel counts it."""

import contextlib
import os
import threading
import time
from typing import Dict, List

_SHORTEST_PAUSE_SECONDS = 0.004
# Reading walks a process's page tables, on the cores that it works on.
_PAUSE_OVER_READING = 5


def parent_of(pid: str) -> int:
    with contextlib.suppress(OSError, IndexError), open("/proc/{}/stat".format(pid), "rb") as stat:
        return int(stat.read().rpartition(b")")[2].split()[1])
    return 0


def bytes_in(path: str, field: bytes) -> int:
    """0 if the process has ended."""
    with contextlib.suppress(OSError), open(path, "rb") as lines:
        return sum(int(line.split()[1]) * 1024 for line in lines if line.startswith(field))
    return 0


def share_bytes(pid: str) -> int:
    """A page that several processes share, as after a fork, is divided among them."""
    return bytes_in("/proc/{}/smaps_rollup".format(pid), b"Pss:")


class Descendants:
    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._is_ours: Dict[str, bool] = {}

    def now(self) -> List[str]:
        pids = [name for name in os.listdir("/proc") if name.isdigit()]
        self._is_ours = {pid: self._descends(pid) for pid in pids}
        return [pid for pid in pids if self._is_ours[pid] and int(pid) != self._pid]

    def _descends(self, pid: str) -> bool:
        """An orphan has lost its parent, and still has the worker's session."""
        if pid not in self._is_ours:
            self._is_ours[pid] = False
            with contextlib.suppress(OSError):
                self._is_ours[pid] = pid != "0" and (
                    os.getsid(int(pid)) == self._pid or self._descends(str(parent_of(pid)))
                )
        return self._is_ours[pid]


class PeakWatch:
    """Samples their sum from outside. The kernel keeps the peak of each process, and not that of several."""

    def __init__(self, pid: int, with_worker: bool) -> None:
        self._descendants, self._worker = Descendants(pid), [str(pid)] * with_worker
        self._peak_bytes, self._stopping = 0, threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self._thread.start()

    def stop(self) -> int:
        self._stopping.set()
        self._thread.join()
        return self._peak_bytes

    def _watch(self) -> None:
        spent = 0.0
        while not self._stopping.wait(max(_SHORTEST_PAUSE_SECONDS, _PAUSE_OVER_READING * spent)):
            began, children = time.process_time(), self._descendants.now()
            processes = [*self._worker, *children]
            if len(processes) > 1:
                total = sum(map(share_bytes, processes))
                # A fork or an exit in between would have had shared pages counted twice.
                self._peak_bytes = max(self._peak_bytes, total if children == self._descendants.now() else 0)
            spent = time.process_time() - began
