"""The builds that a cluster makes before, and beside, a job that measures."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence

from pinbench.fleet.cluster import Work
from pinbench.fleet.node import build_ahead
from pinbench.measure.side import PlannedSide
from pinbench.runtimes.runtime import Runtime
from pinbench.system.privacy import scrub


def build_work(setup: str, beside: Sequence[str], runtime: Runtime, sbatch: Mapping[str, object]) -> Work:
    return Work(f"building {scrub(setup)}", functools.partial(build_ahead, setup, beside, runtime), sbatch)


def build_names(sides: Sequence[PlannedSide]) -> tuple[str, ...]:
    """Without their settings, so that jobs which differ only in those wait for the same builds."""
    names = []
    for resolved in (side.resolved for side in sides if side.resolved.origin):
        setup = resolved.fixed_setup
        options = dataclasses.replace(setup.options, device=None, threads=None, set=())
        names.append(
            str(dataclasses.replace(setup, variables={}, variant=resolved.variant, options=options).standalone())
        )
    return tuple(dict.fromkeys(names))


def with_gpus(sbatch: Mapping[str, object], sides: Sequence[PlannedSide]) -> dict[str, object]:
    """gpu:1 is the second of the job's cards, so it takes two."""
    devices = [device for side in sides if side.settings.is_gpu for device in side.settings.devices]
    count = max((int(device.partition(":")[2] or 0) + 1 for device in devices), default=0)
    is_asked = any(name.startswith(("gres", "gpus")) for name in sbatch)
    return {**sbatch, "gres": f"gpu:{count}"} if count and not is_asked else dict(sbatch)
