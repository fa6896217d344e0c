"""How the circumstances of two runs, and the outputs of two cases, differ."""

import math
from collections.abc import Iterator, Sequence

from pydantic import JsonValue

from pinbench.results.comparison import Difference
from pinbench.results.run import Case, Run

# Of the largest value. Another order of summation moves float32 by far less.
_OUTPUT_TOLERANCE = 1e-3
Facts = dict[str, JsonValue]
Output = Sequence[float | None]


def differences(a: Run, b: Run) -> list[Difference]:
    return differing(_circumstances(a), _circumstances(b), only_stated=bool(a.imported or b.imported))


def differing(one: Facts, other: Facts, only_stated: bool = False) -> list[Difference]:
    """With `only_stated`, what a side lacks is unknown, and not absent."""
    return [
        Difference(field=name, a=one.get(name), b=other.get(name))
        for name in one | other
        if one.get(name) != other.get(name) and not (only_stated and not (one.get(name) and other.get(name)))
    ]


def case_notes(a: Case, b: Case) -> Iterator[str]:
    outputs = [[each.output for each in case.replicates if each.output] for case in (a, b)]
    # Unseeded work differs from itself, and then says nothing about the builds.
    steady = all(len(side) > 1 and all(_agree(side[0], other) for other in side) for side in outputs)
    if steady and a.params == b.params and not _agree(outputs[0][0], outputs[1][0]):
        yield "The outputs differ, so the two sides may not compute the same thing. See `output` in their replicates."
    if a.items and b.items and a.items != b.items:
        yield f"The ratio is for one iteration, which is {a.items:,} items in A and {b.items:,} in B."


def _circumstances(run: Run) -> dict[str, JsonValue]:
    hardware = run.hardware.model_dump(mode="json", exclude={"load", "cpu", "limits", "memory_bytes", "gpus"})
    hardware["gpus"] = [gpu.model_dump(exclude={"other_processes"}) for gpu in run.hardware.gpus]
    # To the gigabyte, since the kernel's share varies from boot to boot.
    hardware["memory_gigabytes"] = run.hardware.memory_bytes and round(run.hardware.memory_bytes / 1e9)
    parts = {
        "hardware.cpu": run.hardware.cpu.model_dump(mode="json"),
        "hardware": hardware,
        "hardware.limits": run.hardware.limits.model_dump() if run.hardware.limits else {},
        "runtime": run.runtime.model_dump(include={"kind", "base_image_id"}),
        "settings": run.settings.model_dump(exclude={"variables", "modes"}),
        "settings.modes": run.settings.modes,
        "settings.variables": run.settings.variables,
    }
    return {f"{prefix}.{name}": value for prefix, fields in parts.items() for name, value in fields.items()}


def _agree(a: Output, b: Output) -> bool:
    if len(a) != len(b):
        return False
    # The first figure of an array is its size, which is no guide to the size of its values.
    scale = max((abs(value) for value in a[len(a) > 1 :] if value is not None), default=0)
    return all(
        one == other if one is None or other is None else math.isclose(one, other, abs_tol=_OUTPUT_TOLERANCE * scale)
        for one, other in zip(a, b, strict=True)
    )
