"""Choosing a setup's device, threads, cores and variables, and the modes in which its adapter runs built-in work."""

import dataclasses
import fnmatch
import itertools
import os
import re
from collections.abc import Mapping, Sequence

from pydantic import JsonValue

from pinbench.build.resolve import Resolved
from pinbench.build.targets import Modes
from pinbench.measure.machine import are_alike, one_per_core, read_limits
from pinbench.request.setup import Setup
from pinbench.request.values import MOST_THREADS, format_value, is_thread_count
from pinbench.results.run import Settings
from pinbench.system.errors import UsageError, nearest
from pinbench.system.privacy import is_secret

THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
_TUNING = re.compile(
    r"(OMP|GOMP|KMP|MKL|MKLDNN|DNNL|ONEDNN|OPENBLAS|GOTO|BLIS|MXNET|MALLOC|CUBLAS|NCCL)_\w+"
    r"|GLIBC_TUNABLES|CUDA_LAUNCH_BLOCKING|CUDA_MODULE_LOADING|NVIDIA_TF32_OVERRIDE"
)
_AFFINITY_VARIABLES = frozenset({"KMP_AFFINITY", "KMP_HW_SUBSET", "GOMP_CPU_AFFINITY", "OMP_PLACES", "OMP_PROC_BIND"})

_SPELLINGS = {"true": "on", "1": "on", "false": "off", "0": "off"}


