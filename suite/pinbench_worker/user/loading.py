"""Loading a user's file from its copy."""

import importlib.machinery
import importlib.util
import os
import sys
from typing import Any, Iterable

from pinbench_worker.protocol import CallableSpec, CopiedFiles
from pinbench_worker.user.built_files import complete_copy
from pinbench_worker.work import Unsupported


def load_module(spec: CallableSpec) -> Any:
    complete_copy(spec, replaces=False)
    return _load(enter_copy(spec, spec["file"]))


def import_ahead(module: Any, functions: Iterable[str]) -> None:
    """The imports that all these functions begin with, which would be the next thing to run in any case."""
    import ast

    with open(module.__file__, "rb") as file:
        tree = ast.parse(file.read())
    plain = {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef) and not node.decorator_list}
    beginnings = []
    for name in set(functions):
        code = getattr(getattr(module, name, None), "__code__", None)
        if name not in plain or not code or code.co_firstlineno != plain[name].lineno:
            return
        beginnings.append(plain[name].body[ast.get_docstring(plain[name]) is not None :])
    for statements in zip(*beginnings):
        if not isinstance(statements[0], (ast.Import, ast.ImportFrom)) or len(set(map(ast.dump, statements))) > 1:
            return
        tree.body = [statements[0]]
        exec(compile(tree, module.__file__, "exec"), dict(vars(module)))


def function_of(module: Any, spec: CallableSpec) -> Any:
    if not hasattr(module, spec["function"]):
        raise Unsupported("the file does not define {} on this setup".format(spec["function"]))
    function = getattr(module, spec["function"])
    if not callable(function):
        raise Unsupported("{} is not a function".format(spec["function"]))
    return function


def enter_copy(spec: CopiedFiles, file: str) -> str:
    """Gives the file's whole path."""
    folder = os.path.abspath(spec["folder"])
    sys.path[:] = [*map(os.path.abspath, sys.path), folder]  # Python 3.6 has "" there
    if spec["current_folder"] is not None:
        os.chdir(os.path.join(spec["copy"], spec["current_folder"]))
    beside = {name.partition(".")[0] for name in os.listdir(folder) if name != file}
    sys.meta_path.insert(0, _Beside(folder, beside - set(spec["modules"])))
    return os.path.join(folder, file)


def _load(path: str) -> Any:
    """Under a name of its own, since a file called numpy.py may well import numpy."""
    loader = importlib.machinery.SourceFileLoader("pinbench_workload", path)
    spec = importlib.util.spec_from_loader(loader.name, loader)
    assert spec
    module = sys.modules[loader.name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


class _Beside:
    """The modules beside the file come first, as they would for a script. A folder of inputs is no module."""

    def __init__(self, folder: str, names: Any) -> None:
        self._folder, self._names = folder, names

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        spec = importlib.machinery.PathFinder.find_spec(name, [self._folder]) if name in self._names else None
        return spec if spec and spec.has_location else None
