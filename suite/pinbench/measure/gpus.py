"""NVIDIA's cards, as their driver reports them: choosing some, describing them, and watching them."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import pynvml

from pinbench.results.environment import Gpu, GpuState
from pinbench.results.run import Settings
from pinbench.system.errors import UsageError
from pinbench.system.files import read_sysfs

Answer = TypeVar("Answer")

PCI_DEVICES = Path("/sys/bus/pci/devices")
_NVIDIA, _DISPLAY_CLASS = "0x10de", "0x03"
_THROTTLING = {
    "power": pynvml.nvmlClocksEventReasonSwPowerCap | pynvml.nvmlClocksEventReasonHwPowerBrakeSlowdown,
    "heat": pynvml.nvmlClocksEventReasonSwThermalSlowdown | pynvml.nvmlClocksEventReasonHwThermalSlowdown,
    "hardware": pynvml.nvmlClocksEventReasonHwSlowdown,
}


def chosen_gpus(settings: Settings) -> list[str]:
    """Their UUIDs, which mean the same to the engine, to CUDA and to the driver. None for a run on the CPU."""
    if not settings.is_gpu:
        return []
    visible = visible_gpus()
    numbers = [int(device.partition(":")[2] or 0) for device in settings.devices]
    if max(numbers) >= len(visible):
        hidden = " that CUDA_VISIBLE_DEVICES allows" * ("CUDA_VISIBLE_DEVICES" in os.environ)
        advice = f"Number them from 0 to {len(visible) - 1}." if visible else "Check `nvidia-smi`."
        raise UsageError(f"There is no gpu:{max(numbers)}: the driver has {len(visible)} GPUs{hidden}. {advice}")
    return [unsliced(visible[number]) for number in numbers]


def describe_gpus(uuids: Sequence[str]) -> list[Gpu]:
    """With none named, all of them."""
    try:
        pynvml.nvmlInit()
        return list(map(_describe, map(pynvml.nvmlDeviceGetHandleByUUID, uuids or _all())))
    except pynvml.NVMLError:
        return []


def gpu_state(uuid: str) -> GpuState:
    handle = pynvml.nvmlDeviceGetHandleByUUID(uuid)
    reasons = _ask(pynvml.nvmlDeviceGetCurrentClocksThrottleReasons, handle)
    return GpuState(
        mhz=_ask(pynvml.nvmlDeviceGetClockInfo, handle, pynvml.NVML_CLOCK_SM),
        memory_mhz=_ask(pynvml.nvmlDeviceGetClockInfo, handle, pynvml.NVML_CLOCK_MEM),
        celsius=_ask(pynvml.nvmlDeviceGetTemperature, handle, pynvml.NVML_TEMPERATURE_GPU),
        throttling=None if reasons is None else [name for name, bits in _THROTTLING.items() if reasons & bits],
    )


def gpu_memory_share(uuid: str) -> float:
    """How much of it a second process cannot have. All, if the card admits only one or the driver does not say."""
    handle = pynvml.nvmlDeviceGetHandleByUUID(uuid)
    memory = _ask(pynvml.nvmlDeviceGetMemoryInfo, handle)
    return float(memory.used / memory.total) if memory and not is_exclusive(uuid) else 1.0


def is_exclusive(uuid: str) -> bool:
    mode = _ask(pynvml.nvmlDeviceGetComputeMode, pynvml.nvmlDeviceGetHandleByUUID(uuid))
    return bool(mode == pynvml.NVML_COMPUTEMODE_EXCLUSIVE_PROCESS)


def driver_cuda() -> tuple[int, int] | None:
    """The newest CUDA that the driver has. This call asks libcuda, and so sees a compatibility package."""
    number = _ask(pynvml.nvmlSystemGetCudaDriverVersion_v2)
    return (number // 1000, number % 1000 // 10) if number else None


def has_nvidia_card() -> bool:
    return any(map(_is_nvidia_card, PCI_DEVICES.glob("*")))


def reports_memory() -> bool:
    """A card that shares the machine's memory does not."""
    return all(_ask(pynvml.nvmlDeviceGetMemoryInfo, pynvml.nvmlDeviceGetHandleByUUID(uuid)) for uuid in visible_gpus())


def used_gpu_bytes(uuid: str) -> int:
    memory = _ask(pynvml.nvmlDeviceGetMemoryInfo, pynvml.nvmlDeviceGetHandleByUUID(uuid))
    return int(memory.used) if memory else 0


