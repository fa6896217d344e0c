"""tinygrad, on OpenCL."""

import importlib.metadata
from typing import Optional

from pinbench_worker.protocol import Identity


def identify(package: Optional[str], on_gpu: bool) -> Identity:
    from tinygrad import Device, Tensor

    (Tensor([1.0]) + 1).tolist()
    device = Device[Device.DEFAULT]
    flags = {"device": getattr(device, "device_name", Device.DEFAULT)}
    return {"version": importlib.metadata.version("tinygrad"), "commit": None, "flags": flags}
