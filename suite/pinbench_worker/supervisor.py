"""Starts, suspends and ends workers for the host, in the same way in every runtime.

When the host goes, for whatever reason, every worker is killed, the suspended ones too.
"""

import compileall
import contextlib
import ctypes
import functools
import importlib.util
import os
import re
import signal
import socket
import subprocess
import sys
import threading
from typing import Any, Dict, Optional

from pinbench_worker.memory import PeakWatch, parent_of
from pinbench_worker.protocol import Ending, SupervisorOrders, received, reply

_KEPT_BYTES = 256 * 1024
_PR_SET_CHILD_SUBREAPER = 36


class Child:
    """A worker in a process group of its own. Only the start and the end of its output are kept."""

    def __init__(self, variables: Dict[str, str]) -> None:
        self._connection = _connect()
        self._head = self._tail = b""
        self.memory: Optional[PeakWatch] = None
        self._process = subprocess.Popen(
            [sys.executable, "-m", "pinbench_worker.worker", str(self._connection.fileno())],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=_with_startup(dict(os.environ, **variables)),
            pass_fds=[self._connection.fileno()],
            start_new_session=True,
        )
        self.pid = self._process.pid
        # Its pipe closes even if the supervisor is killed, which would leave a suspended worker for ever.
        self._watcher = subprocess.Popen(
            ["/bin/sh", "-c", f"read _; kill -KILL -{self.pid}"], stdin=subprocess.PIPE, start_new_session=True
        )
        self._threads = [threading.Thread(target=job, daemon=True) for job in (self._drain, self._hang_up)]
        for thread in self._threads:
            thread.start()

    def suspend(self) -> None:
        self._signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    def resume(self) -> None:
        self._signal(signal.SIGCONT)

    def end(self) -> Ending:
        if self.memory:
            self.memory.stop()
        self._signal(signal.SIGKILL)
        with self._watcher:
            self._watcher.kill()
        for thread in self._threads:
            thread.join(1)
        status = self._process.wait()
        self._connection.close()
        return {"status": status, "log": (self._head + self._tail).decode(errors="replace")}

    def _signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, number)

    def _drain(self) -> None:
        output = self._process.stdout
        assert output is not None
        with output:
            for data in iter(lambda: os.read(output.fileno(), 65536), b""):
                if len(self._head) < _KEPT_BYTES:
                    self._head += data
                else:
                    self._tail = (self._tail + data)[-_KEPT_BYTES:]

    def _hang_up(self) -> None:
        """Tell the host of a death at once, even if a forked child still holds the socket."""
        with contextlib.suppress(OSError):
            os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOWAIT)
            self._connection.shutdown(socket.SHUT_RDWR)


class Supervisor(SupervisorOrders):
    def __init__(self) -> None:
        self.children: Dict[int, Child] = {}

    def start(self, *, variables: Dict[str, str]) -> int:
        child = Child(variables)
        self.children[child.pid] = child
        return child.pid

    def suspend(self, *, pid: int) -> None:
        self.children[pid].suspend()

    def resume(self, *, pid: int) -> None:
        self.children[pid].resume()

    def watch_memory(self, *, pid: int, with_worker: bool) -> None:
        self.children[pid].memory = PeakWatch(pid, with_worker)

    def watched_peak_bytes(self, *, pid: int) -> int:
        watch = self.children[pid].memory
        return watch.stop() if watch else 0

    def end(self, *, pid: int) -> Ending:
        ending = self.children[pid].end()
        del self.children[pid]
        if not self.children:
            _kill_daemons()
        return ending


@functools.lru_cache(maxsize=None)
def _startup() -> Optional[str]:
    """Only where the build has a framework that needs adjusting."""
    folder = os.path.abspath("pinbench_worker/startup")
    names = os.listdir(os.path.join(folder, "adjusting"))
    return folder if any(importlib.util.find_spec(name[:-3]) for name in names) else None


def _with_startup(variables: Dict[str, str]) -> Dict[str, str]:
    paths = ":".join(filter(None, (_startup(), variables.get("PYTHONPATH"))))
    return dict(variables, PYTHONPATH=paths) if paths else variables


def _connect() -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    connection.connect("host.sock")
    return connection


def _kill_daemons() -> None:
    """What left its worker's process group has become this process's child."""
    while True:
        daemons = [int(name) for name in os.listdir("/proc") if name.isdigit() and parent_of(name) == os.getpid()]
        if not daemons:
            return
        for pid in daemons:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)


def _leave(*_: Any) -> None:
    sys.exit(0)


def main() -> None:
    signal.signal(signal.SIGTERM, _leave)
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    compileall.compile_dir("pinbench_worker", quiet=2, rx=re.compile("/adjusting/"))  # once, not in every worker
    host, supervisor = _connect(), Supervisor()
    try:
        for order in received(host):
            reply(host, "answer", getattr(supervisor, order.pop("order"))(**order))
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        for child in supervisor.children.values():
            child.end()
        _kill_daemons()


if __name__ == "__main__":
    main()
