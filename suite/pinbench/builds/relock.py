"""Regenerate the locks from each target.toml: `nox -s lock`, or `nox -s lock -- NAME...` for some."""

import json
import sys
from collections.abc import Collection, Iterator

from packaging.version import Version

from pinbench.builds.downloads import fetch
from pinbench.builds.solve import solve_conda, solve_wheels
from pinbench.builds.targets import Release, Target, all_targets
from pinbench.builds.wheels import inspect_wheel
from pinbench.results.recipe import Lock, Pin
from pinbench.system import progress
from pinbench.system.errors import nearest
from pinbench.system.files import write_atomically


def main(names: Collection[str]) -> None:
    targets = all_targets().values()
    known = [name for target in targets for name in target.file.locks]
    for name in names:
        if name not in known:
            sys.exit(f"There is no lock {name!r}. {nearest(name, known)}")
    for target in targets:
        relock(target, [name for name in target.file.locks if name in names or not names])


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
    bare = Lock(conda=solve_conda(requirements.conda), wheels=[])
    wanted = set(requirements.pypi)
    releases = [
        Release(version=version, variant=variant, commit=None, lock=name, wheel=None)
        for variant, declared in target.file.variants.items()
        for version, lock_name in declared.locks.items()
        if lock_name == name
    ]
    for version, variant, wheel in _wheels(target, requirements.releases, bare.python):
        facts = inspect_wheel(fetch([wheel])[0])
        wanted.update(facts.requirements)
        releases.append(Release(version=version, variant=variant, commit=facts.commit, lock=name, wheel=wheel))
    lock = Lock(conda=bare.conda, wheels=solve_wheels(sorted(wanted), bare.python) if wanted else [])
    text = ",\n".join(f'"{key}": {_row_per_line(pins)}' for key, pins in lock.model_dump().items())
    write_atomically(target.lock_path(name), f"{{\n{text}\n}}\n")
    return releases


def _wheels(target: Target, versions: list[str], python: str) -> Iterator[tuple[str, str, Pin]]:
    for version in versions:
        for name, variant in target.file.variants.items():
            if requirement := variant.wheels.get(version):
                project = requirement.partition("==")[0]
                yield (
                    version,
                    name,
                    next(pin for pin in solve_wheels([requirement], python) if pin.name == project),
                )


def _row_per_line(rows: list[dict[str, object]]) -> str:
    """JSON in which a changed pin is one changed line."""
    return "[" + ",".join(f"\n  {json.dumps(row)}" for row in rows) + "\n]"


if __name__ == "__main__":
    main(sys.argv[1:])