def visible_gpus() -> list[str]:
    try:
        pynvml.nvmlInit()
        uuids = _all()
    except pynvml.NVMLError as error:
        if not has_nvidia_card():
            raise UsageError("This machine has no NVIDIA GPU. Choose a CPU variant, and leave out --device.") from None
        raise UsageError(
            f"This machine has an NVIDIA GPU, but no working driver ({error}). Install one, and check `nvidia-smi`."
        ) from None
    visible = []
    # A scheduler names the job's cards here. As in CUDA, the list ends at the first entry that is none.
    for entry in map(str.strip, os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(uuids)).split(",")):
        named = [uuid for number, uuid in enumerate(uuids) if entry == str(number) or uuid.startswith(entry or "none")]
        if not (named or entry.startswith("MIG-")):
            break
        if entry.isdecimal():
            _check_order(uuids)
        visible.append(named[0] if named else entry)
    return visible


def _check_order(uuids: Sequence[str]) -> None:
    """The driver numbers cards by their bus, and CUDA puts the fastest first unless it is told otherwise."""
    models = {pynvml.nvmlDeviceGetName(pynvml.nvmlDeviceGetHandleByUUID(uuid)) for uuid in uuids}
    if len(models) > 1 and os.environ.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID":
        raise UsageError(
            "This machine's GPUs differ, so a number in CUDA_VISIBLE_DEVICES may mean either of two. Put UUIDs from "
            "`nvidia-smi -L` there, or set CUDA_DEVICE_ORDER=PCI_BUS_ID to number them as nvidia-smi does."
        )


def unsliced(uuid: str) -> str:
    """Of a card that MIG has divided, CUDA would take one slice, and the result would describe the whole."""
    if uuid.startswith("MIG-"):
        return uuid
    card = pynvml.nvmlDeviceGetHandleByUUID(uuid)
    current, _ = _ask(pynvml.nvmlDeviceGetMigMode, card) or (None, None)
    if current != pynvml.NVML_DEVICE_MIG_ENABLE:
        return uuid
    places = range(pynvml.nvmlDeviceGetMaxMigDeviceCount(card))
    handles = (_ask(pynvml.nvmlDeviceGetMigDeviceHandleByIndex, card, place) for place in places)
    slices = [pynvml.nvmlDeviceGetUUID(handle) for handle in handles if handle is not None]
    raise UsageError(
        f"MIG divides the {pynvml.nvmlDeviceGetName(card)} into slices. Name one in CUDA_VISIBLE_DEVICES: "
        f"{', '.join(slices) or 'it has none yet'}."
    )


def _all() -> list[str]:
    handles = map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount()))
    return list(map(pynvml.nvmlDeviceGetUUID, handles))


def _is_nvidia_card(device: Path) -> bool:
    return read_sysfs(device / "vendor") == _NVIDIA and (read_sysfs(device / "class") or "").startswith(_DISPLAY_CLASS)


def _describe(handle: Any) -> Gpu:
    memory = _ask(pynvml.nvmlDeviceGetMemoryInfo, handle)
    capability = _ask(pynvml.nvmlDeviceGetCudaComputeCapability, handle)
    milliwatts = _ask(pynvml.nvmlDeviceGetEnforcedPowerLimit, handle)
    processes = _ask(pynvml.nvmlDeviceGetComputeRunningProcesses, handle)
    return Gpu(
        model=pynvml.nvmlDeviceGetName(handle),
        memory_bytes=memory.total if memory else None,
        driver=pynvml.nvmlSystemGetDriverVersion(),
        compute_capability="{}.{}".format(*capability) if capability else None,
        cores=_ask(pynvml.nvmlDeviceGetNumGpuCores, handle),
        max_mhz=_ask(pynvml.nvmlDeviceGetMaxClockInfo, handle, pynvml.NVML_CLOCK_SM),
        max_memory_mhz=_ask(pynvml.nvmlDeviceGetMaxClockInfo, handle, pynvml.NVML_CLOCK_MEM),
        power_limit_watts=milliwatts / 1000 if milliwatts else None,
        other_processes=None if processes is None else len(processes),
    )


def _ask(question: Callable[..., Answer], *arguments: object) -> Answer | None:
    """Each kind of card and of driver answers only some."""
    try:
        return question(*arguments)
    except pynvml.NVMLError:
        return None
