"""Naming a script's timers by their statements, and those of one loop by the variables that differ."""

import collections
import linecache
import re
from types import FrameType
from typing import Any, Dict, List, NamedTuple, Optional, Tuple

from pinbench_worker.user.scripts.timers import Timer

_LONGEST_STATEMENT, _LONGEST_VALUE = 60, 24
_LAMBDA = re.compile(r"\blambda\b[^:]*:")


class _Met(NamedTuple):
    number: int
    statement: str
    place: Tuple[int, ...]
    variables: Dict[str, str]


class TimerNames:
    def __init__(self) -> None:
        self._met: List[_Met] = []

    def add(self, timer: Timer) -> None:
        lines = []
        variables: Dict[str, str] = {}
        frame: Optional[FrameType] = timer.caller
        while frame:
            if frame.f_code.co_filename == timer.caller.f_code.co_filename:
                lines.append(frame.f_lineno)
                variables = {**{name: _shown(value) for name, value in frame.f_locals.items()}, **variables}
            frame = frame.f_back
        text = " ".join(_text(timer.statement).split())
        text = text if len(text) <= _LONGEST_STATEMENT else text[: _LONGEST_STATEMENT - 1] + "…"
        self._met.append(_Met(timer.number, text, tuple(lines), variables))

    def all(self) -> List[Tuple[int, str]]:
        named: Dict[Any, Tuple[int, str]] = {}
        for met in self._met:
            alike = [other for other in self._met[:1000] if other.statement == met.statement]
            name = " ".join([met.statement, *("{}={}".format(each, met.variables[each]) for each in _telling(alike))])
            # `for _ in range(5)` repeats one measurement.
            named.setdefault((name, met.place) if "_" in met.variables else met.number, (met.number, name))
        counts = collections.Counter(name for _, name in named.values())
        seen: Dict[str, int] = collections.Counter()
        names = []
        for number, name in named.values():
            seen[name] += 1
            names.append((number, "{} #{}".format(name, seen[name]) if counts[name] > 1 else name))
        return names


def _telling(alike: List[_Met]) -> List[str]:
    """Each of these tells more of them apart than those before it."""
    chosen: List[str] = []

    def kinds(names: List[str]) -> int:
        return len({tuple(met.variables[name] for name in names) for met in alike})

    for name in alike[0].variables:
        if name[0] != "_" and all(met.variables.get(name) for met in alike) and kinds([*chosen, name]) > kinds(chosen):
            chosen.append(name)
    return chosen


def _shown(value: Any) -> str:
    """Empty for what may differ from run to run, such as a time that was measured."""
    if type(value) is float:
        return repr(value) if float("{:.2g}".format(value)) == value else ""
    if type(value) is tuple and all(type(each) is int for each in value[:9]):
        text = str(value[:9]).replace(" ", "")
    elif type(value) in (int, bool, str) or type(value).__name__ in ("dtype", "device"):
        text = str(value) if type(value) is not int or value.bit_length() < 64 else ""
    else:
        text = value.__name__ if isinstance(value, (type, type(_shown), type(len))) else ""
    return text if len(text) <= _LONGEST_VALUE and re.fullmatch(r"[^\s/]+", text) else ""


def _text(statement: Any) -> str:
    if isinstance(statement, str):
        return "; ".join(filter(None, map(str.strip, statement.splitlines())))
    function = getattr(statement, "func", statement)
    name = getattr(function, "__name__", type(function).__name__)
    if name != "<lambda>":
        return "{}()".format(name)
    line = linecache.getline(function.__code__.co_filename, function.__code__.co_firstlineno)
    bodies, depth = _LAMBDA.split(line), 0
    for at, character in enumerate(bodies[-1] if len(bodies) == 2 else ""):
        depth += (character in "([{") - (character in ")]}")
        if depth < 0 or (depth == 0 and character in ",#\n"):
            return bodies[1][:at].strip() or "lambda"
    return "lambda"
