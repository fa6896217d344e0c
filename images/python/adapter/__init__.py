"""Any Python package. It runs users' workloads, and no built-in suite."""

import importlib
import importlib.util
from typing import Optional

from pinbench_worker.protocol import Identity
from pinbench_worker.provenance import installed_packages


def identify(package: Optional[str], on_gpu: bool) -> Identity:
    module = (package or "").replace("-", "_")
    if module.isidentifier() and importlib.util.find_spec(module):
        importlib.import_module(module)
    version = installed_packages().get(package or "")
    if package and not version:
        raise ImportError("the package {} is not installed".format(package))
    return {"version": version, "commit": None, "flags": {}}
