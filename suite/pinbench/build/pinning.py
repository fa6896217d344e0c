"""The locks that a command's setups are compiled with and run on. They share every pin that they can."""

import dataclasses
import datetime
import functools
import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from pinbench.build.conda_releases import CondaRelease
from pinbench.build.listed_pins import ListedPins
from pinbench.build.listings import Listing
from pinbench.build.origins import EraSource, ProjectSource
from pinbench.build.own_requirements import from_index, requirements_of
from pinbench.build.project_locks import Entry, ProjectLock, locked_sdist, suitable_pythons, wheel_pythons
from pinbench.build.pythons import SNAPSHOT_DAY, Period, best_python, feature_release, minor, share_pythons
from pinbench.build.releases import companion_of
from pinbench.build.requirements import (
    UserPins,
    applies,
    conda_name,
    exact_version,
    is_requirement,
    of_extras,
    requirement_name,
)
from pinbench.build.resolve import Resolved
from pinbench.build.solve import WHEEL_RUNTIME, Limits, UnsolvableError, Versions, conda_pins, wheels_of_their_time
from pinbench.build.sources import SdistTree
from pinbench.build.target_locks import links_of, of_conda_release, of_locked_conda_package, varied
from pinbench.build.targets import ANY_PACKAGE, PYPI, Release
from pinbench.build.wheels import PypiRelease, WheelFacts, find_pypi_release, wheel_facts
from pinbench.build.workload_packages import with_workload_packages
from pinbench.request.setup import SetupOptions
from pinbench.results.recipe import CondaPin, Lock, Pin
from pinbench.system.errors import BuildError, TransientBuildError
from pinbench.system.platforms import PLATFORM

_BLAS = "libopenblas ==0.3.30 pthreads*"
_TOOLS = (
    # Old Pythons' headers include crypt.h, which the sysroot lacks.
    *(f"sysroot_{PLATFORM.conda_subdir}=2.17", "libxcrypt"),
    *("make", "cmake<4", "ninja", "pkg-config", "ccache", "patchelf", "openblas", _BLAS),
)
# For the minor version of Python from which it is used. Newer compilers refuse older code.
_GCC = {6: "7", 8: "9", 10: "11", 12: "13"}


@dataclass(frozen=True)
class Unbuilt:
    """A package that a project locks, and that must be built like the project itself."""

    entry: Entry
    resolved: Resolved
    """As if it were a setup of its own."""
    path: str | None
    """Inside the project."""


@dataclass(frozen=True)
class Needs:
    """What one setup asks of the package index, to run or to be compiled."""

    python: str
    date: datetime.date
    requirements: Sequence[str]
    lock: ProjectLock | None = None
    """The project's own, on this Python. What it settles is neither shared with others nor taken from them."""
    built: Sequence[str] = ()
    """Packages that are built from source or come from elsewhere, and so are never taken from the index."""
    taken: Sequence[Pin] = ()
    """Those of them that --index has."""

    @property
    def open_requirements(self) -> list[str]:
        stated = [*self.requirements, *(entry.requirement for entry in (self.lock.installed if self.lock else ()))]
        return [
            text
            for text in stated
            if is_requirement(text)
            and requirement_name(text) not in self.built
            and not (self.lock and self.lock.settles(requirement_name(text)))
        ]