def choose_settings(resolved: Resolved, modes: Mapping[str, str] | None = None) -> Settings:
    setup, target, variant = resolved.setup, resolved.target.file, resolved.declared_variant
    device = device_name(resolved)
    # The CPU threads of one process serve all its GPUs.
    devices = device.count(",") + 1 if device.startswith("cpu") else 1
    thread_variables = [*THREAD_VARIABLES, *target.thread_variables]
    shell = tuning_variables(os.environ, target.tuning)
    asked = asked_threads(setup)
    if asked:
        shell = {name: value for name, value in shell.items() if name not in thread_variables}
    allowed = sorted(os.sched_getaffinity(0))
    threads = asked or _thread_count(shell, "The shell's") or max(1, _usable_cores(allowed) // devices)
    # OpenBLAS waits for ever for a thread that OpenMP will not start.
    limit = (shell | setup.variables).get("OMP_THREAD_LIMIT", "")
    if limit.isdecimal() and 0 < int(limit) < threads:
        if asked or "OMP_NUM_THREADS" in shell:
            raise UsageError(f"{threads} threads and OMP_THREAD_LIMIT={limit} disagree. Give only one.")
        threads = int(limit)
    variables = dict.fromkeys(thread_variables, str(threads)) | target.variables | shell
    if device.startswith("gpu"):
        # Only built-in work has modes. A user's own code chooses its precision itself.
        variables |= {"NVIDIA_TF32_OVERRIDE": "0"} if (modes or {}).get("tf32") == "off" else {}
        variables |= variant.gpu_variables if variant else {}
    variables |= (variant.variables if variant else {}) | setup.variables
    _check_gpu_variables(variables, device, modes or {})
    # These variables place the threads themselves. A taskset or a cpuset only says where they may go.
    own_affinity = not _AFFINITY_VARIABLES.isdisjoint(variables)
    # Cores for the largest pool: MKL_NUM_THREADS=4 is not to be squeezed onto the one core of OpenMP.
    widest = max(int(count) if count.isdecimal() else 0 for count in (variables[name] for name in thread_variables))
    return Settings(
        device=device,
        threads=threads,
        cpus=allowed if own_affinity else pick_cpus(devices * max(widest, threads), allowed, one_per_core(allowed)),
        variables=dict(sorted(variables.items())),
        modes=dict(modes or {}),
    )


def _check_gpu_variables(variables: Mapping[str, str], device: str, modes: Mapping[str, str]) -> None:
    """Each would make the result name another device, or another precision, than the work had."""
    cards = variables.get("CUDA_VISIBLE_DEVICES")
    if cards is not None and (device.startswith("gpu") or cards not in ("", "-1")):
        raise UsageError("A setup's CUDA_VISIBLE_DEVICES would overrule --device. Choose cards with --device gpu:0,1.")
    if modes.get("tf32") == "on" and variables.get("NVIDIA_TF32_OVERRIDE") == "0":
        raise UsageError("--set tf32=on and NVIDIA_TF32_OVERRIDE=0 disagree. Give only one.")


def tuning_variables(variables: Mapping[str, str], globs: Sequence[str] = ()) -> dict[str, str]:
    """Those of every target, and those that the globs add."""
    names = {
        *filter(_TUNING.fullmatch, variables),
        *(name for glob in globs for name in fnmatch.filter(variables, glob)),
    }
    return {name: value for name, value in variables.items() if name in names and not is_secret(name)}


def pick_cpus(threads: int, allowed: list[int], cores: list[int]) -> list[int]:
    """A core for each thread before any core gets two. From the end, because CPU 0 takes the interrupts."""
    siblings = [cpu for cpu in allowed if cpu not in cores]
    return sorted([*siblings, *cores][-threads:])


def spare_cpus(settings: Settings) -> list[int]:
    """Other cores like its own, the last first. Only for one thread, since a pool remembers its cores."""
    allowed = sorted(os.sched_getaffinity(0))
    if len(settings.cpus) > 1 or settings.is_gpu:
        return []
    (own,) = settings.cpus
    alike = [cpu for cpu in reversed(one_per_core(allowed)) if cpu != own and are_alike(cpu, own)]
    return alike[: _usable_cores(allowed) - 1]


def asked_threads(setup: Setup) -> int | None:
    counts, variable = setup.options.threads, _thread_count(setup.variables, "The setup's")
    if len(counts) > 1:
        raise UsageError("Several --threads are a sweep, which only `run` makes. Give each setup one count of its own.")
    if counts and variable and counts[0] != variable:
        raise UsageError(f"--threads {counts[0]} and OMP_NUM_THREADS={variable} disagree. Give only one.")
    return counts[0] if counts else variable


def _thread_count(variables: Mapping[str, str], whose: str) -> int | None:
    """OpenMP takes a list, one count for each level of nesting."""
    value = variables.get("OMP_NUM_THREADS")
    if not value:
        return None
    outer = value.partition(",")[0].strip()
    if not is_thread_count(outer):
        raise UsageError(f"{whose} OMP_NUM_THREADS is {value!r}. Set it to a number from 1 to {MOST_THREADS}.")
    return int(outer)


def _usable_cores(allowed: list[int]) -> int:
    cores = len(one_per_core(allowed))
    return max(1, min(cores, int(read_limits().cpus or cores)))


def device_name(resolved: Resolved) -> str:
    variant = resolved.declared_variant
    return resolved.setup.options.device or (variant.devices[0] if variant else "cpu")


def offered_modes(resolved: Resolved) -> Modes:
    target, variant = resolved.target.file, resolved.declared_variant
    on_gpu = target.gpu_modes if device_name(resolved).startswith("gpu") else {}
    return target.modes | on_gpu | (variant.modes if variant else {})


def choose_modes(resolved: Resolved) -> dict[str, str]:
    chosen = _chosen(resolved)
    for name, values in chosen.items():
        if len(values) > 1:
            raise UsageError(f"--set {name}={','.join(values)} is a sweep, which only `run` makes. Give one value.")
    return {name: chosen.get(name, values)[0] for name, values in offered_modes(resolved).items()}


def with_each_mode(resolved: Resolved) -> list[Resolved]:
    """--set execution=eager,compiled gives a setup for each."""
    swept = [[(name, [value]) for value in values] for name, values in _chosen(resolved).items() if len(values) > 1]
    setups = (resolved.setup.with_own(set=dict(each)) for each in itertools.product(*swept))
    return [dataclasses.replace(resolved, setup=each) for each in setups] if swept else [resolved]


def mode_word(value: JsonValue) -> str:
    word = format_value(value).lower().replace("_", "-")
    return _SPELLINGS.get(word, word)


def _chosen(resolved: Resolved) -> dict[str, list[str]]:
    offered, chosen = offered_modes(resolved), {}
    for name, values in resolved.setup.options.set.items():
        if name in offered:
            chosen[name] = list(dict.fromkeys(map(mode_word, values)))
            for word in set(chosen[name]).difference(offered[name]):
                raise UsageError(f"{resolved.setup.build_name} has no {name}={word}. {nearest(word, offered[name])}")
    return chosen
