"""One of a script's timers. The script runs up to it, and its statement is timed there."""

import gc
import os
import timeit
from typing import Any, Callable, Dict, Set

from pinbench_worker import stopwatch
from pinbench_worker.protocol import TimerSpec
from pinbench_worker.user.built_files import complete_copy, fresh_copy
from pinbench_worker.user.callable import Call
from pinbench_worker.user.repeating.work import Plain
from pinbench_worker.user.scripts.running import run_script
from pinbench_worker.user.scripts.timers import Timer, watch_timers
from pinbench_worker.user.step import Function, Step
from pinbench_worker.work import Cases, Failure, Reached, Work

_TEMPLATE = """
def _set_up():
    {setup}
    if 0: {shared} = None
    def _step():
        nonlocal {names}
        {returned}
    def _loop(_repeats):
        nonlocal {names}
        for _repeat in _repeats:
            {statement}
    _step.loop = _loop
    return _step
"""


class _Measured(BaseException):
    """Ends the script."""


def enclose(cases: Cases, is_plain: bool, reached: Reached) -> None:
    spec: TimerSpec = cases.chosen()
    complete_copy(spec, replaces=False)
    spec, met = fresh_copy(spec), []
    stopwatch.restart()

    def meet(timer: Timer) -> None:
        if timer.number == spec["timer"]:
            met.append(timer)
            reached(lambda: _work(timer, is_plain))
            raise _Measured

    watch_timers(os.path.join(os.getcwd(), spec["copy"], ""), meet)
    try:
        run_script(spec)
    except BaseException:
        if not met:
            raise
    if not met:
        raise Failure("This time the script ended before it came to that timer. Make it do the same on every run.")


def _work(timer: Timer, is_plain: bool) -> Work:
    set_up = _set_up_of(timer)
    step = Step(set_up(), set_up)
    return Plain(step) if is_plain else Timed(step, timer)


class Timed(Call):
    def __init__(self, step: Step, timer: Timer) -> None:
        self._collects = "gc.enable" in str(timer.setup) or timer.setup is gc.enable
        super().__init__(step, is_set_up_each_time=timer.calls == 1 and timer.setup != "pass")

    def before_timing(self) -> None:
        super().before_timing()
        self.loop = getattr(self.step, "loop", None)

    def before_sample(self) -> None:
        super().before_sample()
        if not self._collects:
            gc.disable()  # as under timeit

    def seconds(self, timed: float) -> float:
        gc.enable()
        return super().seconds(timed)


def _set_up_of(timer: Timer) -> Callable[[], Function]:
    statement, setup, file = timer.statement, timer.setup, timer.caller.f_code.co_filename
    namespace = dict(vars(timeit)) if timer.namespace is None else timer.namespace
    is_text = isinstance(statement, str)
    code = _TEMPLATE.format(**_parts(statement if is_text else "pass", setup if isinstance(setup, str) else "pass"))
    made: Dict[str, Any] = {}
    # Under the script's name, so that its imports are the workload's.
    exec(compile("\n" * (timer.caller.f_lineno - 1) + code.lstrip(), file, "exec"), namespace, made)

    def set_up() -> Function:
        if callable(setup):
            setup()
        step: Function = made["_set_up"]()
        return step if is_text else statement

    return set_up


def _parts(statement: str, setup: str) -> Dict[str, str]:
    """As under timeit, the statement may assign to the set-up's variables."""
    names = sorted({"_unused", *(_assigned(statement) & _assigned(setup))})
    try:
        compile(statement.strip(), "", "eval")
        returned = "return (\n{}\n)".format(statement.strip())
    except SyntaxError:
        returned = _indented(statement, 8)
    parts = {"setup": _indented(setup, 4), "statement": _indented(statement, 12), "returned": returned}
    return dict(parts, shared=" = ".join(names), names=", ".join(names))


def _assigned(source: str) -> Set[str]:
    made: Dict[str, Any] = {}
    exec("def function():\n    {}".format(_indented(source, 4)), made)
    return {*made["function"].__code__.co_varnames, *made["function"].__code__.co_cellvars}


def _indented(source: str, columns: int) -> str:
    return "{}\npass".format(source).replace("\n", "\n" + " " * columns)
