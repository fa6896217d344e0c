"""Naming a script's timers by their statements, and those of one loop by the variables that differ."""

import ast
import collections
import functools
import linecache
import re
from types import FrameType
from typing import Any, Dict, List, NamedTuple, Optional, Tuple

from pinbench_worker.user.scripts.timers import Timer

_LONGEST_STATEMENT, _LONGEST_VALUE = 60, 24
_SECRET = re.compile(r"token$|secret|passw|api_?key|credential", re.I)
_LAMBDA = re.compile(r"\blambda\b[^:]*:")


class _Met(NamedTuple):
    number: int
    statement: str
    variables: Dict[str, str]
    repeats: Optional[Tuple[Any, ...]]
    """The same for those that `for _ in range(5)` repeats."""


class _Loop(NamedTuple):
    lines: range
    targets: List[str]
    only_repeats: bool


class TimerNames:
    def __init__(self) -> None:
        self._met: List[_Met] = []
        self._last: Dict[Tuple[int, str], Tuple[Any, int]] = {}

    def add(self, timer: Timer) -> None:
        file, is_repeated = timer.caller.f_code.co_filename, False
        place: List[Any] = []
        variables: Dict[str, str] = {}
        frame: Optional[FrameType] = timer.caller
        while frame:
            if frame.f_code.co_filename == file:
                line, code, known = frame.f_lineno, frame.f_code, frame.f_locals
                loops = [loop for loop in _loops(file) if line in loop.lines]
                is_repeated |= any(loop.only_repeats for loop in loops)
                targets = [name for loop in loops if not loop.only_repeats for name in loop.targets if name in known]
                place += [line, *(_shown(known[name]) or self._turn(line, name, known[name]) for name in targets)]
                names = [*targets, *code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]]
                own = {name: _shown(known.get(name)) for name in names if not _SECRET.search(name)}
                variables = {**own, **variables}
            frame = frame.f_back
        text = " ".join(_text(timer.statement).split())
        text = text if len(text) <= _LONGEST_STATEMENT else text[: _LONGEST_STATEMENT - 1] + "…"
        self._met.append(_Met(timer.number, text, variables, tuple(place) if is_repeated else None))

    def _turn(self, line: int, name: str, value: Any) -> int:
        """Tells a loop's values apart where they cannot be shown."""
        last, turn = self._last.get((line, name), (None, 0))
        self._last[line, name] = value, turn + (last is not value)
        return self._last[line, name][1]

    def all(self) -> List[Tuple[int, str]]:
        named: Dict[Any, Tuple[int, str]] = {}
        for met in self._met:
            alike = [other for other in self._met[:1000] if other.statement == met.statement]
            name = " ".join([met.statement, *("{}={}".format(each, met.variables[each]) for each in _telling(alike))])
            named.setdefault((name, met.repeats) if met.repeats else met.number, (met.number, name))
        counts = collections.Counter(name for _, name in named.values())
        seen: Dict[str, int] = collections.Counter()
        names = []
        for number, name in named.values():
            seen[name] += 1
            names.append((number, "{} #{} of {}".format(name, seen[name], counts[name]) if counts[name] > 1 else name))
        return names


@functools.lru_cache(maxsize=None)
def _loops(file: str) -> List[_Loop]:
    loops = []
    for node in ast.walk(ast.parse("".join(linecache.getlines(file)))):
        for head in [node] if isinstance(node, ast.For) else getattr(node, "generators", ()):
            parts = list(ast.walk(node))
            lines = [each.lineno for each in parts if hasattr(each, "lineno")]
            targets = [each.id for each in ast.walk(head.target) if isinstance(each, ast.Name)]
            read = {each.id for each in parts if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Load)}
            loops.append(_Loop(range(min(lines), max(lines) + 1), targets, targets == ["_"] and "_" not in read))
    return loops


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
