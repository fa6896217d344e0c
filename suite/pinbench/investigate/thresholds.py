"""--threshold: the smallest change that matters, for all workloads or for some."""

import re
from collections.abc import Iterable, Sequence

from pinbench.stats.sequence import DEFAULT_THRESHOLD
from pinbench.system.errors import UsageError, nearest
from pinbench.workloads.workload import is_named

_FORM = re.compile(r"(?:(.+)=)?\s*(\d{1,4}(?:[.,]\d{1,2})?|\.\d{1,2})\s*%", re.DOTALL)


class Thresholds:
    def __init__(self, typed: Sequence[str]) -> None:
        self.typed = typed
        self.words = [word for text in typed for word in ("--threshold", text)]
        self._general: float | None = None
        self._by_pattern: dict[str, float] = {}
        for text in typed:
            match = _FORM.fullmatch(text.strip())
            fraction = float(match[2].replace(",", ".")) / 100 if match else 0
            if not (match and fraction):
                raise UsageError(f"--threshold takes a percentage above zero, as 2% or WORKLOAD=5%, not {text!r}.")
            if match[1]:
                self._by_pattern[match[1].strip()] = fraction
            else:
                self._general = fraction

    def of(self, workload: str, default: float | None = None) -> float:
        """Of several patterns that match, the last counts."""
        matching = (value for pattern, value in reversed(self._by_pattern.items()) if is_named(workload, pattern))
        return next(matching, self._general or default or DEFAULT_THRESHOLD)

    def check(self, workloads: Iterable[str]) -> None:
        names = list(workloads)
        for pattern in self._by_pattern:
            if not any(is_named(name, pattern) for name in names):
                raise UsageError(
                    f"--threshold names {pattern!r}, which is no chosen workload. {nearest(pattern, names)}"
                )
