"""The provenance that a number leads to, and the commands that reproduce it."""

import shlex
import sys
from collections.abc import Iterable

from pinbench.report.pages.panels import Facts, Origin
from pinbench.report.run_tables import build_title, library_names
from pinbench.results.build import Build, RuntimeInfo
from pinbench.results.hardware import Hardware
from pinbench.results.run import Case, Run, Settings

UNKNOWN_MACHINE = "unknown hardware"


def run_origin(run: Run, file: str, side: str | None = None) -> Origin:
    """`file` is as `reproduce` takes it."""
    facts = {
        "File": file,
        "Setup": run.setup,
        "Measured": f"{run.started:%Y-%m-%d %H:%M} UTC, by pinbench {run.pinbench_version}" if run.started else None,
        "Imported": f"{run.imported.format}, with the SHA-256 {run.imported.sha256}" if run.imported else None,
        **build_facts(run.build),
        **machine_facts(run.hardware, run.settings, run.runtime),
        "Warnings": "\n".join([*run.warnings, *["The run is unfinished."] * (not run.complete)]),
        "To reproduce": None if run.build.recipe else "It has no pins, so it cannot be rebuilt.",
    }
    if run.imported:
        commands = [shlex.join(["pinbench", "import", as_argument(run.imported.file or "-"), *run.imported.options])]
    else:
        commands = [shlex.join(["pinbench", "reproduce", as_argument(file)])] if run.build.recipe else []
    return Origin(f"{side}: " * bool(side) + build_title(run.build), stated(facts.items()), tuple(commands))


def build_facts(build: Build) -> dict[str, str | None]:
    info = build.commit_info
    return {
        "Commit": build.commit,
        "Subject": f"{info.subject} ({info.committed:%Y-%m-%d})" if info else None,
        "Repository": build.repository,
        "Recipe": build.recipe.digest if build.recipe else None,
        "Python": build.python,
        "Libraries": ", ".join(dict.fromkeys(library_names(build))),
        "Build flags": _assignments(build.flags),
    }


def machine_facts(hardware: Hardware, settings: Settings, runtime: RuntimeInfo) -> dict[str, str | None]:
    chosen = {"device": settings.device, "threads": settings.threads, "cpus": ",".join(map(str, settings.cpus))}
    return {
        "Hardware": machine_name(hardware, settings),
        "CPU": hardware.cpu.signature,
        "Runtime": " ".join(filter(None, (runtime.kind, runtime.image, runtime.image_id))),
        "Settings": _assignments({name: str(value) for name, value in chosen.items() if value} | settings.modes),
        "Variables": _assignments(settings.variables),
    }


def machine_name(hardware: Hardware, settings: Settings) -> str:
    """A virtual machine's model name often hides which CPU it is, so this has the model's number too."""
    cpu = hardware.cpu
    numbers = [word for word in (cpu.signature or "").split() if word.isdecimal()]
    parts = [
        *(gpu.model for gpu in hardware.gpus if settings.is_gpu),
        cpu.model and cpu.model + f" ({'/'.join(numbers)})" * bool(numbers),
        cpu.cores and f"{cpu.cores} core{'s' * (cpu.cores > 1)}",
    ]
    return ", ".join(part for part in parts if part) or UNKNOWN_MACHINE


def case_facts(case: Case) -> Facts:
    facts = {"Fingerprint": case.fingerprint, "Processes": str(len(case.replicates) or "")}
    return stated(facts.items())


def stated(facts: Iterable[tuple[str, str | None]]) -> Facts:
    """Thousands of runs repeat most of their facts."""
    return tuple((name, sys.intern(value)) for name, value in facts if value)


def as_argument(file: str) -> str:
    return f"./{file}" if file.startswith("-") and file != "-" else file


def _assignments(values: dict[str, str]) -> str:
    return " ".join(f"{name}={value}" for name, value in values.items())
