"""Whether a build's CUDA runs on this machine's driver and cards, known before gigabytes are downloaded."""

import re
from collections.abc import Sequence

from pinbench.build.origins import EraSource
from pinbench.build.resolve import Resolved
from pinbench.build.targets import Release, Requirements
from pinbench.measure.gpus import chosen_gpus, describe_gpus, driver_cuda
from pinbench.results.environment import Gpu
from pinbench.results.recipe import Lock
from pinbench.results.run import Settings
from pinbench.runtimes.runtime import Runtime
from pinbench.system.errors import UsageError

_RUNTIME = re.compile(r"cudatoolkit|cuda-version|nvidia-cuda-runtime(-cu\d+)?")
# By CUDA's major version, from NVIDIA's release notes: the oldest driver, and the oldest card.
_NEEDS = {10: ("440", "3.0"), 11: ("450", "3.5"), 12: ("525", "5.0"), 13: ("580", "7.5")}
# From this one on, a driver runs all of its major version.
_FIRST_WITH_MINOR_COMPATIBILITY = 11


def check_gpus(resolved: Resolved, settings: Settings, runtime: Runtime) -> None:
    """With the build's lock, if it has one yet."""
    if not (uuids := chosen_gpus(settings)):
        return
    if resolved.recipe:
        check_lock(resolved, resolved.recipe.lock, uuids)
    elif (name := _lock_name(resolved)) and not resolved.extras.conda:
        check_lock(resolved, resolved.target.lock(name), uuids)
    runtime.check_passthrough(resolved, uuids)


def check_lock(resolved: Resolved, lock: Lock, uuids: Sequence[str], error: type[Exception] = UsageError) -> None:
    file = resolved.target.file
    for gpu in describe_gpus(uuids):
        if reason := misfit(lock, file.locks.get(_lock_name(resolved)), gpu):
            may_compile = file.source and reason.startswith("holds no code")
            advice = " --from source may compile for it, which is unverified." if may_compile else ""
            raise error(f"{resolved.setup.build_name} {reason}{advice}")


def misfit(lock: Lock, declared: Requirements | None, gpu: Gpu) -> str | None:
    """What follows the build's name in a sentence that says why it cannot run on this card."""
    cuda, driver = cuda_of(lock), driver_cuda()
    oldest_driver, oldest_card = _NEEDS.get(cuda[0] if cuda else 0, (None, "0.0"))
    if cuda and driver and driver < (cuda if cuda[0] < _FIRST_WITH_MINOR_COMPATIBILITY else (cuda[0], 0)):
        wanted = f"driver {oldest_driver} or later" if oldest_driver else "a newer driver"
        return (
            f"needs CUDA {cuda[0]}.{cuda[1]}, and the driver {gpu.driver} ends with CUDA {driver[0]}.{driver[1]}. "
            f"Install {wanted}, or choose an older release."
        )
    if not gpu.compute_capability:
        return None
    card, code = _numbers(gpu.compute_capability), [_numbers(each) for each in (declared.gpu_code if declared else ())]
    oldest = max(_numbers(oldest_card), _numbers((declared and declared.oldest_card) or "0.0"), *code[:1])
    named = f"the {gpu.model}, whose compute capability is {gpu.compute_capability}"
    if card < oldest:
        return f"is too new for {named}: its code starts at {oldest[0]}.{oldest[1]}. Choose an older release."
    # Code runs on the later cards of its own generation.
    if code and not any(each[0] == card[0] and each <= card for each in code):
        return f"holds no code for {named}: its code ends with the cards of {code[-1][0]}.x. Choose a newer release."
    return None


def cuda_of(lock: Lock) -> tuple[int, int] | None:
    pins = (*lock.conda, *lock.wheels)
    return max((_numbers(pin.version) for pin in pins if _RUNTIME.fullmatch(pin.name)), default=None)


def _lock_name(resolved: Resolved) -> str:
    origin = resolved.origin
    if isinstance(origin, EraSource):
        return origin.era_variant.lock
    return origin.lock if isinstance(origin, Release) else ""


def _numbers(version: str) -> tuple[int, int]:
    major, minor = [*re.findall(r"\d+", version), "0", "0"][:2]
    return int(major), int(minor)
