"""The stations of many builds, of which those that were used last stay open."""

import contextlib

from pinbench.measure.side import Side
from pinbench.measure.station import Station

_MOST_OPEN = 16


class Stations:
    def __init__(self) -> None:
        self._open: dict[int, tuple[Station, contextlib.ExitStack]] = {}

    def of(self, side: Side) -> Station:
        key = id(side)
        if key not in self._open:
            if len(self._open) >= _MOST_OPEN:
                self._open.pop(next(iter(self._open)))[1].close()
            stack = contextlib.ExitStack()
            self._open[key] = stack.enter_context(side.station()), stack
        self._open[key] = self._open.pop(key)
        return self._open[key][0]

    def close(self) -> None:
        with contextlib.ExitStack() as each:
            while self._open:
                each.callback(self._open.popitem()[1][1].close)
