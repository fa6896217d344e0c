"""One build or measurement at a time on a machine, whatever its user or cache."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import filelock

from pinbench.system import progress

# Not under TMPDIR, which differs between users and jobs; not in the cache, which hosts may share.
_DEFAULT_PATH = "/tmp/pinbench.lock"


def lock_path() -> str:
    return os.environ.get("PINBENCH_LOCK", _DEFAULT_PATH)


def machine_lock() -> AbstractContextManager[None]:
    return file_lock(lock_path(), "Another pinbench command is building or measuring on this machine.")


@contextmanager
def file_lock(path: str | Path, who_holds_it: str) -> Iterator[None]:
    """Wait for other pinbench commands. A holder may take the lock again."""
    lock = filelock.FileLock(path, mode=0o666, is_singleton=True)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        progress.say(f"{who_holds_it} Waiting for it.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
