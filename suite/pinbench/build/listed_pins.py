"""The files of an environment's packages. An exact version stands as it is listed, and only what is open is solved."""

import dataclasses
import datetime
import functools
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from pydantic import TypeAdapter

from pinbench.build.index import published_files
from pinbench.build.listings import Listing
from pinbench.build.project_locks import Entry, ProjectLock, locked_sdist, suitable_pythons
from pinbench.build.pythons import SNAPSHOT_DAY, Period, feature_release, likely_pythons
from pinbench.build.requirements import UserPins, applies, as_version, is_requirement, of_extras, requirement_name
from pinbench.build.solve import (
    WHEEL_RUNTIME,
    Limits,
    UnsolvableError,
    conda_pins,
    kept_solution,
    newest_conda_pin,
    wheels_of_their_time,
)
from pinbench.build.wheels import PypiRelease, index_releases, pypi_releases, wheel_facts
from pinbench.results.recipe import CondaPin, Lock, Pin
from pinbench.system import progress
from pinbench.system.errors import BuildError, nearest
from pinbench.system.platforms import PLATFORM

_PIN = TypeAdapter[Pin | None](Pin | None)
_LOOK_UPS_AT_ONCE = 8


@dataclasses.dataclass(frozen=True)
class ListedPins:
    listing: Listing
    extras: UserPins
    index: str | None

    @property
    def period(self) -> Period:
        """It is as old as its newest package."""
        lock, python = self.listing.lock, self.extras.python or self.listing.python
        entries = [entry for entry in self._entries(lock) if entry.version]
        own = {each.name: self._release(each.name, each.version) for each in entries if self._in_index(each.name)}
        exact = sorted({(entry.name, str(entry.version)) for entry in entries if entry.name not in own})
        date = kept_solution(["newest", exact], TypeAdapter(datetime.date), functools.partial(_newest_date, exact))
        if python:
            return Period(date, [python])
        served = [each for each in lock.pythons if all(release.wheel_file(each) for release in own.values() if release)]
        lock = dataclasses.replace(lock.without(own), pythons=served or lock.pythons)
        asked = {name: text for name, text in self.extras.pypi.items() if name not in own}
        extras = dataclasses.replace(self.extras, pypi=asked)
        return Period(date, suitable_pythons(lock, extras, likely_pythons(date, None), None))

    def unbuilt(self, python: str) -> Iterator[tuple[Entry, tuple[Pin, datetime.date]]]:
        """Those that have no wheel, each with its source distribution."""
        lock = self._lock(python)
        for entry in (each for each in self._entries(lock) if each.version and not self._wheel(each, python)):
            if sdist := locked_sdist(entry):
                yield entry, sdist
            # Poetry's older locks do not say that a package is for another system.
            elif not (entry in lock.offered and not entry.is_constraint and self._release(entry.name, entry.version)):
                raise self._lack(entry, python)

    def lock(self, python: str, date: datetime.date, built: Sequence[Pin]) -> Lock:
        lock, conda = self._lock(python), self._conda(python)
        entries = self._entries(lock)
        exact = [pin for entry in entries if entry.version and (pin := self._wheel(entry, python))]
        settled = {pin.name: pin for pin in (*exact, *built)}
        stated = [*(entry.requirement for entry in lock.installed), *self.extras.pypi.values()]
        needed = [text for texts in needs_of(settled, python, stated).values() for text in texts]
        elsewhere = {*(canonicalize_name(pin.name) for pin in self.listing.conda), *self.extras.conda_names}
        elsewhere |= {*self.extras.left_out, *lock.members}
        wanted = [*stated, *(entry.requirement for entry in entries if not entry.version), *needed]
        wanted = [text for text in wanted if requirement_name(text) not in {*settled, *elsewhere}]
        if not wanted:
            return Lock(conda=conda, wheels=sorted(exact, key=lambda pin: pin.name))
        unpublished = {pin.name for pin in built} | {pin.name for pin in exact if self._in_index(pin.name)}
        limits = lock.without(settled).limits(wanted)
        held = [f"{name}=={pin.version}" for name, pin in settled.items() if name not in unpublished]
        limits = Limits(sorted([*limits.constraints, *held]), (), sorted(elsewhere | unpublished), limits.hashes)
        solved = wheels_of_their_time(wanted, feature_release(python), date, {}, limits)
        wheels = [*exact, *(pin for pin in solved if pin.name not in settled)]
        return Lock(conda=conda, wheels=sorted(wheels, key=lambda pin: pin.name))

    def _lock(self, python: str) -> ProjectLock:
        lock = self.listing.lock
        if feature_release(python) not in lock.pythons:
            advice = f"Give --python one of {', '.join(lock.pythons)}." if lock.pythons else "Lock it for that too."
            raise BuildError(f"{lock.file} is not for Python {python} on {PLATFORM.title}. {advice}")
        return lock.on(feature_release(python)).under(self.extras)

    def _entries(self, lock: ProjectLock) -> list[Entry]:
        asked = {name: Entry(text) for name, text in self.extras.pypi.items()}
        return list((asked | {each.name: each for each in lock.under(self.extras).wanted(self.extras)}).values())

    def _conda(self, python: str) -> list[CondaPin]:
        if listed := {pin.name: pin for pin in self.listing.conda}:
            specs = dict(self.extras.conda)
            if python not in (listed["python"].version, feature_release(listed["python"].version)):
                specs["python"] = f"python {python}.* *cp*"
            return list((listed | {name: newest_conda_pin(spec) for name, spec in specs.items()}).values())
        try:
            return conda_pins(self.extras.over_conda([f"python={python}", *WHEEL_RUNTIME]), bool(self.extras.conda))
        except UnsolvableError as error:
            raise UnsolvableError(f"{error}\n--python {feature_release(python)} takes its newest release.") from None

    def _wheel(self, entry: Entry, python: str) -> Pin | None:
        def look_up() -> Pin | None:
            release = self._release(entry.name, entry.version)
            if release and entry.hashes:  # a folder of wheels states no hashes
                files = [file for file in release.files if file.digests.get("sha256") in (None, *entry.hashes)]
                release = dataclasses.replace(release, files=files)
            pin = release.wheel(python) if release else None
            return pin if pin and (not entry.hashes or pin.sha256 in entry.hashes) else None

        key = ["wheel", entry.name, entry.version, sorted(entry.hashes), feature_release(python)]
        return look_up() if self._in_index(entry.name) else kept_solution(key, _PIN, look_up)

    def _in_index(self, name: str) -> list[PypiRelease]:
        return index_releases(name, self.index) if self.index else []

    def _release(self, name: str, version: str | None) -> PypiRelease | None:
        return find_release(name, version, self.index)

    def _lack(self, entry: Entry, python: str) -> BuildError:
        name, lock = entry.name, self.listing.lock
        release, releases = self._release(name, entry.version), pypi_releases(name, self.index)
        if not releases:
            cause = "and the index has no such package. Check its name, or give its index with --index."
        elif not release:
            advice = nearest(str(entry.version), (str(each.version) for each in reversed(releases)))
            cause = f"which the index lacks. {advice} --index adds another index."
        elif entry.hashes and (release.wheel_file(python) or release.sdist):
            cause = "with hashes that none of the index's files for this Python has. Use the index that it came from."
        else:
            cause = f"which has no source, and no wheel for Python {python} on Linux. --without {name} leaves it out."
        asker = entry.line or (lock.file if entry in (*lock.installed, *lock.offered) else "--with")
        return BuildError(f"{asker} asks for {name} {entry.version}, {cause}")


