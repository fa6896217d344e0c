"""The cached files that workers read. A child writes them, so that the host never holds a gigabyte of VGG."""

import json
import pkgutil
import sys
from pathlib import Path

from pinbench.system import progress
from pinbench.system.cache import cache_folder, sealed
from pinbench.system.errors import UsageError
from pinbench.system.files import share_with_all, value_hash
from pinbench.system.processes import host_module, run_logged

# Raise this when a writer gives other numbers, so that its files are made again.
_VERSION = 2


def written(writer: str, what: str, key: object = None, **arguments: object) -> Path:
    """The folder that `writer`, which is MODULE:FUNCTION in this package, fills when given it and the arguments.

    `key` names the entry, where the arguments hold a path. The writer may raise UsageError.
    """
    folder = cache_folder("tensors") / value_hash([_VERSION, writer, key or arguments])

    def fill(staged: Path) -> None:
        progress.status(f"Writing {what}", progress.INSTALLING)
        order = staged.with_name("order.json")
        order.write_text(json.dumps(arguments))
        log = cache_folder("logs") / f"{folder.name}.log"
        run_logged(host_module(__name__, writer, order, staged), log, f"write {what}")
        if (staged / "refusal").exists():
            raise UsageError((staged / "refusal").read_text())
        share_with_all(staged)

    return sealed(folder, fill)


def _main(writer: str, order: Path, folder: Path) -> None:
    try:
        pkgutil.resolve_name(f"pinbench.workloads.{writer}")(folder, **json.loads(order.read_bytes()))
    except UsageError as error:
        (folder / "refusal").write_text(str(error))


if __name__ == "__main__":
    _main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
