"""The functions whose time changed between two sides, or the lines whose memory did."""

from typing import Any

from pydantic import NonNegativeFloat, NonNegativeInt

from pinbench.results import Record


class FunctionChange(Record):
    """Its own time in one iteration, without that of the Python functions it calls. For memory, what a line holds."""

    name: str
    file: str
    """Relative to site-packages or to the workload's folder. For native code, its source or else its library."""
    line: int | None
    """Where a function is defined, a module's dearest line, or one that allocates. B's, unless only A has it."""
    a_seconds: NonNegativeFloat | None = None
    b_seconds: NonNegativeFloat | None = None
    a_bytes: NonNegativeInt | None = None
    b_bytes: NonNegativeInt | None = None
    """At the peak, or for growth those that each call keeps."""
    caller: str | None = None
    """Only a native function has one: the Python function from which most of its change comes."""

    @property
    def amounts(self) -> tuple[float, float]:
        return self.a_seconds or self.a_bytes or 0, self.b_seconds or self.b_bytes or 0


class StackFrame(Record):
    """A box of the flame graph. It is called by the last one before it whose depth is one less."""

    depth: NonNegativeInt
    name: str
    file: str
    line: int | None
    a: NonNegativeFloat
    b: NonNegativeFloat
    """Seconds or bytes, with all that it calls."""
    own_change: float
    """B's less A's, without what it calls. Zero unless it is among the functions that changed."""


class Profiled(Record):
    functions: list[FunctionChange] = []
    """The largest change first. None whose change may be noise is listed."""
    stacks: list[StackFrame] = []
    """The largest frames, each before those that it calls."""
    functions_of: str | None = None
    """The case that was profiled, and what its figures are of."""
    why_no_functions: str | None = None

    @property
    def profile_fields(self) -> dict[str, Any]:
        """To make a record that inherits them."""
        return {name: getattr(self, name) for name in Profiled.model_fields}
