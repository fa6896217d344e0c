"""The lock of a target's release: the one in its folder with the user's pins, or a conda package's of its date."""

import dataclasses
import datetime
from collections.abc import Sequence

from pinbench.build.conda_releases import CondaRelease
from pinbench.build.pythons import SNAPSHOT_DAY, feature_release
from pinbench.build.requirements import UserPins, conda_name, requirement_name
from pinbench.build.resolve import Resolved
from pinbench.build.solve import conda_pins, conda_pins_of_their_time, wheels_of_their_time
from pinbench.build.targets import Target
from pinbench.results.recipe import Lock
from pinbench.system.errors import UsageError


def varied(target: Target, name: str, extras: UserPins, requirements: Sequence[str], date: datetime.date) -> Lock:
    """A target's own lock, changed no more than the user's pins demand."""
    lock = target.lock(name)
    if not extras:
        return lock
    conda = lock.conda
    if extras.python or extras.conda:
        conda = conda_pins(extras.over_conda(target.file.locks[name].conda), latest=bool(extras.conda))
        conda = [*conda, *(pin for pin in lock.conda if pin.name in map(conda_name, target.file.locks[name].unsolved))]
    favoured = {pin.name: pin.version for pin in lock.wheels if pin.name not in extras.pypi}
    python = Lock(conda=conda, wheels=[]).python
    wanted = [text for text in requirements if all(pin.name != requirement_name(text) for pin in conda)]
    wheels = wheels_of_their_time(extras.over_pypi(wanted), python, date, favoured)
    return Lock(conda=conda, wheels=wheels, links=lock.links)


def of_locked_conda_package(target: Target, name: str, extras: UserPins) -> Lock:
    if not extras:
        return target.lock(name)
    lock, declared = (
        varied(target, name, dataclasses.replace(extras, pypi={}), [], SNAPSHOT_DAY),
        target.file.locks[name],
    )
    return _with_wheels(lock, target, declared.conda, extras.over_pypi(declared.pypi), extras, SNAPSHOT_DAY)


def of_conda_release(resolved: Resolved, release: CondaRelease, python: str) -> Lock:
    stretch, extras = resolved.unlocked, resolved.extras
    assert stretch
    specs, date = [f"python={python}", release.spec, *stretch.conda], release.dates[feature_release(python)]
    if conda_name(release.spec) in extras.conda:
        raise UsageError(f"--with would replace {resolved.setup.build_name} itself. Choose the release with @VERSION.")
    lock = Lock(
        conda=conda_pins_of_their_time(extras.over_conda(specs), date), wheels=[], links=links_of(resolved, python)
    )
    return _with_wheels(lock, resolved.target, specs, extras.over_pypi([]), extras, date)


def links_of(resolved: Resolved, python: str) -> dict[str, str]:
    """{python} is as in the name of its include folder."""
    folder = feature_release(python) + "m" * (feature_release(python) in ("3.6", "3.7"))
    links = resolved.unlocked.links if resolved.unlocked else {}
    return {path.replace("{python}", folder): existing for path, existing in links.items()}


def _with_wheels(
    lock: Lock, target: Target, specs: Sequence[str], wanted: Sequence[str], extras: UserPins, date: datetime.date
) -> Lock:
    extras.check_beside_conda(target.name, specs)
    kept = {pin.name: pin.version for pin in lock.conda if pin.name in map(conda_name, specs)}
    wheels = wheels_of_their_time(wanted, lock.python, date, kept)
    if any(pin.name == target.module != target.name for pin in wheels):
        raise UsageError(f"--with would replace {target.name} by the wheel {target.module}. Write --with conda:NAME.")
    return lock.model_copy(update={"wheels": [pin for pin in wheels if pin.name not in kept]})
