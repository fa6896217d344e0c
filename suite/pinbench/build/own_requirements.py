"""What a framework's wheel needs beyond its metadata, and which of its needs only --index has."""

from collections.abc import Sequence

from packaging.version import Version

from pinbench.build.project_locks import Entry
from pinbench.build.releases import companion_of
from pinbench.build.requirements import applies, as_version, exact_version, of_extras, requirement_name, spellings
from pinbench.build.resolve import Resolved
from pinbench.build.targets import PYPI
from pinbench.build.wheels import WheelFacts, index_releases, wheel_facts
from pinbench.results.recipe import Pin
from pinbench.system.errors import BuildError


def requirements_of(
    resolved: Resolved, facts: WheelFacts, python: str, locked: Sequence[Entry] = ()
) -> tuple[list[str], list[Pin]]:
    """Those to solve on PyPI, and the wheels that are taken from --index. `locked` are those of a project's lock."""
    stretch, index = resolved.unlocked, resolved.setup.options.index
    wanted = [*facts.requirements, *(resolved.target.file.requires if resolved.setup.target != PYPI else ())]
    if stretch:
        wanted += of_extras(facts.all_requirements, stretch.extras, python)
    # Left open, releases would share one companion, and a change in it would be missed.
    if stretch and stretch.companion and (release := companion_of(stretch.companion, Version(facts.version), index)):
        wanted.append(f"{stretch.companion}=={release.version}")
    exact = resolved.extras.over_pypi([*(entry.requirement for entry in locked), *wanted])
    taken = from_index([text for text in exact if applies(text, python)], python, index)
    hashes = {entry.name: entry.hashes for entry in locked if entry.hashes}
    for pin in (pin for pin in taken if pin.sha256 not in hashes.get(pin.name, [pin.sha256])):
        raise BuildError(
            f"--index has {pin.file} with a hash that the project's lock lacks. Give the lock's own index."
        )
    return [*wanted, *(text for pin in taken for text in wheel_facts(pin).requirements)], taken


def from_index(requirements: Sequence[str], python: str, index: str | None) -> list[Pin]:
    """Only at an exact version, as a nightly asks for its siblings. So the index cannot stand in for any package."""
    taken: dict[str, Pin] = {}
    for text in requirements:
        name, version = requirement_name(text), as_version(exact_version(text))
        releases = index_releases(name, index) if index and version else []
        for wheel in filter(None, (each.wheel(python) for each in releases if version in spellings(each.version))):
            taken.setdefault(name, wheel)
    return list(taken.values())
