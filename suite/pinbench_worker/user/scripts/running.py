"""Running a script as `__main__`, or a notebook cell by cell."""

import ast
import io
import os
import sys
import types
from typing import Any, Dict, NoReturn

from pinbench_worker.errors import CELL_MARK
from pinbench_worker.protocol import ScriptFile
from pinbench_worker.user.loading import enter_copy
from pinbench_worker.work import Failure

_IS_COROUTINE = 0x80
# Held here, since a module that nothing refers to may have its globals cleared.
_own_main = sys.modules["__main__"]


class WaitsForInputError(Failure):
    pass


class _NoInput(io.TextIOBase):
    """Reading nothing would time a loop over nothing."""

    def read(self, *_: Any) -> NoReturn:
        raise WaitsForInputError(
            "It waits for input, and nobody is there to type. Put the value in the file, or read it from an argument."
        )

    readline = read

    @property
    def buffer(self) -> "_NoInput":
        return self

    def fileno(self) -> int:
        return 0


def run_script(spec: ScriptFile) -> None:
    path = enter_copy(spec, spec["file"])
    if spec["current_folder"] is None:
        os.chdir(os.path.dirname(path))
    os.environ.setdefault("MPLBACKEND", "Agg")
    os.environ["PIP_REQUIRE_VIRTUALENV"] = "1"  # the build is no virtual environment, so pip leaves it alone
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    module.__file__, sys.argv, sys.stdin = path, [path, *spec["arguments"]], _NoInput()
    with open(path, "rb") as stream:
        source = stream.read()
    if source.startswith(CELL_MARK.encode()):
        _run_cells(source.decode(), path, vars(module))
    else:
        exec(compile(source, path, "exec"), vars(module))


def _run_cells(source: str, path: str, namespace: Dict[str, Any]) -> None:
    from pinbench_worker.user.scripts.magics import Shell

    Shell(namespace)
    lines_before = 0
    for cell in ("\n" + source).split("\n" + CELL_MARK)[1:]:
        padded = "\n" * lines_before + CELL_MARK + cell
        code = compile(padded, path, "exec", getattr(ast, "PyCF_ALLOW_TOP_LEVEL_AWAIT", 0))
        if code.co_flags & _IS_COROUTINE:
            from pinbench_worker.user.lazy import completed

            completed(eval(code, namespace))
        else:
            exec(code, namespace)
        lines_before += cell.count("\n") + 1
