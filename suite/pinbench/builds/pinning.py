"""The locks that a command's setups are compiled with, and run on."""

import dataclasses
import datetime
import functools
from collections.abc import Sequence

from pinbench.builds.extras import Extras, conda_name
from pinbench.builds.lockfiles.model import Entry, ProjectLock
from pinbench.builds.lockfiles.suitable import suitable_pythons
from pinbench.builds.lockfiles.unbuilt import Unbuilt, unbuilt_packages
from pinbench.builds.origins import EraSource, ProjectSource
from pinbench.builds.pypi import PypiRelease, find_pypi_release
from pinbench.builds.pythons import Period, best_python, minor, share_pythons
from pinbench.builds.requirements import exact_version, of_extras, requirement_name
from pinbench.builds.resolve import Resolved
from pinbench.builds.sharing import Needs, SharedWheels, versions_of
from pinbench.builds.targets import Release, Target
from pinbench.builds.timely import CONDA_SNAPSHOT, conda_pins, wheels_of_their_time
from pinbench.builds.wheels import WheelFacts
from pinbench.results.recipe import CondaPin, Lock, Pin
from pinbench.system.errors import BuildError, PassingBuildError, UsageError

# What manylinux wheels expect of a system, beyond glibc.
_RUNTIME = ("libstdcxx-ng", "libgomp")
_BLAS = "libopenblas ==0.3.30 pthreads*"
_TOOLS = (
    *("sysroot_linux-64=2.17", "libxcrypt"),  # old Pythons' headers include crypt.h, which the sysroot lacks
    *("make", "cmake<4", "ninja", "pkg-config", "ccache", "patchelf", "openblas", _BLAS),
)
# For the minor version of Python from which it is used. Newer compilers refuse older code.
_GCC = {6: "7", 8: "9", 10: "11", 12: "13"}


class Pinner:
    """Setups that come later, as in a bisection, get the pins of the first ones wherever they can."""

    def __init__(self, setups: Sequence[Resolved]) -> None:
        self._setups = [resolved for resolved in setups if _period(resolved)]
        periods = [period for period in map(_period, self._setups) if period]
        self._pythons = list(zip(periods, share_pythons(periods), strict=True))
        self._wheels = SharedWheels([])

    @property
    def unlocked(self) -> list[Resolved]:
        """The setups that have no lock of their target's."""
        return self._setups

    def python(self, resolved: Resolved) -> str:
        period = _period(resolved)
        if resolved.extras.python or not period:
            return resolved.extras.python or resolved.target.lock(_lock_name(resolved)).python
        own = [python for other, python in self._pythons if other == period]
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
            name = origin.era.variants[str(resolved.variant)].toolchain
            extras = Extras(None, resolved.extras.conda, {})
            return _varied(resolved.target, name, extras, resolved.target.file.locks[name].pypi, origin.tree.date), []
        assert isinstance(origin, ProjectSource)
        gcc = _GCC[max(first for first in _GCC if first <= minor(self.python(resolved)))]
        compilers = [f"{name}_impl_linux-64={gcc}" for name in ("gcc", "gxx", "gfortran")]
        lock = Lock(conda=self._conda(resolved, [*compilers, *_TOOLS] if _compiles(resolved) else []), wheels=[])
        needs, own = self._tool_needs(resolved), self._own_lock(resolved)
        # An extension is compiled against the NumPy that it will run on, where its build allows that.
        asked = set(map(requirement_name, needs.requirements)) - {"pip", "setuptools", "wheel"}
        held = own.limits(needs.requirements).constraints if own else ()
        locked = {requirement_name(text): exact_version(text) for text in held}
        preferred = {name: version for name, version in locked.items() if version and name in asked}
        return lock, self._tools.pins(needs, resolved.extras, preferred)

    def unbuilt(self, resolved: Resolved, facts: WheelFacts) -> list[Unbuilt]:
        """What its project locks, and must be built like the project itself."""
        lock = self._own_lock(resolved)
        return list(unbuilt_packages(resolved, lock.without([facts.name]), self.python(resolved))) if lock else []

    def lock(
        self, resolved: Resolved, facts: WheelFacts | None, built: Sequence[tuple[Entry, WheelFacts]] = ()
    ) -> Lock:
        """`facts` are those of the framework's wheel, where it has one. `built` answers `unbuilt`."""
        target, origin, extras = resolved.target, resolved.origin, resolved.extras
        if not facts:
            return _over_conda_packages(target, _lock_name(resolved), extras)
        if isinstance(origin, Release):
            date = find_pypi_release(facts.name, facts.version).date if extras else datetime.date.min
            # A lock may ask for one of the framework's own extras, as tensorflow[and-cuda].
            own = [text for text in target.file.locks[origin.lock].pypi if requirement_name(text) == facts.name]
            lock = _varied(target, origin.lock, extras, [*facts.requirements, *own], date)
            return lock.model_copy(update={"wheels": [pin for pin in lock.wheels if pin.name != facts.name]})
        if isinstance(origin, EraSource):
            name = _lock_name(resolved)
            loose = list(map(requirement_name, target.file.locks[name].pypi))
            return _varied(target, name, extras, loose, origin.tree.date)
        wheels = self._wheels.pins(self._run_needs(resolved, facts, built), extras)
        conda = self._conda(resolved, [_BLAS] if _compiles(resolved) else [])
        return Lock(conda=conda, wheels=[pin for pin in wheels if pin.name != facts.name])

    @functools.cached_property
    def _tools(self) -> SharedWheels:
        return SharedWheels([self._tool_needs(each) for each in self._setups if isinstance(each.origin, ProjectSource)])

    def _tool_needs(self, resolved: Resolved) -> Needs:
        assert isinstance(resolved.origin, ProjectSource)
        return self._needs(resolved, resolved.origin.project.build_requirements)

    def _run_needs(
        self, resolved: Resolved, facts: WheelFacts, built: Sequence[tuple[Entry, WheelFacts]] = ()
    ) -> Needs:
        loose = resolved.origin.project.loose_requirements if isinstance(resolved.origin, ProjectSource) else []
        needs, lock = self._needs(resolved, [*facts.requirements, *loose]), self._own_lock(resolved)
        if not lock:
            return needs
        requirements = [*needs.requirements, *of_extras(facts.all_requirements, lock.own_extras, needs.python)]
        for entry, wheel in built:
            requirements += [*wheel.requirements, *of_extras(wheel.all_requirements, entry.extras, needs.python)]
        # `pip freeze` lists the project itself, too.
        names = sorted({facts.name, *(name for entry, wheel in built for name in (entry.name, wheel.name))})
        return dataclasses.replace(needs, requirements=requirements, lock=lock.without(names), built=names)

    def _own_lock(self, resolved: Resolved) -> ProjectLock | None:
        lock = resolved.origin.project.lock if isinstance(resolved.origin, ProjectSource) else None
        python = f"3.{minor(self.python(resolved))}"
        if lock and python not in lock.pythons:
            raise BuildError(
                f"{lock.file} of {resolved.setup.build_name} is not for Python {python} on Linux x86-64. "
                + (f"Give --python one of {', '.join(lock.pythons)}." if lock.pythons else "Lock it for that too.")
            )
        return lock and lock.on(python)

    def _needs(self, resolved: Resolved, requirements: Sequence[str]) -> Needs:
        period = _period(resolved)
        assert period
        return Needs(f"3.{minor(self.python(resolved))}", period.date, requirements)

    def _conda(self, resolved: Resolved, more: Sequence[str]) -> list[CondaPin]:
        specs = [f"python={self.python(resolved)}", *_RUNTIME, *more]
        return conda_pins(resolved.extras.over_conda(specs), latest=bool(resolved.extras.conda))


