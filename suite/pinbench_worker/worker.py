"""One fresh process that stays alive and takes orders. The only timing loop is here.

A comparison starts many, so what few of them need is imported late.
"""

import contextlib
import functools
import importlib
import importlib.util
import itertools
import os
import random
import socket
import sys
import time
from typing import Any, Callable, Dict, List, Optional, Sequence, TypeVar, cast

from pinbench_worker import code_pages
from pinbench_worker.errors import describe
from pinbench_worker.helpers import Helpers
from pinbench_worker.preemption import Preemption
from pinbench_worker.protocol import (
    ColdStart,
    CopiedFiles,
    Identity,
    Kept,
    Listed,
    Observed,
    Outputs,
    Prepared,
    Profile,
    Recorder,
    Spec,
    Timings,
    WorkerOrders,
    received,
    reply,
)
from pinbench_worker.user.waiting import short_message
from pinbench_worker.work import Cases, Unsupported, Work, inherited_bytes
from pinbench_worker.writing import Writing

_PROFILED_SECONDS, _MOST_PROFILED = 0.5, 200
_LONGEST_TMPDIR = 70
_OWN_KINDS = ("callable", "asv", "command", "script", "timer", "pytest")
Answer = TypeVar("Answer")


class Worker(WorkerOrders):
    _work: Work
    _writing: Writing
    _wrote_at_import = False

    def __init__(self, host: socket.socket, line: Optional[socket.socket] = None) -> None:
        """The supervisor asks for forks over `line`."""
        self._host, self._line, self._orders, self._folder = host, line, received(host), os.getcwd()

    def serve(self, until: Optional[str] = None) -> Dict[str, Any]:
        """That order is left unanswered, and its arguments are given."""
        for order in self._orders:
            name = order.pop("order")
            if name in ("load", "prepare"):
                self._writing = Writing(self._folder)
            if name == until:
                return order
            self._answer(functools.partial(getattr(self, name), **order))
        os._exit(0)

    def _answer(self, action: Callable[[], object]) -> None:
        try:
            outcome, value = "answer", action()
        except Unsupported as reason:
            outcome, value = "unsupported", str(reason)
        except (Exception, SystemExit) as error:
            outcome, value = "error", short_message(describe(error, self._folder))
        sys.stdout.flush()
        sys.stderr.flush()
        reply(self._host, outcome, value)

    def _with_work(
        self, spec: Spec, use: Callable[[], Answer], is_plain: bool = False, cases: Optional[Cases] = None
    ) -> Answer:
        """Work inside a script or a test is served from there. The rest of that runs before `outputs` is answered."""
        module, outputs, among = _module_for(spec), [], cases or Cases([spec])

        def prepared(make: Callable[[], Work]) -> Answer:
            self._work = make()
            return use()

        def reached(make: Callable[[], Work]) -> None:
            self._answer(lambda: prepared(make))
            self.serve(until="outputs")
            try:
                outputs.append(self.outputs())
            except Exception as error:  # the code around it must not catch this
                self._answer(functools.partial(_raise, error))
                self.serve()

        if hasattr(module, "enclose"):
            module.enclose(among, is_plain, reached)
            return cast(Answer, outputs[0])
        if spec["kind"] in _OWN_KINDS:
            return prepared(lambda: module.prepare(among, is_plain))
        return prepared(lambda: module.prepare(among.chosen()))

    def identify(self, *, package: Optional[str], devices: Sequence[str]) -> Identity:
        identity: Identity = importlib.import_module("adapter").identify(package, devices[0].startswith("gpu"))
        return identity

    def mark(self, *, text: str) -> None:
        import ctypes

        ctypes.CDLL(None).fflush(None)
        print("\n" + text)

    def load(self, *, specs: List[Spec]) -> Any:
        def choose() -> Spec:
            self._wrote_at_import = self._writing.may_disturb(is_import=True)
            self._answer(lambda: None)
            return cast(Spec, self.serve(until="prepare")["spec"])

        return self._with_work(specs[0], self._prepared, cases=Cases(specs, choose))

    def move(self, *, source: List[int], cpus: List[int]) -> None:
        for thread in map(int, os.listdir("/proc/self/task")):
            with contextlib.suppress(ProcessLookupError):
                if os.sched_getaffinity(thread) == set(source):
                    os.sched_setaffinity(thread, cpus)

    def become_parent(self) -> bool:
        from pinbench_worker.forking import can_fork, fork_on_request

        if not (self._line and can_fork([self._host.fileno(), self._line.fileno()])):
            return False
        code_pages.move_code()  # once, for all its forks
        self._answer(lambda: True)
        fork_on_request(self._line, self._host)
        return True

    def prepare(self, *, spec: Spec) -> Prepared:
        return self._with_work(spec, self._prepared)

    def _prepared(self) -> Prepared:
        work = self._work
        return Prepared(
            loops=work.loops,
            warnings=work.warnings,
            compile_seconds=work.compile_seconds,
            reads_clock=work.reads_clock,
            has_state=work.has_state,
            writes=self._wrote_at_import or self._writing.may_disturb(),
        )

    def list_benchmarks(self, *, spec: Spec) -> List[Listed]:
        return list(_module_for(spec).list_benchmarks(spec))

    def move_code(self) -> None:
        inherited_bytes["files"] -= code_pages.move_code()  # the kernel no longer counts those as files

    def time(self, *, samples: int, loops: int, patience: Optional[float] = None) -> Timings:
        work, clock = self._work, time.perf_counter
        work.before_timing()
        step, loop, items_before = work.step, work.loop, work.items
        seconds, preempted = [], []
        preemption, helpers = Preemption(), Helpers()
        began = clock()
        for _ in range(samples):
            work.before_sample()
            repeats = itertools.repeat(None, loops)
            preempted_before = preemption.seconds()
            start = clock()
            if loop:
                loop(repeats)
            else:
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
            figures=work.figures,
            first_output=work.first_output,
            cached_share=work.cached_share,
            peak_memory_bytes=work.peak_memory_bytes(),
            outputs=work.outputs(),
            returned=work.returned,  # which `outputs` may set
            waiting_share=work.waiting_share(),
        )

    def start_cold(self, *, spec: Spec) -> ColdStart:
        from pinbench_worker.cold_start import ColdProcess

        if spec["kind"] in _OWN_KINDS:
            _module_for(spec)  # the worker's own modules are no part of it
        process = ColdProcess(spec)
        return self._with_work(process.spec, lambda: process.call(self._work), is_plain=True)

    def grow(self, *, is_brief: bool) -> List[Kept]:
        from pinbench_worker.growth import kept_after_calls

        return kept_after_calls(self._work, is_brief)

    def profile(self, *, spec: Spec) -> Dict[str, List[float]]:
        if importlib.util.find_spec("adapter.profile") is None:
            raise Unsupported("this target has no profiler")
        profiler = importlib.import_module("adapter.profile")
        getattr(profiler, "before_preparing", lambda: None)()
        return self._with_work(spec, lambda: self._profiled(profiler))

    def _profiled(self, profiler: Any) -> Dict[str, List[float]]:
        self.time(samples=1, loops=1)
        iterations = min(_MOST_PROFILED, max(1, int(_PROFILED_SECONDS / self.time(samples=1, loops=1)["elapsed"])))
        totals = profiler.operators(self._work, iterations)
        return {name: [each / iterations for each in figures] for name, figures in totals.items()}

    def start_recording(self, *, spec: Spec, recorder: Recorder) -> None:
        from pinbench_worker.profiling.profiler import Profiler

        self._profiler = Profiler(spec, self._folder)
        self._profiler.start(recorder)

    def stop_recording(self) -> Profile:
        return self._profiler.stop()

    def record_run(self, *, spec: Spec, recorder: Recorder, in_children: bool, is_cold: bool) -> Profile:
        from pinbench_worker.cold_start import call_again, call_once, cold_spec
        from pinbench_worker.profiling.profiler import Profiler

        def called() -> Profile:
            began = time.perf_counter()
            call_once(self._work)
            if recorder["tool"] == "peak" and not in_children:
                call_again(self._work, time.perf_counter() - began)
            return profiler.stop()

        if spec["kind"] in _OWN_KINDS:
            _module_for(spec)
        spec, profiler = cold_spec(spec) if is_cold else spec, Profiler(spec, self._folder)
        profiler.start(recorder, in_children)
        return self._with_work(spec, called, is_plain=is_cold)

    def record_growth(self, *, spec: Spec) -> Profile:
        from pinbench_worker.profiling.profiler import Profiler

        return Profiler(spec, self._folder).growth(self._work)

    def observe(self, *, modules: List[str], cores: Dict[str, str]) -> Observed:
        from pinbench_worker.provenance import observe

        return observe(modules, cores)


def _raise(error: Exception) -> None:
    raise error


def _module_for(spec: Spec) -> Any:
    """A user's own workload runs in the same way on every target."""
    if spec["kind"] in _OWN_KINDS:
        _keep_temporary_files()
        data = cast(CopiedFiles, spec)["data"]
        if data:
            os.environ["PINBENCH_DATA"] = os.path.abspath(data)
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
    sockets = [socket.socket(socket.AF_UNIX, fileno=int(number)) for number in sys.argv[1:]]
    for each in sockets:
        each.set_inheritable(False)
    del sys.argv[1:]  # a user's module may parse them
    Worker(*sockets).serve()


if __name__ == "__main__":
    main()
