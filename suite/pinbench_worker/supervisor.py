"""Starts, suspends and ends workers for the host, in the same way in every runtime.

When the host goes, for whatever reason, every worker is killed, the suspended ones too.
"""

import array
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
from typing import Any, Dict, List, Optional

from pinbench_worker.memory import PeakWatch, parent_of
from pinbench_worker.protocol import Ending, SupervisorOrders, received, reply

_KEPT_BYTES = 256 * 1024
_PR_SET_CHILD_SUBREAPER = 36
_OWN_CODE = ("pinbench_worker", "adapter", "asv_runner")


class Child:
    """A worker in a process group of its own. Only the start and the end of its output are kept."""

    def __init__(self, pid: int, connection: socket.socket, output: int, line: Optional[socket.socket] = None) -> None:
        """`line` leads to one that forks."""
        self.pid, self._connection, self._output, self.line = pid, connection, output, line
        self._head = self._tail = b""
        self.memory: Optional[PeakWatch] = None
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
        for thread in self._threads:
            thread.join(1)
        status = os.waitpid(self.pid, 0)[1]
        for each in filter(None, (self._connection, self.line)):
            each.close()
        code = -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
        return {"status": code, "log": (self._head + self._tail).decode(errors="replace")}

    def _signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, number)

    def _drain(self) -> None:
        with open(self._output, "rb") as output:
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
        self._started: Dict[int, object] = {}
        self._others = set(_processes())
        # Its pipe closes even if the supervisor is killed, which would leave a suspended worker for ever.
        script = "while read line; do groups=$line; done; for group in $groups; do kill -KILL -$group; done"
        self._watcher = subprocess.Popen(["/bin/sh", "-c", script], 0, stdin=subprocess.PIPE, start_new_session=True)

    def start(self, *, variables: Dict[str, str], cpus: List[int], is_parent: bool) -> int:
        connection, (output, writing), home = _connect(), os.pipe(), os.sched_getaffinity(0)
        line = socket.socketpair() if is_parent else ()
        passed = [each.fileno() for each in (connection, *line[1:])]
        os.sched_setaffinity(0, cpus)
        process = subprocess.Popen(
            [sys.executable, "-m", "pinbench_worker.worker", *map(str, passed)],
            stdin=subprocess.DEVNULL,
            stdout=writing,
            stderr=writing,
            env=_with_startup(dict(os.environ, **variables)),
            pass_fds=passed,
            start_new_session=True,
        )
        os.sched_setaffinity(0, home)
        for each in (writing, *(end.detach() for end in line[1:])):
            os.close(each)
        self._started[process.pid] = process  # one that is dropped would be waited for by the next start
        return self._adopt(Child(process.pid, connection, output, *line[:1]))

    def fork(self, *, pid: int) -> int:
        connection, (output, writing), line, forked = _connect(), os.pipe(), self.children[pid].line, 0
        assert line
        with contextlib.suppress(OSError):
            given = array.array("i", [connection.fileno(), writing])
            line.sendmsg([b"f"], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, given)])
            forked = int(line.recv(32) or 0)
        os.close(writing)
        if forked:
            return self._adopt(Child(forked, connection, output))
        connection.close()
        os.close(output)
        return 0

    def _adopt(self, child: Child) -> int:
        self.children[child.pid] = child
        self._tell_watcher()
        return child.pid

    def _tell_watcher(self) -> None:
        assert self._watcher.stdin
        with contextlib.suppress(OSError):
            self._watcher.stdin.write(" ".join(map(str, self.children)).encode() + b"\n")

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
        self._started.pop(pid, None)
        self._tell_watcher()
        if all(child.line for child in self.children.values()):
            self._kill_daemons()
        return ending

    def _kill_daemons(self) -> None:
        """What left its worker's process group has become this process's child."""
        while True:
            alive = set(_processes())
            self._others &= alive
            unknown = alive - self._others - set(self.children) - {self._watcher.pid}
            daemons = [pid for pid in unknown if parent_of(str(pid)) == os.getpid()]
            if not daemons:
                return
            for pid in daemons:
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)

    def close(self) -> None:
        for pid in list(self.children):
            self.end(pid=pid)
        self._kill_daemons()
        self._watcher.communicate()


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


def _processes() -> List[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def _leave(*_: Any) -> None:
    sys.exit(0)


def main() -> None:
    signal.signal(signal.SIGTERM, _leave)
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    for folder in filter(os.path.isdir, _OWN_CODE):  # once, not in every worker
        compileall.compile_dir(folder, quiet=2, rx=re.compile("/adjusting/"))
    os.sched_setaffinity(0, list(map(int, os.environ.pop("PINBENCH_CPUS").split(","))))
    host, supervisor = _connect(), Supervisor()
    try:
        for order in received(host):
            reply(host, "answer", getattr(supervisor, order.pop("order"))(**order))
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        supervisor.close()


if __name__ == "__main__":
    main()
