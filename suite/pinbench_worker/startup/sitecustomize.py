"""Adjusts a framework as soon as it is imported, in a worker and in every Python that the work starts.

The host puts each adapter's adjusting.py into adjusting/ beside this file, under its framework's name. While work
is being profiled, this also starts the recording of each such Python.
"""

import importlib.machinery
import os
import sys
from typing import Any, Dict

_HERE = os.path.dirname(os.path.abspath(__file__))
_HOOKS = os.path.join(_HERE, "adjusting")
_FRAMEWORKS = {name[:-3] for name in os.listdir(_HOOKS)}
# OpenMP takes a list, one count for each level of nesting.
_THREADS = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()


class _Adjuster:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        others = (finder for finder in sys.meta_path if finder is not self) if name in _FRAMEWORKS else ()
        spec: Any = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec and spec.has_location:
            execute = spec.loader.exec_module

            def execute_and_adjust(module: Any) -> None:
                execute(module)
                threads = int(_THREADS) if _THREADS.isdecimal() else len(os.sched_getaffinity(0))
                _run(os.path.join(_HOOKS, name + ".py"))["adjust"](module, threads)

            spec.loader.exec_module = execute_and_adjust
        return spec


def _run(path: str) -> Dict[str, Any]:
    names = {"__name__": "pinbench_startup", "__file__": path}
    with open(path, "rb") as file:
        exec(compile(file.read(), path, "exec"), names)
    return names


sys.meta_path.insert(0, _Adjuster())
# This file hides the environment's own of the same name.
_hidden = importlib.machinery.PathFinder.find_spec("sitecustomize", [each for each in sys.path if each != _HERE])
if _hidden and _hidden.origin:
    _run(_hidden.origin)

if "PINBENCH_RECORDER" in os.environ:
    sys.path.insert(0, os.path.dirname(os.path.dirname(_HERE)))
    from pinbench_worker.profiling.recorders import record_until_exit

    del sys.path[0]
    record_until_exit()
