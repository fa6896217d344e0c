"""Hashing, and writing files and cache entries whole or not at all."""

import hashlib
import json
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pinbench.system.paths import cache_folder


def file_hash(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def value_hash(value: object) -> str:
    """A short name for any JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def write_atomically(path: Path, text: str) -> None:
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("w", encoding="utf-8", errors="replace") as stream:
            stream.write(text)
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A temporary folder on the cache's file system."""
    with tempfile.TemporaryDirectory(dir=cache_folder("staging"), ignore_cleanup_errors=True) as folder:
        yield Path(folder)


@contextmanager
def cache_entry(final: Path) -> Iterator[Path]:
    """Yield an empty folder that becomes `final` only if the block succeeds."""
    with scratch_folder() as scratch:
        staged = scratch / "entry"
        staged.mkdir()
        yield staged
        try:
            staged.rename(final)
        except OSError:
            # Another host that shares the cache may have finished the same entry first.
            if not final.is_dir():
                raise


def discard(entry: Path) -> None:
    """Moved first, so that an interruption leaves no half of it where it would be used."""
    with scratch_folder() as trash:
        shutil.move(entry, trash)


def mark_used(entry: Path) -> None:
    """`prune` removes the entries that have gone unused for longest."""
    with suppress(PermissionError):  # another user's, in a shared cache
        os.utime(entry)


def share_with_all(folder: Path, writable: bool = False) -> None:
    """Make a tree readable whatever the umask, because a container's user is not its owner."""
    for path in (folder, *folder.rglob("*")):
        if not path.is_symlink():
            mode = 0o755 if path.is_dir() or path.stat().st_mode & 0o100 else 0o644
            path.chmod(mode | 0o022 * writable)


def copy_code(source: Path, destination: Path) -> None:
    shutil.copytree(source, destination, ignore=shutil.ignore_patterns("__pycache__"), copy_function=shutil.copyfile)
    share_with_all(destination)
