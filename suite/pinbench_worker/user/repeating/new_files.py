"""The files that a first call creates. Later calls may only read their answer from them."""

import builtins
import contextlib
import io
import os
import stat
from typing import Any, Callable, Dict, Iterator, List, Optional, Set

_ASIDE = ".pinbench-aside"
_OWN = ("pinbench_worker", "asv_runner")


class _Opener:
    """Not a function, which would become a method of a class that keeps it."""

    def __init__(self) -> None:
        self.original = io.open
        self.created: Set[str] = set()

    def __call__(self, file: Any, mode: str = "r", *arguments: Any, **keywords: Any) -> Any:
        if not isinstance(file, int) and "r" not in mode and not os.path.lexists(file):
            self.created.add(os.path.abspath(os.fsdecode(file)))
        return self.original(file, mode, *arguments, **keywords)


class NewFiles:
    def __init__(self) -> None:
        self._stamps: Dict[str, Optional[int]] = {}
        self._folders: List[str] = []

    @contextlib.contextmanager
    def noting(self) -> Iterator[None]:
        """Whatever appears in the worker's own folder, and what `open` creates anywhere else."""
        before, opener = _own_paths(), _Opener()
        for module in (builtins, io):
            vars(module)["open"] = opener
        try:
            yield
        finally:
            for module in (builtins, io):
                vars(module)["open"] = opener.original
        new = (_own_paths() - before) | opener.created
        self._folders = [path for path in new if os.path.isdir(path) and os.path.dirname(path) not in new]
        for path in filter(_stamp, new):
            # The kernel's clock is coarse, so a write that came at once would not show otherwise.
            found = os.lstat(path)
            os.utime(path, ns=(found.st_atime_ns, found.st_mtime_ns - 1000))
            self._stamps[path] = _stamp(path)

    def answers(self, call: Callable[[], Any]) -> List[str]:
        """Those that later calls have left alone, and that a call makes again when they are gone."""
        kept = [path for path, stamp in self._stamps.items() if _stamp(path) == stamp]
        if not kept:
            return []
        return _made_again(kept, call) or _made_again(self._folders, call)


def remove(paths: List[str]) -> None:
    for path in filter(os.path.lexists, paths):
        if os.path.isdir(path):
            import shutil  # slow to load

            shutil.rmtree(path)
        else:
            os.remove(path)


def _made_again(paths: List[str], call: Callable[[], Any]) -> List[str]:
    """The others are put back, as a compiler's files are."""
    paths, made = list(filter(os.path.lexists, paths)), []
    if not paths:
        return []
    for path in paths:
        os.rename(path, path + _ASIDE)
    with contextlib.suppress(Exception):  # it counts on them
        call()
        made = list(filter(os.path.lexists, paths))
    for path in filter(lambda each: os.path.lexists(each + _ASIDE), paths):
        remove([path + _ASIDE if path in made else path])
        if path not in made:
            os.rename(path + _ASIDE, path)
    return made


def _stamp(path: str) -> Optional[int]:
    """None for all but a plain file of the worker's user."""
    with contextlib.suppress(OSError):
        found = os.lstat(path)
        return found.st_mtime_ns if stat.S_ISREG(found.st_mode) and found.st_uid == os.geteuid() else None
    return None


def _own_paths() -> Set[str]:
    found: Set[str] = set()
    for folder, folders, files in os.walk(os.environ["PINBENCH_WORK"]):
        found.update(os.path.join(folder, name) for name in (*folders, *files))
        # --data is mounted read-only, and may be vast.
        folders[:] = [name for name in folders if name not in _OWN and os.access(os.path.join(folder, name), os.W_OK)]
    return found
