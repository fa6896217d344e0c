"""Earlier releases ignore DEV, or know its device by another name."""

import functools
import os
from typing import Any

_EARLIER_NAMES = {"CL": "GPU", "CPU": "CLANG"}


def adjust(tinygrad: Any, threads: int) -> None:
    asked, devices = os.environ.get("DEV"), getattr(tinygrad, "Device", None)
    if asked in _EARLIER_NAMES and isinstance(getattr(type(devices), "DEFAULT", None), functools.cached_property):
        runtime = os.path.join(os.path.dirname(tinygrad.__file__), "runtime", "ops_{}.py".format(asked.lower()))
        tinygrad.Device.DEFAULT = asked if os.path.exists(runtime) else _EARLIER_NAMES[asked]
