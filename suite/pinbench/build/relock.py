"""Solving a target.toml into its locks."""

import json
from collections.abc import Collection, Iterator

from packaging.version import Version

from pinbench.build.requirements import requirement_name
from pinbench.build.solve import solve_conda, solve_wheels
from pinbench.build.targets import Release, Requirements, Target
from pinbench.build.wheels import wheel_facts
from pinbench.results.recipe import Lock, Pin
from pinbench.system import progress
from pinbench.system.files import write_atomically


def relock(target: Target, names: Collection[str]) -> None:
    """The target's other locks, and the releases that run on them, stay as they are."""
    releases = [release for name in names for release in _write_lock(target, name)]
    path = target.lock_path("releases")
    if names and path.exists():
        releases += [release for release in target.releases if release.lock in target.file.locks.keys() - names]
    if releases:
        variants = list(target.file.variants)
        releases.sort(key=lambda release: (Version(release.version), variants.index(release.variant)))
        write_atomically(path, _row_per_line([release.model_dump() for release in releases]) + "\n")


def _write_lock(target: Target, name: str) -> list[Release]:
    progress.say(f"Locking {target.name}/{name}")
    requirements = target.file.locks[name]
    bare = Lock(conda=solve_conda(requirements.conda, unsolved=requirements.unsolved), wheels=[])
    # No wheel may replace a conda package: NumPy's would bring its own BLAS.
    wanted, provided = set(requirements.pypi), {pin.name for pin in bare.conda}
    releases = [
        Release(version=version, variant=variant, commit=None, lock=name, wheel=None)
        for variant, declared in target.file.variants.items()
        for version, lock_name in declared.locks.items()
        if lock_name == name
    ]
    for version, variant, wheel in _wheels(target, requirements, bare.python):
        facts = wheel_facts(wheel)
        wanted.update(text for text in facts.requirements if requirement_name(text) not in provided)
        releases.append(Release(version=version, variant=variant, commit=facts.commit, lock=name, wheel=wheel))
    provided |= {release.wheel.name for release in releases if release.wheel}
    wheels = [pin for pin in (solve_wheels(sorted(wanted), bare.python) if wanted else []) if pin.name not in provided]
    lock = Lock(conda=bare.conda, wheels=wheels).model_dump(exclude={"links"})
    parts = [f'"{key}": {_row_per_line(pins)}' for key, pins in lock.items()]
    text = ",\n".join(parts + [f'"links": {json.dumps(requirements.links)}'] * bool(requirements.links))
    write_atomically(target.lock_path(name), f"{{\n{text}\n}}\n")
    return releases


def _wheels(target: Target, requirements: Requirements, python: str) -> Iterator[tuple[str, str, Pin]]:
    for version in requirements.releases:
        for name, variant in target.file.variants.items():
            if (wanted := variant.wheels.get(version)) and name in (requirements.variants or [name]):
                yield version, name, solve_wheels([wanted], python, "--no-deps")[0]


def _row_per_line(rows: list[dict[str, object]]) -> str:
    """JSON in which a changed pin is one changed line."""
    return "[" + ",".join(f"\n  {json.dumps(row)}" for row in rows) + "\n]"
