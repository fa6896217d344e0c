"""What the commands that measure share: the result's default name, and the dry run."""

import datetime
import json
import re
import secrets
import shlex
from collections.abc import Sequence
from pathlib import Path

from pinbench.builds.origins import EraSource, Source
from pinbench.builds.pinning import Pinner
from pinbench.builds.resolve import Resolved
from pinbench.builds.targets import Release
from pinbench.measure.side import PlannedSide
from pinbench.report import terminal


def default_output(name: str) -> Path:
    readable = re.sub(r"[^\w.]+", "-", name)[:60].strip("-")
    return Path("results") / f"{datetime.datetime.now():%Y%m%d-%H%M%S}-{readable}-{secrets.token_hex(2)}.json"


def print_build_plans(builds: Sequence[Resolved]) -> None:
    pinner = Pinner(builds)
    for resolved in builds:
        _print_build_plan(resolved, pinner)


def print_plan(sides: Sequence[PlannedSide], as_json: bool) -> None:
    pinner = Pinner([side.resolved for side in sides])
    if as_json:
        setups = [_planned(side, pinner) for side in sides]
        print(json.dumps({"kind": "dry-run", "schema_version": 1, "setups": setups}, indent=1))
        return
    for side in sides:
        _print_build_plan(side.resolved, pinner)
        terminal.line(f"  threads: {side.settings.threads}, on CPUs {','.join(map(str, side.settings.cpus))}")
        modes = (f"{name}={value}" for name, value in side.settings.modes.items())
        terminal.line(f"  settings: {', '.join([f'device {side.settings.device}', *modes])}")
        for task in side.known_tasks:
            terminal.line(f"  case: {task.label}" + (f"; unsupported: {task.refusal}" if task.refusal else ""))
        for folder in side.selection.asv_folders:
            terminal.line(f"  cases: those of {folder.path}, which only the build can list")


def _print_build_plan(resolved: Resolved, pinner: Pinner) -> None:
    terminal.line(resolved.setup.recorded(), "bold")
    for name, value in _build_plan(resolved, pinner).items():
        terminal.line(f"  {name}: {value}")


def _build_plan(resolved: Resolved, pinner: Pinner) -> dict[str, str]:
    origin = resolved.origin
    if not origin:
        return {"build": "none; measured as it is, and recorded as unpinned"}
    python = pinner.python(resolved)
    facts: dict[str, str | None]
    if isinstance(origin, Source):
        tree = origin.tree
        facts = {
            "build": f"compiled from {tree.sdist.file if tree.sdist else tree.location}",
            "commit": tree.commit,
            "uncommitted changes": tree.diff_sha256,
            "era": origin.era.name if isinstance(origin, EraSource) else None,
            "flags": shlex.join(f"{name}={value}" for name, value in origin.flags.items()),
            "patches": ", ".join(patch.name for patch in origin.patches),
        }
    elif isinstance(origin, Release):
        facts = {
            "build": origin.wheel.file if origin.wheel else f"conda-forge's {origin.version}",
            "commit": origin.commit,
        }
    else:
        wheel = origin.wheel(python)
        facts = {"build": wheel.file if wheel else None}
    return {name: value for name, value in (facts | {"variant": resolved.variant, "python": python}).items() if value}


def _planned(side: PlannedSide, pinner: Pinner) -> dict[str, object]:
    return {
        "setup": side.resolved.setup.recorded(),
        **_build_plan(side.resolved, pinner),
        "cases": [{"workload": task.workload.name, "params": task.params} for task in side.known_tasks],
    }
