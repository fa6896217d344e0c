"""A stand-in for NVIDIA's driver, for machines with no card."""

from types import SimpleNamespace

import pynvml


def install_cards(monkeypatch, *capabilities, throttling=0):
    """A card for each compute capability. The last has another program on it."""
    uuids = [f"GPU-{number}{number}aa" for number in range(len(capabilities))]

    def unsupported(*_):
        raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)

    answers = {
        "Init": lambda: None,
        "SystemGetDriverVersion": lambda: "550.54",
        "DeviceGetCount": lambda: len(uuids),
        "DeviceGetHandleByIndex": int,
        "DeviceGetHandleByUUID": uuids.index,
        "DeviceGetUUID": uuids.__getitem__,
        "DeviceGetName": "Card {}".format,
        "DeviceGetCudaComputeCapability": capabilities.__getitem__,
        "DeviceGetMemoryInfo": lambda _: SimpleNamespace(total=16 << 30, used=1 << 30),
        "DeviceGetComputeRunningProcesses": lambda card: ["other"] * (card == len(uuids) - 1),
        "DeviceGetNumGpuCores": lambda _: 5000,
        "DeviceGetMaxClockInfo": lambda *_: 1500,
        "DeviceGetClockInfo": lambda *_: 1200,
        "DeviceGetCurrentClocksThrottleReasons": lambda _: throttling,
        "DeviceGetEnforcedPowerLimit": unsupported,
        "DeviceGetTemperature": unsupported,
    }
    for name, answer in answers.items():
        monkeypatch.setattr(pynvml, f"nvml{name}", answer)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
