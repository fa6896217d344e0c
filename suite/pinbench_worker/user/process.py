"""Work whose iteration is a whole process, started in a fresh copy of the user's files."""

import os
import resource
import socket
import subprocess
import sys
import tempfile
import time
from typing import Generic, List, Optional

from pinbench_worker.user.built_files import Copied, complete_copy, fresh_copy
from pinbench_worker.work import Failure, Work

_LARGEST_OUTPUT_BYTES = 64 * 1024 * 1024
_PR_SET_CHILD_SUBREAPER = 36
_FORKING = '(read pid rest </proc/self/stat; echo $pid >&0; read go && exec "$@" </dev/null); :'


class Process(Work, Generic[Copied]):
    loops, is_process = 1, True

    def __init__(self, spec: Copied, is_commit_first: bool, keeps_output: bool, is_cold: bool) -> None:
        """Output that is not kept goes to the worker's log, which holds only its ends."""
        complete_copy(spec, replaces=is_commit_first)
        self.spec, self.step = spec, self._run_for_peak if is_cold else self._run
        self._peak_bytes: Optional[int] = None
        self._output = tempfile.TemporaryFile(dir=os.getcwd()) if keeps_output else None  # noqa: SIM115

    def words(self) -> List[str]:
        raise NotImplementedError

    def before_sample(self) -> None:
        self.fresh = fresh_copy(self.spec)
        if self._output:
            self._output.seek(0)
            self._output.truncate()

    def _run(self) -> None:
        words, began = self.words(), time.perf_counter()
        self.status = subprocess.call(words, cwd=self.fresh["folder"], stdout=self._output, stderr=subprocess.STDOUT)
        self.run_seconds = time.perf_counter() - began

    def _run_for_peak(self) -> None:
        """A child's peak starts at its parent's size. So a small shell forks it, and the worker adopts it."""
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        ours, theirs = socket.socketpair()
        with ours, theirs:
            words, folder = ["sh", "-c", _FORKING, "sh", *self.words()], self.fresh["folder"]
            with subprocess.Popen(
                words, cwd=folder, stdin=theirs.fileno(), stdout=self._output, stderr=subprocess.STDOUT
            ) as shell:
                pid = int(ours.recv(32))
                shell.kill()
            began = time.perf_counter()
            ours.send(b"\n")
            _, status, usage = os.wait4(pid, 0)
        self.run_seconds, self._peak_bytes = time.perf_counter() - began, usage.ru_maxrss * 1024
        self.status = -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)

    def printed(self) -> str:
        if not self._output:
            return ""
        self._output.seek(0)
        text = self._output.read(_LARGEST_OUTPUT_BYTES).decode(errors="replace")
        sys.stdout.buffer.write(text[-4000:].encode())
        if self._output.read(1) and not self.status:
            raise Failure("It printed over 64 MB, the limit for reading figures. Make it print less.")
        return text

    def peak_memory_bytes(self) -> Optional[int]:
        """None where the worker's own size hides it."""
        children = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
        return self._peak_bytes or (children if children > (super().peak_memory_bytes() or 0) else None)
