"""An asv benchmark. asv_runner finds it, sets it up and skips it; pinbench times it."""

import functools
import gc
import hashlib
import importlib
import inspect
import math
import os
import pickle
import sys
import types
from typing import Any, Dict, List, Optional

from pinbench_worker import stopwatch
from pinbench_worker.protocol import AsvSpec, Figure, Listed
from pinbench_worker.user.built_files import complete_copy
from pinbench_worker.user.lazy import completed
from pinbench_worker.user.repeating.planning import plan_for
from pinbench_worker.user.repeating.rehearsal import Rehearsal
from pinbench_worker.user.repeating.set_up_each_time import plan_with_set_up
from pinbench_worker.user.repeating.work import Plain, Repeated
from pinbench_worker.user.step import Step
from pinbench_worker.work import Cases, Failure, Unsupported, Work


def list_benchmarks(spec: AsvSpec) -> List[Listed]:
    runner, root = _runner(), _root(spec)
    runner.discovery.update_sys_path(root)
    listed: Dict[str, Listed] = {}
    for benchmark in runner.discovery.disc_benchmarks(root):
        owners = [benchmark.func, *benchmark._attr_sources]
        files = {getattr(inspect.getmodule(owner), "__file__", None) or root for owner in owners}
        listed[benchmark.name] = {
            "name": benchmark.name,
            "params": dict(zip(benchmark.param_names, benchmark.params)),
            "unit": None if benchmark.unit == "seconds" else str(benchmark.unit),
            "is_figure": type(benchmark).__name__ not in ("TimeBenchmark", "TimerawBenchmark"),
            "timer": None,
            "files": sorted(os.path.relpath(file, os.path.dirname(root)) for file in files),
        }
    return list(listed.values())


def prepare(cases: Cases, is_plain: bool) -> Work:
    runner, root = _runner(), _root(cases.specs[0])
    stopwatch.restart()
    runner.discovery.update_sys_path(root)
    for module in dict.fromkeys(_module_of(root, each["name"]) for each in cases.specs):
        importlib.import_module(module)
    spec: AsvSpec = cases.chosen()
    benchmark = runner.discovery.get_benchmark_from_name(root, spec["name"])
    for hooks in (benchmark._setups, benchmark._teardowns):
        hooks[:] = map(_completing, hooks)
    cache = _enter_folder(benchmark, spec["folder"], "cold" if is_plain else ".")
    if benchmark.params:
        benchmark.set_param_idx(spec["index"])
    benchmark.set_cache(cache)
    try:
        if benchmark.do_setup():
            raise Unsupported("skipped by the benchmark")
        kind, function = type(benchmark).__name__, functools.partial(benchmark.func, *benchmark._build_params())
        if kind == "TimerawBenchmark":
            return InFreshPython(benchmark)
        if is_plain:
            return Plain(Step(function, lambda: function))
        return Timed(benchmark) if kind == "TimeBenchmark" else Tracked(benchmark)
    except runner.benchmarks.mark.SkipNotImplemented:
        raise Unsupported("skipped by the benchmark") from None


class Timed(Repeated):
    def __init__(self, benchmark: Any) -> None:
        self._benchmark = benchmark
        function = functools.partial(benchmark.func, *benchmark._build_params())

        def set_up() -> Any:
            benchmark.redo_setup()
            return function

        rehearsal, number = Rehearsal(Step(set_up(), set_up)), benchmark.number or None
        has_set_up = benchmark._setups or benchmark._teardowns
        super().__init__(rehearsal, plan_with_set_up(rehearsal, number) if has_set_up else plan_for(rehearsal))
        self.loops = self.loops or number

    def before_sample(self) -> None:
        super().before_sample()
        gc.disable()  # as under asv

    def seconds(self, timed: float) -> float:
        gc.enable()
        return super().seconds(timed)

    def outputs(self) -> None:
        super().outputs()
        self._benchmark.do_teardown()


class Tracked(Work):
    """One call, which gives a figure of its own or the process's peak memory."""

    loops = 1

    def __init__(self, benchmark: Any) -> None:
        self._benchmark, self.step = benchmark, self._run

    def _run(self) -> None:
        benchmark, params = self._benchmark, self._benchmark._build_params()
        if benchmark.type == "peakmemory":
            function = functools.partial(benchmark.func, *params)
            Step(function, lambda: function).rehearse()
            value: Any = self.peak_memory_bytes()
        else:
            value = completed(benchmark.run(*params))
        if not hasattr(value, "__float__"):
            raise Failure("It must return a number, not {}.".format(type(value).__name__))
        if not math.isfinite(value):
            raise Unsupported("it returns {}".format(value))
        unit = None if benchmark.unit == "seconds" else str(benchmark.unit)
        self.figures = {"": Figure(value=float(value), unit=unit, is_rate=False, rounding=0)}

    def outputs(self) -> None:
        self._benchmark.do_teardown()


class InFreshPython(Work):
    loops = 1

    def __init__(self, benchmark: Any) -> None:
        self._timer = benchmark._get_timer(*benchmark._build_params())
        self._number = int(benchmark.number) or 1
        self.step = self._run

    def _run(self) -> None:
        self._seconds = float(self._timer.timeit(self._number)) / self._number

    def seconds(self, timed: float) -> float:
        return self._seconds

    def peak_memory_bytes(self) -> Optional[int]:
        return None


def _completing(hook: Any) -> Any:
    """asv would drop the coroutine of an `async def setup`."""
    if not inspect.iscoroutinefunction(hook):
        return hook
    return functools.wraps(hook)(lambda *params: completed(hook(*params)))


def _root(spec: AsvSpec) -> str:
    complete_copy(spec, replaces=False)
    return os.path.abspath(os.path.join(spec["folder"], spec["package"]))


def _module_of(root: str, name: str) -> str:
    """The one whose file the name starts with. A benchmark may also have a name of its own."""
    parts = name.split(".")
    while parts and not os.path.isfile(os.path.join(root, *parts) + ".py"):
        parts.pop()
    return ".".join([os.path.basename(root), *parts])


def _runner() -> Any:
    # Before Python 3.8, asv_runner imports this package, only to look for its plug-ins.
    stand_in: Any = types.SimpleNamespace(distributions=list)
    sys.modules.setdefault("importlib_metadata", stand_in)
    for module in ("discovery", "benchmarks.mark"):
        importlib.import_module("asv_runner." + module)
    # It would parse each benchmark's file for a version, which only asv's own results have.
    vars(sys.modules["asv_runner.benchmarks._base"])["get_source_code"] = lambda _: ""
    if sys.modules["importlib_metadata"] is stand_in:
        del sys.modules["importlib_metadata"]
    return sys.modules["asv_runner"]


def _enter_folder(benchmark: Any, snapshot: str, parent: str) -> Any:
    """Gives what setup_cache returned. That runs once, and the files that it writes are there for the others."""
    key = "{} {}".format(snapshot, benchmark.setup_cache_key)
    folder = os.path.join(parent, "asv-" + hashlib.sha256(key.encode()).hexdigest()[:16])
    os.makedirs(folder, exist_ok=True)
    os.chdir(folder)
    if benchmark.setup_cache_key is None:
        return None
    if not os.path.exists("cache.pickle"):
        with open("cache.partial", "wb") as written:
            pickle.dump(completed(benchmark.do_setup_cache()), written)
        os.rename("cache.partial", "cache.pickle")
    with open("cache.pickle", "rb") as stored:
        return pickle.load(stored)
