"""Dividing a process's first moments into the workload's own imports and all the rest."""

import builtins
import importlib
import sys
import time
from _thread import get_ident
from typing import Any, Callable, List, Optional, Sequence

from pinbench_worker.preemption import Preemption
from pinbench_worker.protocol import FirstUse, Spans

_running: Optional["Stopwatch"] = None


class Stopwatch:
    """An import counts if it stands in a file under one of the folders, with all that it imports in turn."""

    def __init__(self, folders: Sequence[str]) -> None:
        global _running
        _running = self
        self._folders, self._thread, self._is_importing = tuple(folders), get_ident(), False
        self._preemption = Preemption()
        self._imports = [0.0, 0.0]
        self._plain = builtins.__import__, importlib.import_module
        builtins.__import__, importlib.import_module = self._timing(self._plain[0]), self._timing(self._plain[1])
        self.restart()

    def restart(self) -> None:
        self._began = self._apart_from_imports()

    def stop(self) -> FirstUse:
        rest = [now - then for now, then in zip(self._apart_from_imports(), self._began)]
        builtins.__import__, importlib.import_module = self._plain
        timed, undisturbed = (Spans(imports=one, first_call=other) for one, other in zip(self._imports, rest))
        return FirstUse(timed=timed, undisturbed=undisturbed if self._preemption.is_all_foreign() else None)

    def _clocks(self) -> List[float]:
        """With and without the time that it waited for its CPU."""
        now = time.perf_counter()
        return [now, now - self._preemption.seconds()]

    def _apart_from_imports(self) -> List[float]:
        return [now - spent for now, spent in zip(self._clocks(), self._imports)]

    def _timing(self, plain: Callable[..., Any]) -> Any:
        def timed(*arguments: Any, **keywords: Any) -> Any:
            if self._is_importing or get_ident() != self._thread:
                return plain(*arguments, **keywords)
            is_loaded = arguments and arguments[0] in sys.modules and not any(arguments[3:4])
            if is_loaded or not sys._getframe(1).f_code.co_filename.startswith(self._folders):
                return plain(*arguments, **keywords)
            self._is_importing, before = True, self._clocks()
            try:
                return plain(*arguments, **keywords)
            finally:
                self._imports = [spent + now - then for spent, now, then in zip(self._imports, self._clocks(), before)]
                self._is_importing = False

        return timed


def restart() -> None:
    """What has run so far, imports aside, was a test runner's start and no part of the work."""
    if _running:
        _running.restart()
