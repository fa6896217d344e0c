"""A bench_* function: it does its set-up, and returns the callable to time."""

import sys
from collections.abc import Awaitable, Generator
from typing import Any, Callable, Dict

from pinbench_worker.own.loading import load_function
from pinbench_worker.own.summary import summarise
from pinbench_worker.own.waiting import awaited, finish_pending_work, raising_swallowed_errors
from pinbench_worker.work import Failure, Unsupported, Work


def prepare(spec: Dict[str, Any]) -> Work:
    function = load_function(spec)
    arguments = {name: _like_default(function, name, value) for name, value in spec["arguments"].items()}
    try:
        step = function(**arguments)
    except NotImplementedError as reason:
        raise Unsupported(str(reason) or "its set-up raised NotImplementedError") from None
    if not callable(step):
        raise Failure("{} must return the callable to time, not {}.".format(spec["function"], type(step).__name__))
    return Call(step)


class Call(Work):
    def __init__(self, function: Callable[[], Any]) -> None:
        self._function = function
        result = self._checked_call()
        if isinstance(result, (Generator, Awaitable)):
            raise Failure("The timed callable returns a generator or a coroutine, whose work would never run.")
        self.first_output = summarise(result)

    def before_timing(self) -> None:
        self.step = awaited(self._function)
        finish_pending_work()

    def outputs(self) -> None:
        if "mxnet" in sys.modules:
            self._checked_call()

    def _checked_call(self) -> Any:
        with raising_swallowed_errors():
            result = self._function()
            finish_pending_work()
        return result


def _like_default(function: Callable[..., Any], name: str, value: Any) -> Any:
    """JSON has no tuples."""
    if not isinstance(value, list):
        return value
    import inspect  # slow to load

    parameter = inspect.signature(function).parameters.get(name)
    return tuple(value) if parameter and isinstance(parameter.default, tuple) else value
