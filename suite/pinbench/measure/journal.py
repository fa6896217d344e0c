"""Keeping a document on disk as it forms, with a copy from which the same command resumes."""

import contextlib
import importlib.metadata
import platform
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from pinbench.measure.side import Side
from pinbench.results import store
from pinbench.results.schema import Document
from pinbench.system.errors import UsageError
from pinbench.system.files import value_hash
from pinbench.system.paths import cache_folder

CUT_SHORT = "It is unfinished."
# After that long, the machine may no longer be as it was.
_FRESH_SECONDS = 24 * 3600
# A document of thousands of cases takes seconds to check and write.
_LARGEST_SHARE_OF_TIME = 0.05
_LONGEST_CREDIT_SECONDS = 30


class Keeper:
    def __init__(self, output: Path | None) -> None:
        if output:
            store.check_writable(output)
        self._output = output
        self._journal: Path | None = None
        self._may_save_from = 0.0
        self._is_finished = False

    @property
    def can_resume(self) -> bool:
        return self._journal is not None

    def resume(self, sides: Sequence[Side], job: object) -> Document | None:
        """What an interrupted command left. `job` is JSON of whatever else must be the same."""
        # What a user's own interpreter imports may have changed since, without a trace.
        if any(side.built.resolved.setup.options.interpreter for side in sides):
            return None
        same = [platform.node(), importlib.metadata.version("pinbench"), job, [side.identity for side in sides]]
        self._journal = cache_folder("journals") / f"{value_hash(same)}.json"
        with contextlib.suppress(OSError, UsageError):
            if time.time() - self._journal.stat().st_mtime < _FRESH_SECONDS:
                return store.load(self._journal)
        return None

    def save(self, so_far: Callable[[], Document | None], now: bool = False) -> None:
        """Unless saving has taken more than its share of the time."""
        # In CPU time, so that a disk which stalls once does not hold back the next saves.
        started, used = time.monotonic(), time.thread_time()
        if (now or started >= self._may_save_from) and (document := so_far()):
            store.save(document, *filter(None, (self._journal, self._output)), is_draft=not now)
            earned_since = max(self._may_save_from, started - _LONGEST_CREDIT_SECONDS)
            self._may_save_from = earned_since + (time.thread_time() - used) / _LARGEST_SHARE_OF_TIME

    @contextlib.contextmanager
    def saving_on_failure(self, so_far: Callable[[], Document | None]) -> Iterator[None]:
        try:
            yield
        except BaseException:
            if not self._is_finished:
                self.save(so_far, now=True)
            raise

    def finish(self, document: Document, resumable: bool = False) -> None:
        store.save(document, *filter(None, [self._output, self._journal if resumable else None]))
        self._is_finished = True
        if self._journal and not resumable:
            self._journal.unlink(missing_ok=True)
