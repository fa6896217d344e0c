"""Names that say which process owns a thing, so that the next command can clear up after one that was killed."""

import functools
import hashlib
import os
import platform
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil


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
