"""The copy of a workload's files: adding what the build made, such as compiled modules, and making it fresh again.

Few workers do either, so what is slow to load is imported late.
"""

import importlib.machinery
import os
import sys
from typing import Any, Iterator, List, Tuple, TypeVar

from pinbench_worker.protocol import CopiedFiles
from pinbench_worker.work import Failure

_HOMES = ("", "src", "python", "lib")
_LISTING = ".complete"
# Like the name of any copy, by which errors know the user's own files.
_FRESH = "0" * 16
Copied = TypeVar("Copied", bound=CopiedFiles)


def complete_copy(spec: CopiedFiles, replaces: bool) -> None:
    """Once for all workers. With `replaces`, the build's file wins over one that is there."""
    if spec["data"] and not os.access(spec["data"], os.R_OK):
        raise Failure("The worker's user cannot read --data. Make it readable for all, or use --runtime local.")
    for pattern in filter(_lists_nothing, spec["elsewhere"]):
        raise Failure(
            "The workload lists {}, and the worker cannot see those files. "
            "Give them with --data, and read them from $PINBENCH_DATA.".format(pattern)
        )
    listing = spec["copy"] + _LISTING
    if os.path.exists(listing):
        return
    if spec["checkout"] is not None:
        for source, destination in _installed(os.path.join(spec["copy"], spec["checkout"]), spec["modules"]):
            _add(source, destination, replaces)
    with open(listing, "wb") as stream:
        stream.write(b"\0".join(_paths(spec["copy"])))


def fresh_copy(spec: Copied) -> Copied:
    """For work that may skip what it finds its last run's files for. The links to the data still lead there."""
    import shutil

    with open(shutil.copy(spec["copy"] + _LISTING, _FRESH + _LISTING), "rb") as stream:
        listed = set(stream.read().split(b"\0"))

    def written_since(parent: str, names: List[str]) -> List[str]:
        return [name for name in names if os.fsencode(os.path.join(parent, name)) not in listed]

    shutil.rmtree(_FRESH, ignore_errors=True)
    shutil.copytree(spec["copy"], _FRESH, symlinks=True, ignore=written_since)
    fresh = spec.copy()
    fresh["copy"], fresh["folder"] = _FRESH, _FRESH + spec["folder"][len(spec["copy"]) :]
    return fresh


def _paths(folder: str) -> Iterator[bytes]:
    for parent, folders, files in os.walk(os.fsencode(folder)):
        yield from (os.path.join(parent, name) for name in (*folders, *files))


def _lists_nothing(pattern: str) -> bool:
    import glob

    return not any(glob.iglob(os.path.expanduser(pattern), recursive=True))


def _installed(top: str, modules: Any) -> Iterator[Tuple[str, str]]:
    from pinbench_worker.packing import TREE

    trees = [entry for entry in sys.path if os.path.basename(entry.rstrip("/")) == TREE]
    if trees:  # a project with no packaging
        yield trees[0], top
        return
    for name in modules:
        places = [place for place in (os.path.join(top, home, name) for home in _HOMES) if os.path.isdir(place)]
        module = importlib.machinery.PathFinder.find_spec(name) if places else None
        for source in list(module.submodule_search_locations or ())[:1] if module else ():
            yield source, places[0]


def _add(source: str, destination: str, replaces: bool) -> None:
    import filecmp
    import shutil

    if os.path.islink(destination):
        return
    if os.path.isdir(source):
        if not os.path.isfile(destination):
            os.makedirs(destination, exist_ok=True)
            for name in os.listdir(source):
                _add(os.path.join(source, name), os.path.join(destination, name), replaces)
    elif not os.path.exists(destination) or (replaces and os.path.isfile(destination)):
        # Bytecode is checked against its source's date. For other files, `make` must find the built ones newer.
        if source.endswith(".py"):
            os.replace(shutil.copy2(source, destination + ".pinbench"), destination)
        elif not (os.path.exists(destination) and filecmp.cmp(source, destination, shallow=False)):
            os.replace(shutil.copy(source, destination + ".pinbench"), destination)
