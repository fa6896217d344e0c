"""How the circumstances of two runs, and the counts of two cases, differ."""

from collections.abc import Iterator

from pydantic import JsonValue

from pinbench.results.comparison import Difference
from pinbench.results.run import Case, Run

Facts = dict[str, JsonValue]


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
