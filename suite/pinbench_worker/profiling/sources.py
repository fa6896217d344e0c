"""Naming the frames of a profile so that two builds agree, wherever their files lie and however their lines moved."""

import dis
import functools
import importlib.machinery
import linecache
import os
import re
import sys
import zlib
from types import CodeType
from typing import Dict, Iterator, List, NamedTuple, Optional, Set, Tuple

from pinbench_worker.protocol import Frame

Place = NamedTuple("Place", [("name", str), ("path", str), ("line", int)])
"""As a profiler gives it, with the line that was running. tracemalloc gives no name."""

TIMED_CALL = Frame(name="(timed call)", file="", line=None, function="", statement=0, is_native=False)
"""Stands in where the work has no Python frame of its own."""

_IN_COPY = re.compile(r".*?/[0-9a-f]{16}/(.+)")
_INSTALLED = re.compile(r".*/(?:site-packages|dist-packages)/(?:[^/]+\.egg/)?(.+)|.*/lib/python3\.\d+t?/(.+)")
_CLOCK = re.compile(r"\b(?:time|perf_counter|monotonic|process_time|default_timer|timer|clock|now)(?:_ns)?\(\)")
# They count as part of the function that has them, in every version of Python.
_COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")
_Scope = NamedTuple("_Scope", [("code", CodeType), ("title", str)])


class Sources:
    def __init__(self, work_folder: str, workload_folder: str) -> None:
        """`workload_folder` is relative to the work folder."""
        self._work = os.path.join(work_folder, "")
        self._in_copy = os.path.join(workload_folder.partition("/")[2], "")
        self._own = tuple(os.path.join(work_folder, name, "") for name in ("pinbench_worker", "adapter"))

    def is_harness(self, place: Place) -> bool:
        is_timer = place.name in ("_loop", "_step") and self.is_users(place.path) and not _scope_of(place)
        return is_timer or place.path.startswith(self._own)

    def is_users(self, path: str) -> bool:
        return path.startswith(self._work) and bool(_IN_COPY.match(path, len(self._work) - 1))

    def function(self, place: Place) -> Frame:
        """With the line that defines it, where there is one. Its class tells it from its namesakes."""
        if place.name in _COMPREHENSIONS:
            place = _named(place)
        scope, file = None if place.name == "<module>" else _scope_of(place), self.short_path(place.path)
        line = scope.code.co_firstlineno if scope else place.line
        # The name of generated code often has a counter or a hash in it.
        home = re.sub(r"[0-9a-f]*\d[0-9a-f]*|-", "", file) if file.startswith("<") else file
        function = "{}:{}".format(home, scope.title if scope else place.name)
        return Frame(name=place.name, file=file, line=line or None, function=function, statement=0, is_native=False)

    def statement(self, place: Place) -> Frame:
        frame, text = self.function(_named(place)), linecache.getline(place.path, place.line).strip()
        frame["line"], frame["statement"] = place.line or None, zlib.crc32(text.encode(errors="replace"))
        return frame

    def native(self, place: Place) -> Frame:
        """A library's file has its version in its name, and another build may have the source's name in its place."""
        file = self.short_path(place.path)
        function = "native " + (place.name or re.split(r"[-.]", os.path.basename(file))[0])
        name = place.name or ("(no symbol)" if file else "(generated code)")
        return Frame(name=name, file=file, line=place.line or None, function=function, statement=0, is_native=True)

    def short_path(self, path: str) -> str:
        installed = _INSTALLED.match(os.path.normpath(path))
        if installed:
            return installed.group(1) or installed.group(2)
        if self.is_users(path):
            inside = path[len(self._work) + 17 :]
            return os.path.normpath(inside[len(self._in_copy) :] if inside.startswith(self._in_copy) else inside)
        if not os.path.isabs(path):
            return path
        homes = [os.path.join(each, "") for each in sys.path if os.path.isabs(each) and each != "/"]
        home = max((each for each in homes if path.startswith(each)), key=len, default=None)
        return path[len(home) :] if home else os.path.basename(path)


def is_importing(place: Place) -> bool:
    return place.path.startswith("<frozen importlib")


@functools.lru_cache(maxsize=None)
def clocked_lines(path: str) -> Set[int]:
    """In each function, and at the top level, those from its first reading of a clock to its last."""
    readings: Dict[Optional[_Scope], List[int]] = {}
    for number, text in enumerate(linecache.getlines(path), 1):
        if _CLOCK.search(text.partition("#")[0]):
            readings.setdefault(_scope_of(Place("", path, number)), []).append(number)
    return {line for each in readings.values() if each[1:] for line in range(each[0], each[-1] + 1)}


def _named(place: Place) -> Place:
    """After the function that the line stands in."""
    scope = _scope_of(place._replace(name=""))
    return place._replace(name=scope.code.co_name if scope else "<module>")


@functools.lru_cache(maxsize=None)
def _scope_of(place: Place) -> Optional[_Scope]:
    """The innermost function or class that has the line, and the name if there is one."""
    for scope in reversed(_scopes(place.path)):
        if place.name in ("", scope.code.co_name) and scope.code.co_firstlineno <= place.line <= _end_of(scope.code):
            return scope
    # Python gives no line, or an earlier one, for some instructions at a function's start and end.
    named = [scope for scope in _scopes(place.path) if scope.code.co_name == place.name]
    return min(named, key=lambda scope: abs(scope.code.co_firstlineno - place.line), default=None)


def _end_of(code: CodeType) -> int:
    inner = (_end_of(each) for each in code.co_consts if isinstance(each, CodeType))
    return max((*inner, *(line or 0 for _, line in dis.findlinestarts(code))), default=0)


@functools.lru_cache(maxsize=None)
def _scopes(path: str) -> Tuple[_Scope, ...]:
    try:
        code = importlib.machinery.SourceFileLoader("", path).get_code("")
    except (OSError, SyntaxError, ValueError, ImportError):
        return ()
    return tuple(_inside(code, "")) if code else ()


def _inside(code: CodeType, prefix: str) -> Iterator[_Scope]:
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            is_part = inner.co_name in _COMPREHENSIONS
            yield from [] if is_part else [_Scope(inner, prefix + inner.co_name)]
            yield from _inside(inner, prefix if is_part else prefix + inner.co_name + ".")
