"""Loading a bench_* function from the copy of its file."""

import importlib.machinery
import importlib.util
import os
import sys
from typing import Any, Dict


def load_function(spec: Dict[str, Any]) -> Any:
    return getattr(_load(os.path.abspath(spec["folder"]), spec["file"]), spec["function"])


def _load(folder: str, file: str) -> Any:
    """Under a name of its own, since a file called numpy.py may well import numpy."""
    sys.path.append(folder)
    beside = set(os.listdir(folder)) - {file}
    sys.meta_path.insert(0, _Beside(folder, {name.partition(".")[0] for name in beside}))
    loader = importlib.machinery.SourceFileLoader("pinbench_workload", os.path.join(folder, file))
    spec = importlib.util.spec_from_loader(loader.name, loader)
    assert spec
    module = sys.modules[loader.name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


class _Beside:
    """The modules beside the file come first, as they would for a script."""

    def __init__(self, folder: str, names: Any) -> None:
        self._folder, self._names = folder, names

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        return importlib.machinery.PathFinder.find_spec(name, [self._folder]) if name in self._names else None
