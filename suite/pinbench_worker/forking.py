"""One process imports for many cases, and each case runs in a fork of it. So no case meets what another has left."""

import array
import contextlib
import ctypes
import os
import random
import re
import signal
import socket
import stat
from typing import Iterator, List, Sequence

from pinbench_worker import work
from pinbench_worker.helpers import has_child
from pinbench_worker.memory import bytes_in

_OPENMP = re.compile(r"/\S*/lib(?:gomp|iomp5|omp)[-.]\S*$", re.MULTILINE)


def can_fork(own: Sequence[int]) -> bool:
    """Whether a fork would be as this process is. `own` are the worker's descriptors.

    It would lack threads, children and timers, and share files with the other forks. A library may change, too.
    """
    if has_child() or any(not _is_output(each) and not _is_device(each) for each in _descriptors() if each not in own):
        return False
    if any(signal.getitimer(each)[0] for each in (signal.ITIMER_REAL, signal.ITIMER_VIRTUAL, signal.ITIMER_PROF)):
        return False
    before, pid = _thread_limits(), os.fork()
    if not pid:
        os._exit(_has_threads() or _thread_limits() != before)
    # Only now, since OpenBLAS ends its threads before a fork, and starts them again when they are needed.
    if _has_threads():
        os.kill(pid, signal.SIGKILL)
    return not os.waitpid(pid, 0)[1] and not _has_threads()


def fork_on_request(line: socket.socket, host: socket.socket) -> None:
    """Returns only in a fork, which has a connection and an output of its own. The supervisor asks over `line`."""
    outputs, numbers = list(filter(_is_output, _descriptors())), random.getstate()
    work.inherited_bytes.update(peak=_status(b"VmHWM:"), files=_status(b"RssFile:"))
    while True:
        given = array.array("i")
        _, messages, _, _ = line.recvmsg(1, socket.CMSG_LEN(2 * given.itemsize))
        if not messages:
            os._exit(0)
        given.frombytes(messages[0][2])
        if _fork_orphan(line):
            break
        for each in given:
            os.close(each)
    os.dup2(given[0], host.fileno(), inheritable=False)
    for each in outputs:
        os.dup2(given[1], each, inheritable=each in (1, 2))
    for each in (*given, line.detach()):
        os.close(each)
    random.setstate(numbers)  # Python seeds it anew in a fork


def _fork_orphan(line: socket.socket) -> bool:
    """True in the fork. Its parent ends at once, so that it becomes the supervisor's child like any worker."""
    reading, writing = os.pipe()
    between = os.fork()
    if not between:
        if os.fork():
            os._exit(0)
        os.setsid()
        os.write(writing, b"%d" % os.getpid())
    os.close(writing)
    if between:
        os.waitpid(between, 0)
        line.sendall(os.read(reading, 32) or b"0")
    os.close(reading)
    return not between


def _has_threads() -> bool:
    return len(os.listdir("/proc/self/task")) > 1


def _thread_limits() -> List[object]:
    with open("/proc/self/maps", errors="replace") as maps:
        libraries = sorted(set(_OPENMP.findall(maps.read())))
    return [*(ctypes.CDLL(path).omp_get_max_threads() for path in libraries), os.sched_getaffinity(0)]


def _descriptors() -> Iterator[int]:
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError):  # that of the listing itself
            os.fstat(descriptor)
            yield descriptor


def _is_output(descriptor: int) -> bool:
    return os.path.sameopenfile(descriptor, 1)


def _is_device(descriptor: int) -> bool:
    """Such as /dev/null and /dev/urandom, which keep nothing."""
    status = os.fstat(descriptor)
    return stat.S_ISCHR(status.st_mode) and os.major(status.st_rdev) == 1


def _status(field: bytes) -> int:
    return bytes_in("/proc/self/status", field)
