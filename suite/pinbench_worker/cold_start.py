"""A process that imports, sets up and calls the work from empty caches, as a user's first run does."""

import contextlib
import os
import resource
import shutil
import signal
from typing import Any, cast

from pinbench_worker.protocol import ColdStart, CopiedFiles, Spec
from pinbench_worker.stopwatch import Stopwatch
from pinbench_worker.user.built_files import complete_copy, fresh_copy
from pinbench_worker.work import Work

# The second call of a training step holds more than the first.
_LATER_CALLS = 2
_CACHES = (
    *("XDG_CACHE_HOME", "CUDA_CACHE_PATH", "CUPY_CACHE_DIR", "NUMBA_CACHE_DIR", "POCL_CACHE_DIR"),
    *("TORCHINDUCTOR_CACHE_DIR", "TORCH_EXTENSIONS_DIR", "TRITON_CACHE_DIR"),
)
_CACHES_IF_SET = ("JAX_COMPILATION_CACHE_DIR", "CACHEDB")
_DOWNLOADS = {"HF_HOME": ".cache/huggingface", "TORCH_HOME": ".cache/torch", "KERAS_HOME": ".keras"}
_LONGEST_TMPDIR = 70
# Other kinds of a user's work get a fresh copy for every run anyway.
_SHARING_A_COPY = ("callable", "asv", "pytest")


class ColdProcess:
    def __init__(self, spec: Spec) -> None:
        folder, self.spec = os.getcwd(), cold_spec(spec)
        own = [name for name in os.listdir(folder) if name == "adapter" or len(name) == 16]
        self._stopwatch = Stopwatch([os.path.join(folder, name, "") for name in (*own, "0" * 16)])

    def call(self, work: Work) -> ColdStart:
        call_once(work)
        in_worker = self._stopwatch.stop()
        if not work.is_process:
            call_again(work, in_worker["timed"]["first_call"])
        children = 0 if work.is_process else resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
        peak, use = max(work.peak_memory_bytes() or 0, children), work.first_use(in_worker)
        return ColdStart(timed=use["timed"], undisturbed=use["undisturbed"], peak_memory_bytes=peak)


def cold_spec(spec: Spec) -> Spec:
    """Empties the caches, and gives the spec of a fresh copy."""
    _empty_caches(os.path.join(os.getcwd(), "cold"), os.getcwd())
    if spec["kind"] not in _SHARING_A_COPY:
        return spec
    complete_copy(cast(CopiedFiles, spec), replaces=False)
    return cast(Spec, fresh_copy(cast(CopiedFiles, spec)))


def _empty_caches(cold: str, work_folder: str) -> None:
    """A home that is the user's own stays, since the work may read from it."""
    shutil.rmtree(cold, ignore_errors=True)
    os.mkdir(cold)
    home = os.path.expanduser("~")
    for name, place in _DOWNLOADS.items():
        os.environ.setdefault(name, os.path.join(home, place))
    for name in (*_CACHES, *filter(os.environ.get, _CACHES_IF_SET)):
        os.environ[name] = os.path.join(cold, name.lower())
    if os.path.realpath(home) == os.path.realpath(work_folder) or home == "/":
        os.environ["HOME"] = cold
    if len(os.fsencode(cold)) <= _LONGEST_TMPDIR:
        os.environ["TMPDIR"] = cold


def call_once(work: Work) -> None:
    work.before_timing()
    work.before_sample()
    work.step()
    work.seconds(1.0)


def call_again(work: Work, first_seconds: float) -> None:
    """A call that has used up its input may now fail, or wait for ever. Its first then had the peak."""

    def give_up(*_: Any) -> None:
        raise TimeoutError

    signal.signal(signal.SIGALRM, give_up)
    with contextlib.suppress(Exception):
        try:
            signal.setitimer(signal.ITIMER_REAL, 2 + 10 * first_seconds)
            for _ in range(_LATER_CALLS):
                call_once(work)
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
