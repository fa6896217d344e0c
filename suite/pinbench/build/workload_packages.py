"""Adding what a workload needs to a build's lock. No package that the build has is changed."""

import datetime
from collections.abc import Collection, Sequence

from packaging.requirements import Requirement

from pinbench.build.requirements import applies, as_version, is_requirement, requirement_name
from pinbench.build.resolve import Resolved
from pinbench.build.solve import CONDA_SNAPSHOT, Limits, UnsolvableError, wheels_of_their_time
from pinbench.results.recipe import Lock
from pinbench.system import progress
from pinbench.system.privacy import without_credentials

# conda-forge's package of that name is not the one that Python imports.
_ONLY_NAMESAKES = {"tzdata", "zstd", "lz4", "bzip2", "sqlite", "readline"}
_KEPT_COMPATIBLE = ("numpy", "scipy")


def with_workload_packages(lock: Lock, resolved: Resolved, own: Collection[str], date: datetime.date) -> Lock:
    """`own` are the packages under test. What the workload imports is of that date, and what runs it is of today."""
    for requirements, day in ((resolved.workload_requirements, date), (resolved.workload_tools, CONDA_SNAPSHOT.date())):
        wanted = [text for text in requirements if applies(text, lock.python) and _is_lacking(text, lock, own)]
        try:
            lock = _with(lock, wanted, own, day)
        except UnsolvableError:
            for text in wanted:
                try:
                    lock = _with(lock, [text], own, day)
                except UnsolvableError:  # if it is imported, that will say so
                    progress.say(
                        f"warning: {without_credentials(text)}, which the workload asks for, is left out: no wheel of "
                        f"it fits {resolved.setup.build_name}. --with may give another."
                    )
    return lock


def _is_lacking(text: str, lock: Lock, own: Collection[str]) -> bool:
    name, versions = requirement_name(text), _installed(lock)
    version = as_version(versions.get(name))
    if version and is_requirement(text) and not Requirement(text).specifier.contains(version, prereleases=True):
        progress.say(f"warning: The workload asks for {text}, and the build keeps its {version}. --with replaces that.")
    return name not in own and name not in versions


def _installed(lock: Lock) -> dict[str, str]:
    conda = (pin for pin in lock.conda if pin.name not in _ONLY_NAMESAKES)
    return {requirement_name(pin.name): pin.version for pin in (*conda, *lock.wheels)}


def _with(lock: Lock, requirements: Sequence[str], own: Collection[str], date: datetime.date) -> Lock:
    held = [*lock.wheels, *(pin for pin in lock.conda if pin.name in _KEPT_COMPATIBLE and pin.name not in own)]
    limits = Limits(constraints=[f"{pin.name}=={pin.version}" for pin in held], excludes=sorted(own))
    added = [
        pin
        for pin in wheels_of_their_time(requirements, lock.python, date, {}, limits)
        if pin.name not in _installed(lock)
    ]
    return (
        lock.model_copy(update={"wheels": sorted([*lock.wheels, *added], key=lambda pin: pin.name)}) if added else lock
    )
