"""The cache: where it is, and its folders, which are made whole or not at all, and again when they are damaged."""

import json
import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path

import platformdirs

from pinbench.system import progress
from pinbench.system.concurrency import temporary_folder
from pinbench.system.files import file_hash

SEAL = ".pinbench-seal"
_IN_USE_SECONDS = 24 * 3600
# Once in a command, so that an entry is never replaced under the workers that use it.
_checked: set[Path] = set()


def cache_root() -> Path:
    chosen = os.environ.get("PINBENCH_CACHE")
    return (Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("pinbench")).resolve()


def cache_folder(name: str) -> Path:
    folder = cache_root() / name
    folder.parent.mkdir(0o700, parents=True, exist_ok=True)  # builds of the user's own code lie in it
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def sealed(
    final: Path, fill: Callable[[Path], object], lock: Callable[[], AbstractContextManager[None]] = nullcontext
) -> Path:
    """`final`, holding exactly what `fill` once wrote into an empty folder."""
    if not _is_usable(final):
        with lock():
            if not _is_usable(final):
                _make(final, fill)
    _checked.add(final)
    mark_used(final)
    return final


def forget_checks() -> None:
    """For a program that calls pinbench again and again."""
    _checked.clear()


def scratch_folder() -> AbstractContextManager[Path]:
    """A temporary folder on the cache's file system."""
    return temporary_folder(cache_folder("staging"))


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
    with scratch_folder() as trash, suppress(FileNotFoundError):  # another command was first
        shutil.move(entry, trash)


def remove_workload_copies() -> None:
    """Earlier versions kept users' files in the cache, where other users could read even the private ones."""
    folder = cache_root() / "workloads"
    with suppress(OSError):  # there is none, or it is another user's
        folder.chmod(0o700)
    for entry in folder.glob("*"):
        with suppress(OSError):
            # A command that is still running may be using a newer one.
            if time.time() - entry.stat().st_mtime > _IN_USE_SECONDS:
                discard(entry)
            elif folder.stat().st_uid != os.getuid():
                entry.chmod(0o700)


def mark_used(entry: Path) -> None:
    """`prune` removes the entries that have gone unused for longest."""
    with suppress(PermissionError):  # another user's, in a shared cache
        os.utime(entry)


def _make(final: Path, fill: Callable[[Path], object]) -> None:
    if final.exists():
        progress.say(f"note: {final} has changed since pinbench made it, and is made again.")
        discard(final)
    with cache_entry(final) as staged:
        fill(staged)
        _write_seal(staged, {name: [*_stamp(path), _content(Path(path))] for name, path in _files(staged).items()})


def _is_usable(folder: Path) -> bool:
    if folder in _checked and folder.exists():
        return True
    try:
        seal, files = json.loads((folder / SEAL).read_bytes()), _files(folder)
        if any(name not in seal and name != SEAL and "__pycache__" not in name for name in files):
            return False
        # A copied cache has other dates, and only then are its files read.
        touched = {name: content for name, (*stamp, content) in seal.items() if _stamp(files[name]) != stamp}
        if any(_content(Path(files[name])) != content for name, content in touched.items()):
            return False
    except (OSError, ValueError, KeyError):
        return False
    if touched:
        with suppress(OSError), scratch_folder() as scratch:
            _write_seal(scratch, seal | {name: [*_stamp(files[name]), each] for name, each in touched.items()})
            (scratch / SEAL).replace(folder / SEAL)
    return True


def _write_seal(folder: Path, seal: object) -> None:
    (folder / SEAL).write_text(json.dumps(seal))
    (folder / SEAL).chmod(0o644)


def _files(folder: Path) -> dict[str, str]:
    """Links to folders too."""
    paths: list[str] = []
    for parent, folders, names in os.walk(folder):
        paths += (os.path.join(parent, name) for name in names)
        paths += filter(os.path.islink, (os.path.join(parent, name) for name in folders))
    start = len(str(folder)) + 1
    return {path[start:]: path for path in paths}


def _stamp(path: str) -> list[int]:
    status = os.lstat(path)
    return [status.st_size, status.st_mtime_ns]


def _content(path: Path) -> str:
    return str(path.readlink()) if path.is_symlink() else file_hash(path)
