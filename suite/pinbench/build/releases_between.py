"""One package's releases between two mixtures, and a mixture with one of them."""

import dataclasses
import datetime
from collections.abc import Iterator

from packaging.requirements import Requirement
from packaging.version import Version

from pinbench.build.conda_needs import exact_spec
from pinbench.build.listed_pins import needs_of
from pinbench.build.mixtures import PYTHON, Conflict, Mixtures, Packages, differing, is_wheel, python_of, version_in
from pinbench.build.pythons import feature_release
from pinbench.build.requirements import as_version, requirement_name
from pinbench.build.solve import UnsolvableError, conda_pins, conda_records
from pinbench.build.wheels import IndexRelease, PypiRelease, index_releases, pypi_releases
from pinbench.results.recipe import CondaPin, Pin
from pinbench.system.errors import BuildError

# Each is downloaded, to see what it asks for.
_MOST_TRIES = 8


@dataclasses.dataclass(frozen=True)
class ReleasesBetween:
    mixtures: Mixtures
    key: str
    before: Packages
    after: Packages

    def versions(self) -> dict[str, bool]:
        """From `before` to `after` and without them, each with whether it was withdrawn."""
        old, new = (as_version(version_in(each, self.key)) for each in (self.before, self.after))
        if not (old and new):
            return {}
        found = self._of_wheels() if is_wheel(self.key) else self._of_conda(old, new)
        between = sorted((each for each in found if min(old, new) < Version(each) < max(old, new)), key=Version)
        return {version: found[version] for version in (between if old < new else between[::-1])}

    def with_wheel(self, wheel: Pin, date: datetime.date, is_release: bool) -> Packages:
        """`before`, with whatever else that wheel must have. A commit's version says little, so no bound holds it."""
        packages, settled = {**self.before, self.key: wheel}, {self.key}

        def conflicts(among: Packages) -> list[Conflict]:
            binding = (each for each in self.mixtures.conflicts(among) if not self.mixtures.is_overruled(each))
            return [each for each in binding if is_release or each.needed != self.key]

        while found := conflicts(packages):
            first = found[0]
            key = next((each for each in (first.needed, first.asker) if each not in settled and is_wheel(each)), None)
            settled.add(key or self.key)
            for pin in self._choices(key, packages, settled, date) if key else ():
                if not any({each.asker, each.needed} <= settled for each in conflicts(packages | {pin.name: pin})):
                    packages[pin.name] = pin
                    break
            else:
                raise BuildError(
                    f"{first.asker} {first.asker_version} cannot be installed with {first.needed} "
                    f"{first.needed_version}, and no other release mends that."
                )
        return packages

    def with_conda(self, version: str) -> Packages:
        """Those that moved along with it are solved again. The rest stay, if they can."""
        moving, spec = differing(self.before, self.after), f"{self.before[self.key].name} =={version}"
        kept = {key: pin for key, pin in self.before.items() if isinstance(pin, CondaPin) and key in self.after}
        del kept[self.key]
        try:
            pins = conda_pins([spec, *(x.name if key in moving else exact_spec(x) for key, x in kept.items())], True)
        except UnsolvableError:
            pins = conda_pins([spec, *(pin.name for pin in kept.values())], True)
        conda: dict[str, Pin] = {f"conda:{pin.name}": pin for pin in pins}
        return conda | {key: pin for key, pin in self.before.items() if not key.startswith("conda:")}

    def index_of(self, name: str) -> str | None:
        index = self.mixtures.index
        return index if index and index_releases(name, index) else None

    def _of_wheels(self) -> dict[str, bool]:
        return {str(each.version): each.is_withdrawn for each in self._releases(self.key) if each.runs_here}

    def _of_conda(self, old: Version, new: Version) -> dict[str, bool]:
        texts = {str(each.version) for each in conda_records(self.before[self.key].name)}
        versions = sorted(
            (text for text in texts if (each := as_version(text)) and not each.is_prerelease), key=Version
        )
        if self.key == PYTHON and old.release[:2] != new.release[:2]:
            newest = {feature_release(each): each for each in versions if each.startswith("3.")}
            versions = [newest[each] for each in newest if each not in map(python_of, (self.before, self.after))]
        return dict.fromkeys(versions, False)

    def _releases(self, name: str) -> list[PypiRelease]:
        """A package of --index may be another than the usual index's of that name."""
        index = self.index_of(name)
        own = index_releases(name, index) if index else []
        known = {as_version(version_in(each, name)) for each in (self.mixtures.old, self.mixtures.new)} - {None}
        is_all_own = own and known <= {each.version for each in own}
        return [each for each in (own if is_all_own else pypi_releases(name, index)) if each.is_final]

    def _choices(self, name: str, packages: Packages, settled: set[str], date: datetime.date) -> Iterator[Pin]:
        """The newest first, of those that are no later than the two ends have it, or else than that date."""
        python = python_of(packages)
        needs = needs_of({key: packages[key] for key in settled & packages.keys() - {name}}, python)
        bounds = [Requirement(x).specifier for texts in needs.values() for x in texts if requirement_name(x) == name]
        known = [as_version(version_in(each, name)) for each in (self.mixtures.old, self.mixtures.new)]
        latest = max(filter(None, known), default=None)

        def is_later(release: PypiRelease) -> bool:
            return release.version > latest if latest else not isinstance(release, IndexRelease) and release.date > date

        fitting = [
            each
            for each in reversed(self._releases(name))
            if each.wheel_file(python) and all(bound.contains(each.version, prereleases=True) for bound in bounds)
        ]
        ranked = sorted(fitting, key=lambda each: (each.is_withdrawn, is_later(each)))
        return (pin for each in ranked[:_MOST_TRIES] if (pin := each.wheel(python)))
