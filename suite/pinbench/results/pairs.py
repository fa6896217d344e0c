"""What a pair of processes gives."""

from typing import Literal

from pydantic import NonNegativeFloat, PositiveFloat

from pinbench.results.base import Record

Basis = Literal["typical", "total", "processes"]


class PairRatios(Record):
    """Two fresh processes. Both figures are logarithms of B's time over A's."""

    typical: float
    """The median over their short turns."""
    total: float
    """Of the mean times, which a rare slow iteration also moves."""
    seconds: NonNegativeFloat
    """How long the pair took, with starting its processes."""
    long: bool = False
    """Whether it ran for long enough to meet a cost that comes on few calls."""
    a_seconds: PositiveFloat | None = None
    """A's mean time."""
