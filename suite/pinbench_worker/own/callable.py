"""A bench_* function: it does its set-up, and returns the callable to time."""

import sys
from typing import Any, Callable, Dict

from pinbench_worker.own.lazy import completed
from pinbench_worker.own.loading import load_function
from pinbench_worker.own.repeating.planning import plan_for
from pinbench_worker.own.repeating.rehearsal import Rehearsal
from pinbench_worker.own.repeating.work import Repeated
from pinbench_worker.own.step import Step
from pinbench_worker.own.waiting import raising_swallowed_errors
from pinbench_worker.work import Failure, Unsupported, Work


def prepare(spec: Dict[str, Any]) -> Work:
    function = load_function(spec)
    arguments = {name: _like_default(function, name, value) for name, value in spec["arguments"].items()}

    def set_up() -> Any:
        # A set-up may change a param that is a list, and may be run again.
        return completed(function(**{name: _copied(value) for name, value in arguments.items()}))

    try:
        step = set_up()
    except NotImplementedError as reason:
        raise Unsupported(str(reason) or "its set-up raised NotImplementedError") from None
    if not callable(step):
        raise Failure("{} must return the callable to time, not {}.".format(spec["function"], type(step).__name__))
    return Call(Rehearsal(Step(step, set_up)))


class Call(Repeated):
    def __init__(self, rehearsal: Rehearsal) -> None:
        self.first_output = rehearsal.summary
        super().__init__(rehearsal, plan_for(rehearsal))

    def outputs(self) -> None:
        super().outputs()
        if "mxnet" in sys.modules:
            self.before_sample()
            with raising_swallowed_errors():
                self.seconds(self._step.rehearse().seconds)


def _copied(value: Any) -> Any:
    return list(map(_copied, value)) if isinstance(value, list) else value


def _like_default(function: Callable[..., Any], name: str, value: Any) -> Any:
    """JSON has no tuples."""
    if not isinstance(value, list):
        return value
    import inspect  # slow to load

    parameter = inspect.signature(function).parameters.get(name)
    return tuple(value) if parameter and isinstance(parameter.default, tuple) else value
