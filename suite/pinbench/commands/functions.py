"""The last step of blame: the functions whose time changed between two sides, or the lines whose memory did."""

from collections.abc import Sequence

from pinbench.measure.profiling.of_memory import matched_lines
from pinbench.measure.profiling.of_time import matched_functions
from pinbench.measure.profiling.recording import is_run
from pinbench.measure.side import Side
from pinbench.measure.starts import PairError
from pinbench.request.measures import GROWTH, MEMORY, TIME, measure_of_unit
from pinbench.results.comparison import PairRatios, is_time
from pinbench.results.functions import Profiled
from pinbench.session import Session
from pinbench.system import progress
from pinbench.system.errors import PinbenchError
from pinbench.system.privacy import scrub
from pinbench.workloads import Task

_LEAST_BYTES_AT_PEAK = 50_000
_NO_SAMPLES = "The profiler met none of the work. It may be too short, or run in another process."
_NO_FUNCTION = "No function's own time changed by more than the noise of sampling."
_NO_LINE = (
    "No line's memory changed, as far as tracemalloc sees. It sees Python's objects and NumPy's arrays, "
    "and not what other native code allocates for itself."
)


def changed_functions(
    session: Session, sides: Sequence[Side], tasks: Sequence[Task], pairs: Sequence[PairRatios] = ()
) -> Profiled:
    """Empty for built-in work. `pairs` are any that these sides have given for these tasks, which saves taking more."""
    task = tasks[0]
    if task.workload.is_defined_here:
        return Profiled()
    progress.when_changed(f"Profiling {task.label}")
    measure = measure_of_unit(task.workload.unit) if task.measure == TIME else task.measure
    try:
        if is_time(measure.name):
            found = _of_time(session, sides, tasks, pairs)
        elif measure.name in (MEMORY.name, GROWTH.name):
            least_bytes = GROWTH.floor / 2 if measure == GROWTH else _LEAST_BYTES_AT_PEAK
            found = _or_else(matched_lines(session.record_memory(sides, tasks), least_bytes).profiled(), _NO_LINE)
        else:
            found = Profiled(why_no_functions="Only time and the main memory are profiled.")
    except (PairError, PinbenchError, OSError) as error:
        whose = f"{'AB'[error.side]} could not be profiled" if isinstance(error, PairError) else "There is no profile"
        found = Profiled(why_no_functions=scrub(f"{whose}: {' '.join(str(error).split())}"))
    return found.model_copy(update={"functions_of": f"{task.label}, {_extent(task, is_time(measure.name))}"})


def _of_time(session: Session, sides: Sequence[Side], tasks: Sequence[Task], pairs: Sequence[PairRatios]) -> Profiled:
    recorded = session.record_time(sides, tasks, pairs)
    # Against a side that was never met, every function of the other would seem new.
    if not all(any(any(batch["stacks"]) for batch in side.batches) for side in recorded):
        return Profiled(why_no_functions=_NO_SAMPLES)
    return _or_else(matched_functions(recorded).profiled(), _NO_FUNCTION)


def _or_else(found: Profiled, why_none: str) -> Profiled:
    return found if found.functions else Profiled(why_no_functions=why_none)


def _extent(task: Task, is_of_time: bool) -> str:
    if not is_of_time:
        return "kept by each call" if task.measure == GROWTH else "held at the peak"
    return "in one run" if is_run(task) or task.measure != TIME else "in one iteration"
