"""Waiting for NVIDIA's cards through their driver, which serves CuPy, Numba, Triton and any other library alike."""

import ctypes
import os
from typing import Any, Callable, List

from pinbench_worker.work import Failure


def card_waits() -> List[Callable[[Any], None]]:
    """None, unless the process has loaded the driver and started it."""
    try:
        driver = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)
    except OSError:
        return []
    count = ctypes.c_int()
    if driver.cuDeviceGetCount(ctypes.byref(count)):
        return []

    def wait(_: Any) -> None:
        for card in range(count.value):
            _wait_for(driver, card)

    return [wait]


def _wait_for(driver: Any, card: int) -> None:
    """Only if it is in use. Waiting for another would create a context there, which takes its memory."""
    flags, is_active, context = ctypes.c_uint(), ctypes.c_int(), ctypes.c_void_p()
    _check(driver.cuDevicePrimaryCtxGetState(card, ctypes.byref(flags), ctypes.byref(is_active)))
    if not is_active.value:
        return
    _check(driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), card))
    _check(driver.cuCtxPushCurrent_v2(context))
    status = driver.cuCtxSynchronize()
    driver.cuCtxPopCurrent_v2(ctypes.byref(context))
    driver.cuDevicePrimaryCtxRelease(card)
    _check(status)


def _check(status: int) -> None:
    if status:
        raise Failure(
            "The GPU's work ended in CUDA error {}. CUDA_LAUNCH_BLOCKING=1 shows which call it was.".format(status)
        )
