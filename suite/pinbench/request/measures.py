"""What can be judged. The statistics take a measure's log ratios, and know nothing else of it."""

import math
from dataclasses import dataclass
from typing import Literal

from pinbench.system.errors import UsageError, nearest


@dataclass(frozen=True)
class Measure:
    name: str
    process: Literal["timed", "cold", "growing"]
    """Measures of one kind of process are read from the same pairs."""
    unit: str | None = None
    """None for seconds."""
    threshold: float | None = None
    """In place of the usual default."""
    floor: float = 0
    """A smaller figure counts as this one, since a ratio of two that are next to nothing says nothing."""
    clear_gap: float = 0
    clear_ratio: float = 1
    """A change that nobody asked about is followed up if it passes both."""

    def log_ratio(self, a: float, b: float) -> float:
        return math.log(max(b, self.floor) / max(a, self.floor))

    def is_clear(self, a: float, b: float) -> bool:
        return abs(b - a) >= self.clear_gap and abs(self.log_ratio(a, b)) >= math.log(self.clear_ratio)


TIME = Measure("time", "timed")
MEMORY = Measure("memory", "cold", "bytes", floor=1, clear_gap=2e6, clear_ratio=1.05)
DEVICE_MEMORY = Measure("device-memory", "cold", "bytes", floor=1e6, clear_gap=2e7, clear_ratio=1.05)
GROWTH = Measure("growth", "growing", "bytes a call", 0.1, floor=100, clear_gap=500, clear_ratio=1.5)
# A process gives one reading of these two, where it gives many of its time.
FIRST_CALL = Measure("first-call", "cold", None, 0.05, floor=0.005, clear_gap=0.02, clear_ratio=1.1)
IMPORT = Measure("import", "cold", None, 0.05, floor=0.005, clear_gap=0.02, clear_ratio=1.1)
MEASURES = {each.name: each for each in (TIME, MEMORY, DEVICE_MEMORY, FIRST_CALL, IMPORT, GROWTH)}


def measure_of_unit(unit: str | None) -> Measure:
    """For a figure that the work itself gives."""
    return TIME if unit is None else Measure(MEMORY.name if unit == MEMORY.unit else "figure", "timed", unit)


def parse_measures(typed: tuple[str, ...]) -> tuple[Measure, ...]:
    words = [word.strip() for text in typed for word in text.split(",") if word.strip()] or [""]
    names = ["-".join(word.lower().replace("_", " ").split()) for word in words]
    for word, name in zip(words, names, strict=True):
        if name not in MEASURES:
            raise UsageError(f"--measure has no {word!r}. {nearest(name, MEASURES)}")
    return tuple(map(MEASURES.__getitem__, dict.fromkeys(names)))


def write_measures(measures: tuple[Measure, ...]) -> list[str]:
    return [",".join(each.name for each in measures)]
