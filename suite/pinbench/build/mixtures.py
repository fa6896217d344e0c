"""Builds between two recipes: each package at the one's version or the other's, as far as requirements allow."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from pinbench.build.conda_needs import conda_needs, meets
from pinbench.build.listed_pins import find_release, needs_of
from pinbench.build.pythons import allowed_by, feature_release
from pinbench.build.requirements import conda_name, requirement_name
from pinbench.build.wheels import best_wheel, wheel_facts
from pinbench.results.recipe import CondaPin, Pin, Recipe
from pinbench.system.errors import BuildError

Packages = Mapping[str, Pin]
"""By their keys: a wheel's name, or a conda package's after `conda:`."""
PYTHON = "conda:python"
OWN_CODE = "(code of the project)"
ABSENT = "absent"


@dataclasses.dataclass(frozen=True, order=True)
class Conflict:
    asker: str
    needed: str
    asker_version: str
    needed_version: str


def packages_of(recipe: Recipe) -> dict[str, Pin]:
    """A sibling that is built from the same source is part of the project's own code."""
    wheels = [*recipe.lock.wheels, *(each.wheel for each in recipe.built_dependencies if not each.path)]
    own = {OWN_CODE: recipe.wheel} if recipe.wheel else {}
    return {f"conda:{pin.name}": pin for pin in recipe.lock.conda} | {pin.name: pin for pin in wheels} | own


def python_of(packages: Packages) -> str:
    return feature_release(packages[PYTHON].version)


def version_in(packages: Packages, key: str) -> str:
    return packages[key].version if key in packages else ABSENT


def differing(a: Packages, b: Packages) -> list[str]:
    """Another Python has other files of the same release, which is no difference of the package's."""

    def mark(packages: Packages, key: str) -> object:
        is_refitted = python_of(a) != python_of(b) and is_wheel(key)
        return version_in(packages, key) if is_refitted else packages.get(key)

    return sorted(key for key in a.keys() | b.keys() if mark(a, key) != mark(b, key))


