"""--profile: a case's operators, from a process that is not timed."""

from pinbench.measure.station import Station
from pinbench.measure.worker import CaseError
from pinbench.results.run import Case, Operator
from pinbench.system import progress
from pinbench.system.privacy import scrub
from pinbench.workloads.workload import Task

_SECONDS, _MOST_ITERATIONS = 0.5, 200


def with_profile(case: Case, station: Station, task: Task) -> Case:
    """A profile that fails costs the case a warning, and not its figure."""
    if case.seconds is None or case.profile is not None:
        return case
    progress.status(f"Profiling {task.label}")
    iterations = min(_MOST_ITERATIONS, max(1, int(_SECONDS / case.seconds)))
    try:
        if task.workload.is_whole_process:
            raise CaseError("a command runs in a process of its own")
        with station.worker(0) as worker:
            totals = worker.ask("profile", spec=task.spec, iterations=iterations)["operators"]
    except CaseError as error:
        return case.model_copy(update={"warnings": [*case.warnings, scrub(f"No profile: {error}".rstrip(".") + ".")]})
    operators = [
        Operator(name=name, count=count / iterations, seconds=seconds / iterations)
        for name, (count, seconds) in totals.items()
    ]
    return case.model_copy(update={"profile": sorted(operators, key=lambda operator: -operator.seconds)})
