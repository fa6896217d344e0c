"""Caffe 1.0, on a CPU."""

from typing import Optional

import caffe

from pinbench_worker.protocol import Identity


def identify(package: Optional[str], on_gpu: bool) -> Identity:
    return {"version": ".".join(caffe.__version__.split(".")[:2]), "commit": None, "flags": {}}
