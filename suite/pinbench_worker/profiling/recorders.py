"""Recording the process that this runs in: a worker, or a Python that the work starts. Each leaves a file."""

import atexit
import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
import time
import tracemalloc
from typing import Any, Dict, Union

from pinbench_worker.protocol import PY_SPY, Recorder

VARIABLE = "PINBENCH_RECORDER"
SUFFIX = ".recording"
TRACED_FRAMES = 8
_PR_SET_PTRACER = 0x59616D61
_WRITING_SECONDS = 30
_MOST_PAUSED = 0.9
_SPARE_NAMES = 180_000
_FINE_STEP, _COARSE_STEP, _LEAST_STEP_BYTES = 0.02, 0.25, 50_000


class Clocking:
    def __init__(self) -> None:
        self._began = time.perf_counter()

    def stop(self) -> Dict[str, Any]:
        return {"seconds": time.perf_counter() - self._began}


class Sampling:
    """py-spy reads the stacks from outside."""

    def __init__(self, recorder: Recorder, folder: str) -> None:
        import ctypes

        self._output = os.path.join(folder, "{}.samples".format(os.getpid()))
        words = [os.path.join(os.path.dirname(folder), PY_SPY), "record", "--pid", str(os.getpid())]
        words += ["--rate", str(recorder["rate"]), "--idle", "--full-filenames"]
        words += ["--format", "speedscope", "--output", self._output]
        if recorder["tool"] == "native":
            words += ["--native", "--duration", str(recorder["most_seconds"])]
        # Where Yama lets only ancestors trace a process, py-spy has to wait until it is named as an exception.
        self._spy = subprocess.Popen(
            ["/bin/sh", "-c", 'read _; exec "$@" 2>&1', "sh", *words], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        assert self._spy.stdin
        assert self._spy.stdout
        ctypes.CDLL(None).prctl(_PR_SET_PTRACER, ctypes.c_ulong(self._spy.pid), 0, 0, 0)
        self._spy.stdin.close()
        self._said = b""
        for line in self._spy.stdout:
            if b"Sampling process" in line:
                time.sleep(0.02)  # its first sample is slow, and it cannot be interrupted yet
                break
            self._said += line
        self._began, self._used = time.perf_counter(), self._cpu_seconds()

    def _cpu_seconds(self) -> float:
        """py-spy's, during which this process mostly stands still. The id is what clock_getcpuclockid gives."""
        with contextlib.suppress(OSError):
            return time.clock_gettime(~self._spy.pid << 3 | 2)
        return 0

    def stop(self) -> Dict[str, Any]:
        seconds = time.perf_counter() - self._began
        paused = min(max(0, self._cpu_seconds() - self._used), _MOST_PAUSED * seconds)
        self._spy.send_signal(signal.SIGINT)
        if self._spy.wait(_WRITING_SECONDS) or not os.path.exists(self._output):
            said = self._said.decode(errors="replace").strip().partition("\n")[0]
            return {"error": "py-spy failed: {}".format(said or "status {}".format(self._spy.returncode))}
        return {"seconds": seconds, "paused_seconds": paused, "samples": self._output}


class PeakTracing:
    """tracemalloc keeps no snapshot of its peak. So one is taken at each call or return that finds a new height."""

    def __init__(self) -> None:
        # Python's table of names would otherwise grow by megabytes, on whichever line happens to fill it.
        self._names = [sys.intern(str(number)) for number in range(_SPARE_NAMES)]
        self._seen_bytes, self._step, self._next_bytes = 0, _FINE_STEP, 0.0
        self._began, self._copying_seconds = time.perf_counter(), 0.0
        tracemalloc.start(TRACED_FRAMES)
        self._take_snapshot()
        threading.setprofile(self._look)
        sys.setprofile(self._look)

    def _look(self, *_: Any) -> None:
        if tracemalloc.get_traced_memory()[0] > self._next_bytes:
            self._take_snapshot()

    def _take_snapshot(self) -> None:
        began, self._seen_bytes = time.perf_counter(), tracemalloc.get_traced_memory()[0]
        self._snapshot = tracemalloc.take_snapshot()
        self._copying_seconds += time.perf_counter() - began
        is_costly = self._copying_seconds > 0.5 + (time.perf_counter() - self._began) / 3
        self._step = _COARSE_STEP if is_costly else _FINE_STEP
        self._next_bytes = self._seen_bytes + max(_LEAST_STEP_BYTES, self._step * self._seen_bytes)

    def stop(self) -> Dict[str, Any]:
        sys.setprofile(None)
        now, peak = tracemalloc.get_traced_memory()
        if now > self._seen_bytes:
            self._take_snapshot()
        tracemalloc.stop()
        unseen = min(peak, self._next_bytes) - self._seen_bytes
        return {"allocations": list(bytes_by_stack(self._snapshot).items()), "unseen_bytes": unseen}


def bytes_by_stack(snapshot: tracemalloc.Snapshot) -> Dict[Any, float]:
    """A stack is files and lines, the outermost first."""
    order = 1 if sys.version_info >= (3, 7) else -1
    return {
        tuple((frame.filename, frame.lineno) for frame in each.traceback)[::order]: each.size
        for each in snapshot.statistics("traceback")
    }


class Recording:
    def __init__(self, recorder: Recorder, folder: str) -> None:
        self._folder, self._pid, self._started_in = folder, os.getpid(), os.getcwd()
        tool = recorder["tool"]
        self._tool: Union[Clocking, Sampling, PeakTracing] = (
            Clocking() if tool == "clock" else PeakTracing() if tool == "peak" else Sampling(recorder, folder)
        )

    def stop(self) -> None:
        if os.getpid() == self._pid:  # and not a fork of it
            recorded = dict(self._tool.stop(), started_in=self._started_in)
            with open(os.path.join(self._folder, str(self._pid) + SUFFIX), "w") as stream:
                json.dump(recorded, stream)


def record_until_exit() -> None:
    """Its own children are left out, since it waits for them and their time would count twice."""
    recording, leave = Recording(*json.loads(os.environ.pop(VARIABLE))), os._exit

    def leave_at_once(status: int) -> Any:
        recording.stop()
        leave(status)

    os._exit = leave_at_once
    atexit.register(recording.stop)
