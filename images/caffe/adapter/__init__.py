"""Caffe 1.0, on a CPU."""

from typing import Any, Dict, Optional

import caffe


def identify(package: Optional[str], on_gpu: bool) -> Dict[str, Any]:
    return {"version": ".".join(caffe.__version__.split(".")[:2]), "commit": None, "flags": {}}
