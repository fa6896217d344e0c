"""The table of the functions or lines that changed, and their differential flame graph."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from pinbench.report import Panel, Point, Row, terminal
from pinbench.results.functions import FunctionChange, Profiled, StackFrame
from pinbench.system.units import format_figure

_MOST_IN_TERMINAL = 8
_OF_TIME = "From a sampling profiler. A function's own time leaves out the Python functions that it calls."
_OF_BOXES = "In the flame graph, callers are above, and a box's width is the mean of A and B."
_OF_MEMORY = "From tracemalloc, which sees Python's objects and NumPy's arrays."


def print_functions(profiled: Profiled) -> None:
    if profiled.functions:
        terminal.line(f"\n{_title(profiled)}", "bold")
        terminal.table(function_table(profiled.functions), _MOST_IN_TERMINAL)
    elif profiled.why_no_functions:
        terminal.line(f"\nNo table of functions: {profiled.why_no_functions}")


def function_table(functions: Sequence[FunctionChange]) -> Panel:
    unit, rows = _unit(functions), []
    for each in functions:
        a, b = each.amounts
        name = f"{each.name}, under {each.caller}" if each.caller else each.name
        rows.append(Row([name, _place(each), format_figure(a, unit), format_figure(b, unit), _change(b - a, unit)]))
    return Panel(["function", "where", "A", "B", "B holds" if unit else "B takes"], rows, 2)


def function_panels(view: str, profiled: Profiled) -> Iterator[Panel]:
    if profiled.functions:
        unit = _unit(profiled.functions)
        yield replace(
            function_table(profiled.functions),
            view=view,
            title=_title(profiled),
            chart="flame",
            axes={"x": "▲ more on B, ▼ less"},
            points=list(_boxes(profiled.stacks, unit)),
            notes=[_OF_MEMORY if unit else _OF_TIME, _OF_BOXES],
        )
    elif profiled.why_no_functions:
        yield Panel([], [], view=view, title="No table of functions", notes=[profiled.why_no_functions])


def _unit(functions: Sequence[FunctionChange]) -> str | None:
    return "bytes" if any(each.a_bytes is not None for each in functions) else None


def _title(profiled: Profiled) -> str:
    what = "Lines whose memory changed" if _unit(profiled.functions) else "Functions whose own time changed"
    return f"{what}: {profiled.functions_of}" if profiled.functions_of else what


def _place(of: FunctionChange | StackFrame) -> str:
    return f"{of.file}:{of.line}" if of.line else of.file


def _change(gap: float, unit: str | None) -> str:
    return f"{format_figure(abs(gap), unit)} {'more' if gap > 0 else 'less'}"


def _boxes(frames: Sequence[StackFrame], unit: str | None) -> Iterator[Point]:
    """The width is the mean of both sides, so that a function which only one of them calls is still seen."""
    whole = sum(each.a + each.b for each in frames if not each.depth) or 1
    largest = max((abs(each.own_change) for each in frames), default=0) or 1
    starts = {0: 0.0}
    for each in frames:
        start = starts[each.depth + 1] = starts.get(each.depth, 0)
        starts[each.depth] = start + (each.a + each.b) / whole
        figures = f"{format_figure(each.a, unit)} to {format_figure(each.b, unit)}"
        own = f", and {_change(each.own_change, unit)} of its own" if each.own_change else ""
        yield {
            "name": ("▲ " if each.own_change > 0 else "▼ " if each.own_change else "") + each.name,
            "tip": f"{each.name}, {_place(each)}: {figures}{own}",
            "step": each.depth,
            "start": round(start, 5),
            "end": round(starts[each.depth], 5),
            "change": round(each.own_change / largest, 3),
        }
