"""ONNX Runtime, from its first release on. It only infers."""

from typing import Optional

import onnxruntime

from pinbench_worker.protocol import Identity
from pinbench_worker.provenance import installed_packages


def identify(package: Optional[str], on_gpu: bool) -> Identity:
    # Early releases all call themselves 0.1.0.
    version = installed_packages().get(package or "", onnxruntime.__version__)
    return {"version": version, "commit": None, "flags": {"device": onnxruntime.get_device()}}