class SharedWheels:
    """Oldest first, setups join a group for as long as one solution serves them all."""

    def __init__(self, needs: Sequence[Needs]) -> None:
        self._groups: list[tuple[Needs, Versions]] = []
        for python in dict.fromkeys(each.python for each in needs):
            members = sorted((each for each in needs if each.python == python), key=lambda each: each.date)
            if self._start_group(members):
                continue
            current: list[Needs] = []
            for member in members:
                if current and self._solve(_joined([*current, member])) is None:
                    self._start_group(current)
                    current = []
                current.append(member)
            self._start_group(current)

    def pins(self, needs: Needs, extras: UserPins, preferred: Versions | None = None) -> list[Pin]:
        """Also for a setup that came later. --with changes its own setup alone, since that may be the experiment."""
        groups = [group for group in self._groups if group[0].python == needs.python] or self._groups
        group, versions = min(groups, key=lambda group: _unmet(needs, group[1]), default=(needs, {}))
        favoured = {
            name: version for name, version in {**versions, **(preferred or {})}.items() if name not in extras.pypi
        }
        date = group.date if group.python == needs.python else needs.date
        if needs.lock:
            return _locked_pins(dataclasses.replace(needs, date=date), needs.lock.under(extras), extras, favoured)
        wanted = [text for text in extras.over_pypi(needs.requirements) if requirement_name(text) not in needs.built]
        limits = Limits(excludes=sorted({*extras.conda_names, *needs.built}))
        return wheels_of_their_time(wanted, needs.python, date, favoured, limits)

    def _start_group(self, members: Sequence[Needs]) -> bool:
        needs = _joined(members)
        versions = self._solve(needs)
        if versions is not None:
            self._groups.append((needs, versions))
        return versions is not None

    def _solve(self, needs: Needs) -> Versions | None:
        favoured = self._groups[-1][1] if self._groups else {}
        try:
            return versions_of(wheels_of_their_time(needs.requirements, needs.python, needs.date, favoured))
        except UnsolvableError:
            return None


def _locked_pins(needs: Needs, lock: ProjectLock, extras: UserPins, favoured: Versions) -> list[Pin]:
    wanted = [*extras.over_pypi(needs.requirements), *(entry.requirement for entry in lock.installed)]
    wanted = [text for text in wanted if applies(text, needs.python) and requirement_name(text) not in needs.built]
    lock.check_from_index(map(requirement_name, wanted))
    limits = dataclasses.replace(lock.limits(wanted), excludes=sorted({*extras.conda_names, *needs.built}))
    favoured = {name: version for name, version in favoured.items() if not lock.settles(name)}
    try:
        pins = wheels_of_their_time(wanted, needs.python, needs.date, favoured, limits)
    except UnsolvableError as error:
        raise UnsolvableError(
            f"What {lock.file} locks cannot be installed. {str(error).rstrip()}\n"
            "If the lock is out of date, lock again. --with NAME==VERSION or --with conda:NAME replaces one package."
        ) from None
    lock.check_from_index(pin.name for pin in pins)
    return pins


def versions_of(pins: Sequence[Pin]) -> dict[str, str]:
    return {pin.name: pin.version for pin in pins}


def unshared_pins(locks: Sequence[Lock]) -> dict[str, list[str]]:
    """The packages that are at several versions among these locks."""
    found: dict[str, dict[str, None]] = {}
    for lock in locks:
        # A wheel hides the conda package of its name.
        for pin in {canonicalize_name(pin.name): pin for pin in (*lock.conda, *lock.wheels)}.values():
            found.setdefault(pin.name, {})[pin.version] = None
    first = {"python", *(pin.name for lock in locks for pin in lock.wheels)}
    names = sorted(found, key=lambda name: (name != "python", name not in first))
    return {name: list(found[name]) for name in names if len(found[name]) > 1}


def _joined(members: Sequence[Needs]) -> Needs:
    requirements = sorted({text for each in members for text in each.open_requirements})
    return Needs(members[0].python, members[0].date, requirements)


def _unmet(needs: Needs, versions: Versions) -> int:
    found = ((Requirement(text), versions.get(requirement_name(text))) for text in needs.open_requirements)
    return sum(not (version and wanted.specifier.contains(version, prereleases=True)) for wanted, version in found)


