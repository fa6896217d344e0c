"""One fresh process that stays alive and takes orders. The only timing loop is here.

A comparison starts many, so what few of them need is imported late.
"""

import importlib
import importlib.util
import itertools
import os
import random
import re
import socket
import sys
import time
from typing import Any, Dict, List, Optional, Sequence

from pinbench_worker.helpers import Helpers
from pinbench_worker.preemption import Preemption
from pinbench_worker.protocol import (
    AsvListing,
    Identity,
    Observed,
    Outputs,
    Prepared,
    Spec,
    Timings,
    WorkerOrders,
    received,
    reply,
)
from pinbench_worker.user.waiting import short_message
from pinbench_worker.work import Failure, Unsupported, Work

_PROFILED_SECONDS, _MOST_PROFILED = 0.5, 200
_LONGEST_TMPDIR = 70


class Worker(WorkerOrders):
    _work: Work

    def identify(self, *, package: Optional[str], devices: Sequence[str]) -> Identity:
        identity: Identity = importlib.import_module("adapter").identify(package, devices[0].startswith("gpu"))
        return identity

    def mark(self, *, text: str) -> None:
        import ctypes

        ctypes.CDLL(None).fflush(None)
        print("\n" + text)

    def prepare(self, *, spec: Spec) -> Prepared:
        work = self._work = _module_for(spec).prepare(spec)
        return Prepared(
            loops=work.loops, warnings=work.warnings, compile_seconds=work.compile_seconds, reads_clock=work.reads_clock
        )

    def list_benchmarks(self, *, spec: Spec) -> List[AsvListing]:
        return list(_module_for(spec).list_benchmarks(spec))

    def time(self, *, samples: int, loops: int, patience: Optional[float] = None) -> Timings:
        work, clock = self._work, time.perf_counter
        work.before_timing()
        step, items_before = work.step, work.items
        seconds, preempted = [], []
        preemption, helpers = Preemption(), Helpers()
        began = clock()
        for _ in range(samples):
            work.before_sample()
            repeats = itertools.repeat(None, loops)
            preempted_before = preemption.seconds()
            start = clock()
            for _repeat in repeats:
                step()
            seconds.append(work.seconds((clock() - start) / loops))
            preempted.append((preemption.seconds() - preempted_before) / loops)
            if patience and clock() - began > patience:
                break
        items = None if work.items is None or items_before is None else work.items - items_before
        foreign = preempted if preemption.is_all_foreign() else None
        return Timings(
            seconds=seconds, preempted=foreign, elapsed=clock() - began, items=items, has_helpers=helpers.are_active()
        )

    def peak_memory_bytes(self) -> Optional[int]:
        return self._work.peak_memory_bytes()

    def outputs(self) -> Outputs:
        work = self._work
        return Outputs(
            first_output=work.first_output,
            returned=work.returned,
            cached_share=work.cached_share,
            peak_memory_bytes=work.peak_memory_bytes(),
            outputs=work.outputs(),
            waiting_share=work.waiting_share(),
        )

    def profile(self, *, spec: Spec) -> Dict[str, List[float]]:
        if importlib.util.find_spec("adapter.profile") is None:
            raise Unsupported("this target has no profiler")
        profiler = importlib.import_module("adapter.profile")
        getattr(profiler, "before_preparing", lambda: None)()
        self.prepare(spec=spec)
        self.time(samples=1, loops=1)
        iterations = min(_MOST_PROFILED, max(1, int(_PROFILED_SECONDS / self.time(samples=1, loops=1)["elapsed"])))
        totals = profiler.operators(self._work, iterations)
        return {name: [each / iterations for each in figures] for name, figures in totals.items()}

    def observe(self, *, modules: List[str], cores: Dict[str, str]) -> Observed:
        from pinbench_worker.provenance import observe

        return observe(modules, cores)


def _module_for(spec: Spec) -> Any:
    """A user's own workload runs in the same way on every target."""
    if spec["kind"] == "callable" or spec["kind"] == "asv" or spec["kind"] == "command":
        _keep_temporary_files()
        if spec["data"]:
            os.environ["PINBENCH_DATA"] = os.path.abspath(spec["data"])
        return importlib.import_module("pinbench_worker.user." + spec["kind"])
    if importlib.util.find_spec("adapter." + spec["kind"]) is None:
        raise Unsupported("this target's adapter runs no work of the kind '{}'".format(spec["kind"]))
    return importlib.import_module("adapter." + spec["kind"])


def _keep_temporary_files() -> None:
    """In the work folder, where they are seen and removed. A socket among them needs a short path."""
    folder = os.path.join(os.environ.setdefault("PINBENCH_WORK", os.getcwd()), "tmp")
    if len(os.fsencode(folder)) <= _LONGEST_TMPDIR:
        os.makedirs(folder, exist_ok=True)
        os.environ.setdefault("TMPDIR", folder)


def _describe(error: BaseException, work_folder: str) -> str:
    """With the last line of the user's own code that it passed through. The log gets the whole trace."""
    import traceback

    traceback.print_exc()
    text = "{}: {}".format(type(error).__name__, error)
    own = re.compile(re.escape(work_folder) + "/[0-9a-f]{16}/(.+)")
    places = [(own.match(frame.filename), frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    return next(("{}, line {}: {}".format(file.group(1), line, text) for file, line in reversed(places) if file), text)


def _scatter_heap(seed: str) -> List[object]:
    """Shift later allocations by a random amount: one fixed layout can be 10% off the typical one."""
    rng = random.Random(seed)
    blocks: List[object] = [bytes(size) for size in range(8, 512, 8) for _ in range(rng.randrange(64))]
    blocks += [object() for _ in range(rng.randrange(256))] + [rng.random() for _ in range(rng.randrange(256))]
    blocks += [bytearray(rng.randrange(512, 8192)) for _ in range(rng.randrange(32))]
    rng.shuffle(blocks)
    return blocks[: len(blocks) * 3 // 4]


def main() -> None:
    _padding = _scatter_heap(os.environ["PINBENCH_SEED"])
    host = socket.socket(socket.AF_UNIX, fileno=int(sys.argv[1]))
    host.set_inheritable(False)
    worker, work_folder = Worker(), os.getcwd()
    del sys.argv[1:]  # a user's module may parse them
    for order in received(host):
        try:
            outcome, value = "answer", getattr(worker, order.pop("order"))(**order)
        except Unsupported as reason:
            outcome, value = "unsupported", str(reason)
        except (Exception, SystemExit) as error:
            message = str(error) if isinstance(error, Failure) else _describe(error, work_folder)
            outcome, value = "error", short_message(message)
        sys.stdout.flush()
        sys.stderr.flush()
        reply(host, outcome, value)


if __name__ == "__main__":
    main()
