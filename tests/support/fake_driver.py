"""A stand-in for NVIDIA's driver, for machines with no card."""

from types import SimpleNamespace

import pynvml


def install_cards(
    monkeypatch, *capabilities, throttling=0, compute_mode=pynvml.NVML_COMPUTEMODE_DEFAULT, slices=(), cuda=12040
):
    """A card for each compute capability. The last has another program on it, and MIG cuts the first into `slices`."""
    uuids = [f"GPU-{number}{number}aa" for number in range(len(capabilities))]
    named = [*uuids, *slices]

    def unsupported(*_):
        raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)

    answers = {
        "Init": lambda: None,
        "SystemGetDriverVersion": lambda: "550.54",
        "SystemGetCudaDriverVersion_v2": lambda: cuda,
        "DeviceGetCount": lambda: len(uuids),
        "DeviceGetHandleByIndex": int,
        "DeviceGetHandleByUUID": named.index,
        "DeviceGetUUID": named.__getitem__,
        "DeviceGetName": "Card {}".format,
        "DeviceGetCudaComputeCapability": capabilities.__getitem__,
        "DeviceGetMemoryInfo": lambda _: SimpleNamespace(total=16 << 30, used=1 << 30),
        "DeviceGetComputeRunningProcesses": lambda card: ["other"] * (card == len(uuids) - 1),
        "DeviceGetNumGpuCores": lambda _: 5000,
        "DeviceGetMaxClockInfo": lambda *_: 1500,
        "DeviceGetClockInfo": lambda *_: 1200,
        "DeviceGetCurrentClocksThrottleReasons": lambda _: throttling,
        "DeviceGetComputeMode": lambda _: compute_mode,
        "DeviceGetMigMode": lambda card: [1, 1] if slices and card == 0 else unsupported(),
        "DeviceGetMaxMigDeviceCount": lambda _: 7,
        "DeviceGetMigDeviceHandleByIndex": lambda _, at: len(uuids) + at if at < len(slices) else unsupported(),
        "DeviceGetEnforcedPowerLimit": unsupported,
        "DeviceGetTemperature": unsupported,
    }
    for name, answer in answers.items():
        monkeypatch.setattr(pynvml, f"nvml{name}", answer)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID")


def cuda_library(queued):
    """Stands in for libcuda.so.1. `queued` has the unfinished kernels of each card, or None where it has no context."""
    stack, retained = [], []

    def give(pointer, value):
        pointer._obj.value = value
        return 0

    def retain(context, card):
        assert queued[card] is not None, "this would create a context"
        retained.append(card)
        return give(context, card + 1)

    def synchronize():
        kernels, queued[stack[-1]] = queued[stack[-1]], []
        return 700 if "faulty" in kernels else 0

    return SimpleNamespace(
        cuDeviceGetCount=lambda count: give(count, len(queued)),
        cuDevicePrimaryCtxGetState=lambda card, _, active: give(active, queued[card] is not None),
        cuDevicePrimaryCtxRetain=retain,
        cuDevicePrimaryCtxRelease=lambda card: retained.remove(card) or 0,
        cuCtxPushCurrent_v2=lambda context: stack.append(context.value - 1) or 0,
        cuCtxPopCurrent_v2=lambda context: give(context, stack.pop() + 1),
        cuCtxSynchronize=synchronize,
        held=(stack, retained),
    )
