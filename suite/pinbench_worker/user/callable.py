"""A bench_* function: it does its set-up, and returns the callable to time."""

from typing import Any, Callable

from pinbench_worker.protocol import CallableSpec
from pinbench_worker.user.lazy import completed
from pinbench_worker.user.loading import function_of, import_ahead, load_module
from pinbench_worker.user.repeating.planning import plan_for
from pinbench_worker.user.repeating.rehearsal import Rehearsal
from pinbench_worker.user.repeating.set_up_each_time import plan_with_set_up
from pinbench_worker.user.repeating.work import Plain, Repeated
from pinbench_worker.user.step import Step
from pinbench_worker.user.waiting import may_swallow_errors, raising_swallowed_errors
from pinbench_worker.work import Cases, Failure, Unsupported, Work


def prepare(cases: Cases, is_plain: bool) -> Work:
    module = load_module(cases.specs[0])
    if cases.are_loaded_ahead:
        import_ahead(module, (each["function"] for each in cases.specs))
    spec: CallableSpec = cases.chosen()
    function = function_of(module, spec)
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
    return Plain(Step(step, set_up)) if is_plain else Call(Step(step, set_up))


class Call(Repeated):
    def __init__(self, step: Step, is_set_up_each_time: bool = False) -> None:
        rehearsal = Rehearsal(step)
        self.first_output = rehearsal.summary
        if is_set_up_each_time:
            plan = plan_with_set_up(rehearsal, 1)
            plan.sets_up = True
        super().__init__(rehearsal, plan if is_set_up_each_time else plan_for(rehearsal))

    def outputs(self) -> None:
        super().outputs()
        if may_swallow_errors():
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
