"""Several commands on one machine: one measures at a time, and the next clears up after one that was killed."""

import functools
import hashlib
import os
import platform
import re
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import filelock
import psutil

from pinbench.system import progress

# Not under TMPDIR, which differs between users and jobs; not in the cache, which hosts may share.
_DEFAULT_PATH = "/tmp/pinbench.lock"
Made = TypeVar("Made")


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


def at_once(one: Callable[[], Made], other: Callable[[], Made]) -> list[Made]:
    """An error of either waits for the other's end. Ctrl-C does not."""
    from concurrent.futures import ThreadPoolExecutor  # slow to import

    pool = ThreadPoolExecutor(1)
    second = pool.submit(other)
    pool.shutdown(wait=False)
    try:
        first = one()
    except Exception:
        second.exception()
        raise
    return [first, second.result()]


def new_name() -> str:
    return f"pinbench-{_host()}-{os.getpid()}-{uuid.uuid4().hex[:8]}"


def is_left_over(name: str) -> bool:
    """Never for another host's, since its processes cannot be seen from here."""
    owner = re.search(rf"pinbench-{_host()}-(\d{{1,9}})-", name)
    return bool(owner and not psutil.pid_exists(int(owner[1])))


def sweep(folder: Path) -> None:
    for path in folder.glob("*pinbench-*"):
        if is_left_over(path.name):
            with suppress(OSError):  # another user's, or another command is at it too
                shutil.rmtree(path, ignore_errors=True) if path.is_dir() else path.unlink()


@contextmanager
def temporary_folder(inside: Path | None = None) -> Iterator[Path]:
    sweep(inside or Path(tempfile.gettempdir()))
    with tempfile.TemporaryDirectory(prefix=new_name(), dir=inside, ignore_cleanup_errors=True) as folder:
        yield Path(folder)


@functools.cache
def _host() -> str:
    """Containers that share a host name and a folder still count their processes apart."""
    namespace = Path("/proc/self/ns/pid")
    return hashlib.sha256(f"{platform.node()} {namespace.is_symlink() and namespace.readlink()}".encode()).hexdigest()[
        :8
    ]