class Pinner:
    """Setups that come later, as in a bisection, get the pins of the first ones wherever they can."""

    def __init__(self, setups: Sequence[Resolved]) -> None:
        self.unlocked = [resolved for resolved in setups if _period(resolved)]
        """The setups that have no lock of their target's."""
        periods = [period for period in map(_period, self.unlocked) if period]
        self._pythons = list(zip(periods, share_pythons(periods), strict=True))
        self._locked = [each for each in setups if isinstance(each.origin, Release)]
        self._wheels = SharedWheels([])
        locked = (each.target.file.locks[each.origin.lock] for each in setups if isinstance(each.origin, Release))
        self._dates_of_locks = [lock.date for lock in locked if lock.date]

    def python(self, resolved: Resolved) -> str:
        period = _period(resolved)
        if resolved.extras.python or not period:
            return resolved.extras.python or resolved.target.lock(_lock_name(resolved)).python
        # Beside a locked release of its target, or the last step of a range would change the interpreter too.
        own = [self.python(each) for each in self._locked if each.setup.target == resolved.setup.target]
        own += [python for other, python in self._pythons if other == period]
        return next(
            (each for each in (*own, *(each for _, each in self._pythons)) if each in period.pythons),
            best_python(period),
        )

    def share(self, wheels: Sequence[tuple[Resolved, WheelFacts]]) -> None:
        self._wheels = SharedWheels([self._run_needs(resolved, facts) for resolved, facts in wheels])

    def toolchain(self, resolved: Resolved) -> tuple[Lock, list[Pin]]:
        """The lock, and the Python packages that go on top of it."""
        origin = resolved.origin
        if isinstance(origin, EraSource):
            name = origin.era_variant.toolchain
            extras = UserPins(None, resolved.extras.conda, {})
            return varied(resolved.target, name, extras, resolved.target.file.locks[name].pypi, origin.tree.date), []
        gcc = _GCC[max(first for first in _GCC if first <= minor(self.python(resolved)))]
        compilers = [f"{name}_impl_{PLATFORM.conda_subdir}={gcc}" for name in ("gcc", "gxx", "gfortran")]
        own_tools = resolved.unlocked.tools if resolved.unlocked else []
        lock = Lock(conda=self._conda(resolved, [*compilers, *_TOOLS], own_tools), wheels=[])
        needs, own = self._tool_needs(resolved), self._own_lock(resolved)
        # An extension is compiled against the NumPy that it will run on, where its build allows that.
        asked = set(map(requirement_name, needs.requirements)) - {"pip", "setuptools", "wheel"}
        held = own.limits(needs.requirements).constraints if own else ()
        locked = {requirement_name(text): exact_version(text) for text in held}
        preferred = {name: version for name, version in locked.items() if version and name in asked}
        # What --index has is for running, and the solver does not know of it.
        taken = from_index(list(resolved.extras.pypi.values()), needs.python, resolved.setup.options.index)
        needs = dataclasses.replace(needs, built=[pin.name for pin in taken])
        return lock, self._tools.pins(needs, resolved.extras, preferred)

    def unbuilt(self, resolved: Resolved, facts: WheelFacts | None) -> Iterator[Unbuilt]:
        project, setup, extras, python = resolved.origin, resolved.setup, resolved.extras, self.python(resolved)
        if isinstance(project, Listing):
            tools = tuple(f"conda:{spec}" for spec in extras.conda.values())
            options = dataclasses.replace(setup.options, python=python, with_=tools)
            yield from (_of_sdist(resolved, options, *each) for each in _listed(resolved, project).unbuilt(python))
        if not (facts and isinstance(project, ProjectSource) and (lock := self._own_lock(resolved))):
            return
        options = dataclasses.replace(setup.options, python=python, patch=())
        for entry in lock.without([facts.name]).under(extras).wanted(extras):
            path = entry.elsewhere and posixpath.normpath(entry.elsewhere.removeprefix("file:"))
            is_root = path == "." and project.folder
            if path and (is_root or any(f"{each}/".startswith(f"{path}/") for each in project.tree.paths)):
                own = dataclasses.replace(setup, variant=path, options=options)
                yield Unbuilt(entry, Resolved(own, resolved.target, None, project.part(path)), path)
            elif from_index([entry.requirement], python, options.index):
                continue
            elif entry.version and feature_release(python) not in wheel_pythons(entry) and (pin := locked_sdist(entry)):
                yield _of_sdist(resolved, options, entry, pin)

    def lock(self, resolved: Resolved, facts: WheelFacts | None, built: Sequence[tuple[Entry, Pin]] = ()) -> Lock:
        """`facts` are those of the framework's wheel, where it has one. `built` answers `unbuilt`."""
        own = {facts.name if facts else resolved.target.module, *(wheel.name for _, wheel in built)}
        own |= {resolved.target.name} if resolved.target != ANY_PACKAGE else set()
        # One date for all setups, so that they get the same versions.
        date = min([*(period.date for period, _ in self._pythons), *self._dates_of_locks], default=SNAPSHOT_DAY)
        if isinstance(resolved.origin, Listing):
            lock = _listed(resolved, resolved.origin).lock(self.python(resolved), date, [pin for _, pin in built])
        else:
            lock = self._own_pins(resolved, facts, [(entry, wheel_facts(pin)) for entry, pin in built])
        lock, left_out = with_workload_packages(lock, resolved, own, date), resolved.extras.left_out
        conda = [pin for pin in lock.conda if f"conda:{pin.name}" not in left_out]
        return lock.model_copy(update={"conda": conda, "wheels": [x for x in lock.wheels if x.name not in left_out]})

    def _own_pins(
        self, resolved: Resolved, facts: WheelFacts | None, built: Sequence[tuple[Entry, WheelFacts]]
    ) -> Lock:
        target, origin, extras = resolved.target, resolved.origin, resolved.extras
        if isinstance(origin, CondaRelease):
            return of_conda_release(resolved, origin, self.python(resolved))
        if not facts:
            return of_locked_conda_package(target, _lock_name(resolved), extras)
        if isinstance(origin, Release):
            date = find_pypi_release(facts.name, facts.version).date if extras else datetime.date.min
            # A lock may ask for one of the framework's own extras, as tensorflow[and-cuda].
            own = [text for text in target.file.locks[origin.lock].pypi if requirement_name(text) == facts.name]
            lock = varied(target, origin.lock, extras, [*facts.requirements, *own], date)
            return lock.model_copy(update={"wheels": [pin for pin in lock.wheels if pin.name != facts.name]})
        if isinstance(origin, EraSource):
            name = _lock_name(resolved)
            loose = list(map(requirement_name, target.file.locks[name].pypi))
            return varied(target, name, extras, loose, origin.tree.date)
        needs = self._run_needs(resolved, facts, built)
        wheels = [*self._wheels.pins(needs, extras), *needs.taken]
        own_conda = [*(resolved.unlocked.conda if resolved.unlocked else ()), *resolved.workload_conda]
        return Lock(
            conda=self._conda(resolved, [_BLAS] * ("libblas" not in map(conda_name, own_conda)), own_conda),
            wheels=[pin for pin in wheels if pin.name != facts.name],
            links=links_of(resolved, needs.python),
        )

    @functools.cached_property
    def _tools(self) -> SharedWheels:
        return SharedWheels([self._tool_needs(each) for each in self.unlocked if each.project])

    def _tool_needs(self, resolved: Resolved) -> Needs:
        assert resolved.project
        return self._needs(resolved, resolved.project.build_requirements)

    def _run_needs(
        self, resolved: Resolved, facts: WheelFacts, built: Sequence[tuple[Entry, WheelFacts]] = ()
    ) -> Needs:
        loose = resolved.project.loose_requirements if resolved.project else []
        lock, extras = self._own_lock(resolved), resolved.extras
        locked = lock.without([facts.name]).under(extras).wanted(extras) if lock else []
        stated, taken = requirements_of(resolved, facts, feature_release(self.python(resolved)), locked)
        conda = map(conda_name, resolved.unlocked.conda if resolved.unlocked else ())
        elsewhere = sorted({*(pin.name for pin in taken), *conda, *[facts.name] * bool(taken)})
        needs = dataclasses.replace(self._needs(resolved, [*stated, *loose]), taken=taken)
        if not lock:
            return dataclasses.replace(needs, built=elsewhere)
        requirements = [*needs.requirements, *of_extras(facts.all_requirements, lock.own_extras, needs.python)]
        for entry, wheel in built:
            requirements += [*wheel.requirements, *of_extras(wheel.all_requirements, entry.extras, needs.python)]
        # `pip freeze` lists the project itself, too.
        names = sorted({facts.name, *elsewhere, *(name for entry, wheel in built for name in (entry.name, wheel.name))})
        return dataclasses.replace(needs, requirements=requirements, lock=lock.without(names), built=names)

    def _own_lock(self, resolved: Resolved) -> ProjectLock | None:
        lock = resolved.project.lock if resolved.project else None
        python = feature_release(self.python(resolved))
        if lock and python not in lock.pythons:
            raise BuildError(
                f"{lock.file} of {resolved.setup.build_name} is not for Python {python} on {PLATFORM.title}. "
                + (f"Give --python one of {', '.join(lock.pythons)}." if lock.pythons else "Lock it for that too.")
            )
        return lock and lock.on(python)

    def _needs(self, resolved: Resolved, requirements: Sequence[str]) -> Needs:
        period = _period(resolved)
        assert period
        return Needs(feature_release(self.python(resolved)), period.date, requirements)

    def _conda(self, resolved: Resolved, if_compiled: Sequence[str], always: Sequence[str]) -> list[CondaPin]:
        more = if_compiled if resolved.project and resolved.project.needs_compiler else ()
        specs = [f"python={self.python(resolved)}", *WHEEL_RUNTIME, *more, *always]
        return conda_pins(resolved.extras.over_conda(specs), latest=bool(resolved.extras.conda))