def _varied(target: Target, name: str, extras: Extras, requirements: Sequence[str], date: datetime.date) -> Lock:
    """A target's own lock, changed no more than the user's pins demand."""
    lock = target.lock(name)
    if not extras:
        return lock
    conda = lock.conda
    if extras.python or extras.conda:
        conda = conda_pins(extras.over_conda(target.file.locks[name].conda), latest=bool(extras.conda))
        conda = [*conda, *(pin for pin in lock.conda if pin.name in map(conda_name, target.file.locks[name].unsolved))]
    wishes = {name: version for name, version in versions_of(lock.wheels).items() if name not in extras.pypi}
    python = Lock(conda=conda, wheels=[]).python
    wanted = [text for text in requirements if all(pin.name != requirement_name(text) for pin in conda)]
    wheels = wheels_of_their_time(extras.over_pypi(wanted), python, date, wishes)
    return Lock(conda=conda, wheels=wheels, links=lock.links)


def _over_conda_packages(target: Target, name: str, extras: Extras) -> Lock:
    """No wheel may replace one of them: NumPy's would bring its own BLAS."""
    if not extras:
        return target.lock(name)
    lock = _varied(target, name, dataclasses.replace(extras, pypi={}), [], CONDA_SNAPSHOT.date())
    declared = target.file.locks[name]
    kept = {pin.name: pin.version for pin in lock.conda if pin.name in map(conda_name, declared.conda)}
    for package in kept.keys() & extras.pypi:
        raise UsageError(f"{target.name} takes {package} from conda-forge. Write --with conda:{package}=VERSION.")
    wheels = wheels_of_their_time(extras.over_pypi(declared.pypi), lock.python, CONDA_SNAPSHOT.date(), kept)
    if any(pin.name == target.module != target.name for pin in wheels):
        raise UsageError(f"--with would replace {target.name} by the wheel {target.module}. Write --with conda:NAME.")
    return lock.model_copy(update={"wheels": [pin for pin in wheels if pin.name not in kept]})


def _lock_name(resolved: Resolved) -> str:
    origin = resolved.origin
    assert isinstance(origin, Release | EraSource)
    return origin.lock if isinstance(origin, Release) else origin.era.variants[str(resolved.variant)].lock


def _period(resolved: Resolved) -> Period | None:
    origin, python = resolved.origin, resolved.extras.python
    if isinstance(origin, PypiRelease):
        return Period(origin.date, [python] if python else origin.wheel_pythons)
    if not isinstance(origin, ProjectSource):
        return None
    project, period = origin.project, origin.project.period
    if python:
        return Period(period.date, [python])
    try:
        lock = project.lock
    except PassingBuildError:
        raise
    except BuildError:  # raised again when this setup's turn comes
        return period
    if not lock:
        return period
    return Period(period.date, suitable_pythons(lock, resolved.extras, period.pythons, project.allowed_pythons))


def _compiles(resolved: Resolved) -> bool:
    return isinstance(resolved.origin, ProjectSource) and resolved.origin.project.needs_compiler