def find_release(name: str, version: str | None, index: str | None) -> PypiRelease | None:
    """Exactly that one. The usual index is not asked for what `index` has."""
    wanted = as_version(version)
    own = index_releases(name, index) if index else []
    for release in (each for each in own if wanted in (each.version, as_version(each.version.public))):
        return release
    return next((each for each in pypi_releases(name) if each.version == wanted), None)


def needs_of(wheels: Mapping[str, Pin], python: str, stated: Sequence[str] = ()) -> dict[str, list[str]]:
    """What each asks for on this Python, with the extras that the others or `stated` ask of it."""
    needs = {name: list(_requirements(pin, feature_release(python), frozenset())) for name, pin in wheels.items()}
    waiting, asked = [*stated, *(text for texts in needs.values() for text in texts)], set[tuple[str, frozenset[str]]]()
    while waiting:
        text = waiting.pop()
        if "[" in text and (key := (requirement_name(text), frozenset(Requirement(text).extras))) not in asked:
            asked.add(key)
            more = _requirements(wheels[key[0]], feature_release(python), key[1]) if key[0] in wheels and key[1] else []
            needs.get(key[0], []).extend(more)
            waiting += more
    return needs


@functools.cache
def _requirements(pin: Pin, python: str, extras: frozenset[str]) -> list[str]:
    texts = list(filter(is_requirement, wheel_facts(pin).all_requirements))
    return list(of_extras(texts, extras, python)) if extras else [text for text in texts if applies(text, python)]


def _newest_date(exact: Sequence[tuple[str, str]]) -> datetime.date:
    progress.status(f"Looking up {len(exact)} packages", progress.PACKAGES)
    with ThreadPoolExecutor(_LOOK_UPS_AT_ONCE) as pool:
        listed = list(pool.map(published_files, (name for name, _ in exact)))
    times = (
        [file.upload_time for file in files if file.upload_time and as_version(file.version) == as_version(version)]
        for files, (_, version) in zip(listed, exact, strict=True)
    )
    return max((min(each).date() for each in times if each), default=SNAPSHOT_DAY)
