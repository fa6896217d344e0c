"""--profile: a case's operators, from a process that is not timed."""

from pinbench.measure.station import Station
from pinbench.measure.worker import CaseError
from pinbench.results.run import Case, Operator
from pinbench.system import progress
from pinbench.system.privacy import scrub
from pinbench.workloads.workload import Task


def with_profile(case: Case, station: Station, task: Task) -> Case:
    """A profile that fails costs the case a warning, and not its figure."""
    if case.seconds is None or case.profile is not None:
        return case
    try:
        return case.model_copy(update={"profile": profile(station, task)})
    except CaseError as error:
        return case.model_copy(update={"warnings": [*case.warnings, scrub(f"No profile: {error}".rstrip(".") + ".")]})


def profile(station: Station, task: Task) -> list[Operator]:
    """The dearest first."""
    if task.workload.is_whole_process:
        raise CaseError("a command runs in a process of its own")
    progress.status(f"Profiling {task.label}")
    with station.worker(0) as worker:
        found = worker.ask("profile", spec=task.spec)["operators"]
    operators = [Operator(name=name, count=count, seconds=seconds) for name, (count, seconds) in found.items()]
    return sorted(operators, key=lambda operator: -operator.seconds)
