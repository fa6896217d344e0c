"""Keeping the cache, and the images that were built from it, under a size."""

import contextlib
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import docker
import docker.errors
import filelock

from pinbench.runtimes.engine import engine_errors
from pinbench.runtimes.images import find_image
from pinbench.system.cache import cache_root, discard

# By name, so that nothing else is touched if PINBENCH_CACHE names a folder that holds other things too.
_KINDS = (
    *("downloads", "dependencies", "frameworks", "tensors", "workloads", "mirrors", "sdists"),
    *("compiled", "compiler", "failures", "indexes", "logs", "images", "solutions", "plans", "slurm", "bases", "lfs"),
)
_LEFTOVER_KINDS = ("staging", "compiling", "journals")
# Until then, a command on another host may be using them.
_LEFTOVER_SECONDS = 24 * 3600


@dataclass(frozen=True)
class Entry:
    path: Path
    size_bytes: int
    used: float
    image: str | None = None

    @property
    def name(self) -> str:
        return self.image or str(self.path.relative_to(cache_root()))


def cache_entries(client: docker.DockerClient | None) -> list[Entry]:
    """The longest unused first."""
    entries = []
    for path in _paths():
        if path.parent.name != "images":
            entries.append(Entry(path, _size(path), path.lstat().st_mtime))
        elif client:
            entries.append(Entry(path, _image_size(client, path.read_text()), path.stat().st_mtime, path.read_text()))
    return sorted(entries, key=lambda entry: entry.used)


def over_the_limit(entries: list[Entry], limit_bytes: int) -> list[Entry]:
    excess = sum(entry.size_bytes for entry in entries) - limit_bytes
    chosen = []
    for entry in entries:
        if excess > 0 or entry.path.parent.name in _LEFTOVER_KINDS:
            chosen.append(entry)
            excess -= entry.size_bytes
    return chosen


def remove(entry: Entry, client: docker.DockerClient | None) -> None:
    if entry.image and client:
        with engine_errors(f"remove {entry.image}"), contextlib.suppress(docker.errors.ImageNotFound):
            client.images.remove(entry.image)
    discard(entry.path)


def _paths() -> Iterator[Path]:
    for kind in _KINDS:
        yield from (path for path in cache_root().glob(f"{kind}/*") if not _is_locked(path))
    for kind in _LEFTOVER_KINDS:
        paths = cache_root().glob(f"{kind}/*")
        yield from (path for path in paths if time.time() - path.lstat().st_mtime > _LEFTOVER_SECONDS)


def _is_locked(path: Path) -> bool:
    """A plan holds its own lock, and not the machine's, between its rows and on a cluster."""
    if not (lock := path.with_suffix(".lock")).exists():
        return False
    try:
        with filelock.FileLock(lock, blocking=False, mode=0o666):
            return False
    except filelock.Timeout:
        return True


def _size(path: Path) -> int:
    files = (Path(parent, name) for parent, _, names in os.walk(path) for name in names)
    return sum(file.lstat().st_size for file in (path, *files))


def _image_size(client: docker.DockerClient, tag: str) -> int:
    """Without the layers beneath pinbench's last COPY, which belong to another image."""
    image = find_image(client, tag)
    size = 0
    for layer in image.history() if image else ():
        size += layer["Size"]
        if "COPY" in layer["CreatedBy"]:
            break
    return size