class Mixtures:
    def __init__(self, old: Recipe, new: Recipe, index: str | None, stated: Sequence[str]) -> None:
        """`stated` are the requirements that the user gave, for their extras."""
        self._recipes, self.index, self._stated = (old, new), index, [text for text in stated if "[" in text]
        self.old, self.new = packages_of(old), packages_of(new)
        self.keys = frozenset(differing(self.old, self.new)) | ({OWN_CODE} if old.commit != new.commit else set())
        has_conda = any(key.startswith("conda:") for key in self.keys)
        self._conda_needs = conda_needs([*old.lock.conda, *new.lock.conda]) if has_conda else {}
        # pip installs conflicting packages, and an environment that has them is measured as it is.
        self._tolerated = {*self._conflicts(self.old), *self._conflicts(self.new)}

    def packages(self, carried: frozenset[str]) -> dict[str, Pin]:
        """OLD's, with NEW's version of those that are carried."""
        python = python_of(self.new if PYTHON in carried else self.old)
        usual = self.new if python != python_of(self.old) else self.old
        ends = {
            key: usual if key not in self.keys else self.new if key in carried else self.old
            for key in {*self.old, *self.new}
        }
        return {key: end[key] for key, end in sorted(ends.items()) if key in end}

    def closure(self, carried: frozenset[str]) -> frozenset[str]:
        """With all that must move along."""
        while carried != self.keys and (conflicts := self.conflicts(self.packages(carried))):
            involved = {key for each in conflicts for key in (each.asker, each.needed)}
            carried |= (involved & self.keys) - carried or ({PYTHON} & self.keys) - carried or self.keys
        return carried

    def conflicts(self, packages: Packages) -> list[Conflict]:
        return sorted(set(self._conflicts(packages)) - self._tolerated)

    def is_overruled(self, conflict: Conflict) -> bool:
        """Whether an end has the same two packages in conflict, at any versions."""
        return any((each.asker, each.needed) == (conflict.asker, conflict.needed) for each in self._tolerated)

    def lacking(self, packages: Packages) -> list[str]:
        """The wheels that some of them ask for in vain."""
        return sorted({x.needed for x in self._conflicts(packages) if x.needed not in packages and is_wheel(x.needed)})

    def lead(self, keys: frozenset[str], packages: Packages) -> str:
        """Of those that move together, the one that asks for the others."""
        needs = {key: {requirement_name(text) for text in texts} for key, texts in self._wheel_needs(packages).items()}
        asked = {name for key in keys for name in needs.get(key, set()) - {key}}
        is_kept = {key: key in self.old and key in self.new for key in keys}
        rebuilt = {key for key in keys if version_in(self.old, key) == version_in(self.new, key)}
        return min(
            keys, key=lambda key: (key != OWN_CODE, key != PYTHON, key in rebuilt, not is_kept[key], key in asked, key)
        )

    def recipe(self, packages: Packages, has_new_code: bool) -> Recipe:
        """Raises BuildError where a wheel cannot be had for its Python."""
        base, python = self._recipes[has_new_code], python_of(packages)
        wheels = [
            _for_python(pin, python, self.index) or _no_wheel(pin, python)
            for key, pin in packages.items()
            if is_wheel(key)
        ]
        conda = sorted((pin for pin in packages.values() if isinstance(pin, CondaPin)), key=lambda pin: pin.name)
        lock = base.lock.model_copy(update={"conda": conda, "wheels": sorted(wheels, key=lambda pin: pin.name)})
        siblings = [each for each in base.built_dependencies if each.path]
        return base.model_copy(update={"lock": lock, "built_dependencies": siblings})

    def shared_wheels(self, recipe: Recipe) -> list[Pin]:
        return [
            pin
            for pin in recipe.lock.wheels
            if pin.name not in self.keys and pin.version == version_in(self.old, pin.name)
        ]

    def _wheel_needs(self, packages: Packages) -> dict[str, list[str]]:
        wheels = {key: pin for key, pin in packages.items() if not key.startswith("conda:")}
        return needs_of(wheels, python_of(packages), self._stated)

    def _conflicts(self, packages: Packages) -> Iterator[Conflict]:
        def conflict(asker: str, needed: str) -> Conflict:
            return Conflict(asker, needed, version_in(packages, asker), version_in(packages, needed))

        python = python_of(packages)
        from_conda = {canonicalize_name(pin.name) for pin in packages.values() if isinstance(pin, CondaPin)}
        for key, texts in self._wheel_needs(packages).items():
            if not (
                best_wheel([packages[key].file], python)
                if key == OWN_CODE
                else _for_python(packages[key], python, self.index)
            ):
                yield conflict(key, PYTHON)
            for name, text in ((requirement_name(text), text) for text in texts):
                # A project's bounds often rise with its lock, and would tie its code to every package.
                is_met = (
                    key == OWN_CODE or _allows(text, packages[name].version) if name in packages else name in from_conda
                )
                yield from [] if is_met else [conflict(key, name)]
        for key, pin in packages.items():
            for spec, is_required in self._conda_needs.get(pin.file, ()):
                other = packages.get(needed := f"conda:{conda_name(spec)}")
                is_met = meets(spec, other) if other else not is_required
                yield from [] if is_met else [conflict(key, needed)]


def is_wheel(key: str) -> bool:
    return key != OWN_CODE and not key.startswith("conda:")


def _no_wheel(pin: Pin, python: str) -> Pin:
    raise BuildError(f"{pin.name} {pin.version} has no wheel for Python {python}.")


@functools.cache
def _for_python(pin: Pin, python: str, index: str | None) -> Pin | None:
    if best_wheel([pin.file], python):
        return pin if allowed_by(wheel_facts(pin).requires_python, [python]) else None
    release = find_release(pin.name, pin.version, index)
    return release.wheel(python) if release else None


@functools.cache
def _allows(requirement: str, version: str) -> bool:
    return Requirement(requirement).specifier.contains(version, prereleases=True)
