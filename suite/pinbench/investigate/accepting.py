"""--accept: the slowdowns that were intended."""

import re
from collections.abc import Iterable, Sequence

from pinbench.investigate.matching import Key
from pinbench.results.comparison import ComparedCase
from pinbench.system.errors import UsageError, nearest
from pinbench.workloads.workload import case_label, format_value, is_named

_MARKED_LINE = re.compile(r"^[ \t>*-]*pinbench-accept:[ \t]*`?(.*?)`?[ \t\r]*$", re.IGNORECASE | re.MULTILINE)
_PARAM = re.compile(r"\s+(?=\w+=)")


class Accepted:
    def __init__(self, names: Sequence[str] = (), description: str | None = None) -> None:
        """A name is a workload or a glob, and then any of its params, as tables print them."""
        typed = [*(line for name in names for line in name.splitlines()), *_MARKED_LINE.findall(description or "")]
        self._names = list(filter(None, map(str.strip, typed)))
        self.words = [word for name in self._names for word in ("--accept", name)]

    def check(self, cases: Iterable[Key]) -> None:
        keys = list(cases)
        for name in self._names:
            if not any(_matches(name, key) for key in keys):
                advice = nearest(name, (case_label(*key) for key in keys))
                raise UsageError(f"--accept names {name!r}, which is no chosen case. {advice}")

    def marked(self, case: ComparedCase) -> ComparedCase:
        is_accepted = any(_matches(name, (case.workload, case.params)) for name in self._names)
        return case.model_copy(update={"accepted": is_accepted and case.counts_as_slower})


def _matches(name: str, key: Key) -> bool:
    pattern, *params = _PARAM.split(name)
    return is_named(key[0], pattern) and {f"{each}={format_value(key[1][each])}" for each in key[1]}.issuperset(params)