def _listed(resolved: Resolved, listing: Listing) -> ListedPins:
    return ListedPins(listing, resolved.extras, resolved.setup.options.index)


def _of_sdist(resolved: Resolved, options: SetupOptions, entry: Entry, sdist: tuple[Pin, datetime.date]) -> Unbuilt:
    own = dataclasses.replace(resolved.setup, target=PYPI, variant=entry.name, ref=entry.version, options=options)
    return Unbuilt(entry, Resolved(own, resolved.target, None, ProjectSource(SdistTree(*sdist), {}, [], None)), None)


def _lock_name(resolved: Resolved) -> str:
    origin = resolved.origin
    assert isinstance(origin, Release | EraSource)
    return origin.lock if isinstance(origin, Release) else origin.era_variant.lock


def _period(resolved: Resolved) -> Period | None:
    origin, python = resolved.origin, resolved.extras.python
    if isinstance(origin, PypiRelease):
        name, pythons = resolved.unlocked and resolved.unlocked.companion, origin.wheel_pythons
        companion = companion_of(name, origin.version, resolved.setup.options.index) if name else None
        pythons = [each for each in pythons if not companion or each in companion.wheel_pythons] or pythons
        return Period(origin.date, [python] if python else pythons)
    if isinstance(origin, CondaRelease):
        return Period(origin.date, [python] if python else origin.pythons)
    if isinstance(origin, Listing):
        return _listed(resolved, origin).period
    if not (project := resolved.project):
        return None
    period = project.period
    if python:
        return Period(period.date, [python])
    try:
        lock = project.lock
    except TransientBuildError:
        raise
    except BuildError:  # raised again when this setup's turn comes
        return period
    if not lock:
        return period
    return Period(period.date, suitable_pythons(lock, resolved.extras, period.pythons, project.requires_python))
