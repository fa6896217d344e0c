"""tinygrad in a user's own workload: it computes nothing until it is asked to."""

from typing import Any, Callable, Optional


def waiter(tinygrad: Any) -> Optional[Callable[[Any], Any]]:
    def realise(result: Any) -> None:
        devices = {tinygrad.Device.DEFAULT}
        for part in result if isinstance(result, (list, tuple)) else [result]:
            if isinstance(part, tinygrad.Tensor):
                part.realize()
                devices.update(part.device if isinstance(part.device, tuple) else [part.device])
        for device in filter(None, devices):
            tinygrad.Device[device].synchronize()

    return realise
