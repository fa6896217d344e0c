"""A setup's device, and the settings that --set chooses for its adapter: eager or compiled, layout, autotuning."""

import dataclasses
import itertools
import re

from pydantic import JsonValue

from pinbench.builds.resolve import Resolved
from pinbench.builds.targets import Modes
from pinbench.system.errors import UsageError, nearest
from pinbench.workloads.params import parse_assignments
from pinbench.workloads.workload import format_value

_SPELLINGS = {"true": "on", "1": "on", "false": "off", "0": "off"}


def device_name(resolved: Resolved) -> str:
    typed, variant = resolved.setup.options.device, resolved.declared_variant
    device = (typed or (variant.devices[0] if variant else "cpu")).lower().replace(" ", "")
    numbers = device.partition(":")[2].split(",")
    if not re.fullmatch(r"[cg]pu(:[1-9]?[0-9](,[1-9]?[0-9])*)?", device) or len(set(numbers)) < len(numbers):
        raise UsageError(
            f"There is no device {typed!r}. Write cpu or gpu, or different numbers below 100, such as cpu:0,1."
        )
    return device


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
    swept = {name: values for name, values in _chosen(resolved).items() if len(values) > 1}
    setup, setups = resolved.setup, []
    for combination in itertools.product(*swept.values()):
        assignments = [f"{name}={value}" for name, value in zip(swept, combination, strict=True)]
        options = dataclasses.replace(setup.options, set=(*setup.options.set, *assignments))
        words = (*setup.own_options, *(word for each in assignments for word in ("--set", each)))
        setups.append(dataclasses.replace(setup, options=options, own_options=words))
    return [dataclasses.replace(resolved, setup=each) for each in setups]


def mode_word(value: JsonValue) -> str:
    word = format_value(value).lower().replace("_", "-")
    return _SPELLINGS.get(word, word)


def _chosen(resolved: Resolved) -> dict[str, list[str]]:
    offered, chosen = offered_modes(resolved), {}
    for name, values in parse_assignments(resolved.setup.options.set).items():
        if name in offered:
            chosen[name] = list(dict.fromkeys(map(mode_word, values)))
            for word in set(chosen[name]).difference(offered[name]):
                raise UsageError(f"{resolved.setup.build_name} has no {name}={word}. {nearest(word, offered[name])}")
    return chosen
