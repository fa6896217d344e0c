"""Where a setup's code comes from: a lock, a package index, a framework's source of some era, a project, or a list."""

import dataclasses
import email
import fnmatch
import functools
import posixpath
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pinbench.build.conda_releases import CondaRelease
from pinbench.build.layouts import Layout
from pinbench.build.listings import Listing
from pinbench.build.lock_formats import UnreadableLockError, lock_files, poetry_requirements, read_lock
from pinbench.build.project_locks import NO_CHOICE, Choice, ProjectLock
from pinbench.build.pythons import PYTHONS, Period, likely_pythons
from pinbench.build.requirements import as_version, is_requirement, modern_spelling
from pinbench.build.sources import Tree, as_text
from pinbench.build.sources.patches import try_patches
from pinbench.build.targets import Era, Release, SourceRecipes, SourceVariant
from pinbench.build.wheels import PypiRelease, pypi_releases
from pinbench.results.recipe import Patch
from pinbench.system import progress
from pinbench.system.errors import BuildError, UsageError, nearest

_COMPILED_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".pyx", ".f", ".f90")
_METADATA_FILES = ("pyproject.toml", "setup.cfg", "setup.py", "PKG-INFO")
_REQUIRES_PYTHON = re.compile(r"""(?:python_requires|requires-python)\s*[=:]\s*["']?([<>=!~][<>=!~\d.*, ]+)""", re.I)
_CLASSIFIER = re.compile(r"Programming Language :: Python :: 3\.(\d+)")
_SETUP_REQUIRES = re.compile(r"setup_requires\s*=\s*\[([^]]*)]")
# make and CMake paste a value into shell commands, where these would act.
_ACTIVE_CHARACTERS = re.compile(r"""[$`;|&<>()\\"'*?#!{}\[\]\x00-\x1f]""")
# A name that a Makefile assigns, or that CMake declares as an option.
_DECLARATION = re.compile(r"^[ \t#]*(?:export +)?([A-Za-z_]\w*) *[?:+]?=|option\( *(\w+)", re.MULTILINE | re.I)
_CMAKE_OWN = re.compile(r"CMAKE_(BUILD_TYPE|\w+_FLAGS\w*)")
_say_once = functools.cache(progress.say)


class Project:
    def __init__(
        self, tree: Tree, patched: Mapping[str, bytes | None], folder: str = "", choice: Choice | None = NO_CHOICE
    ) -> None:
        """`patched` has the files that patches change, and None for one that they remove.

        With no `choice` it is another's dependency, and its own lock does not count.
        """
        self._tree, self._patched, self._folder, self._choice = tree, patched, folder, choice
        self._all_paths = {path for path in (*tree.paths, *patched) if patched.get(path, b"") is not None}
        self._paths = self._paths_in(folder)
        self.layout = Layout(self._all_paths, functools.cache(self._read_from_top))

    @property
    def names(self) -> list[str]:
        return self.layout.names(self._folder)

    @property
    def is_packaged(self) -> bool:
        declared = "setup.py" in self._paths or bool({"project", "build-system"} & self._pyproject.keys())
        return declared and not self.is_application

    @property
    def is_application(self) -> bool:
        """uv and Poetry also manage projects that they never build."""
        is_built = "uv.lock" not in self._paths or "build-system" in self._pyproject
        is_built = self._tool("uv").get("package", self._tool("poetry").get("package-mode", is_built))
        return not is_built and "setup.py" not in self._paths

    @property
    def needs_compiler(self) -> bool:
        return ".gitmodules" in self._paths or any(path.lower().endswith(_COMPILED_SUFFIXES) for path in self._paths)

    @functools.cached_property
    def period(self) -> Period:
        newest = max(map(int, _CLASSIFIER.findall(self._metadata)), default=None)
        date = self._tree.date
        # A tree that was imported from a source distribution is as old as that, whenever it was committed.
        release = email.message_from_string(self._read("PKG-INFO") or "")
        if self._tree.commit and release["Name"]:
            wanted = as_version(release["Version"])
            date = min([date, *(each.date for each in pypi_releases(release["Name"]) if each.version == wanted)])
        return Period(date, likely_pythons(date, self.requires_python, newest) or PYTHONS[-1:])

    @functools.cached_property
    def lock(self) -> ProjectLock | None:
        """A source distribution is a release, and gets what its wheel would get."""
        if self._choice is None or (self._tree.sdist and self.is_packaged):
            return None
        empty = ProjectLock(posixpath.join(self._folder, "pyproject.toml"))
        try:
            lock = self.layout.completed(self._lock_in_file() or empty, self._folder, self._choice)
        except UnreadableLockError as error:
            raise BuildError(f"{error} It decides what is measured, so mend it, or give a --patch that does.") from None
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise BuildError(f"Cannot follow {empty.file}: {error}. Check it, and --extra and --group.") from None
        return None if lock.file == empty.file and not (lock.installed or lock.own_extras) else lock

    def _lock_in_file(self) -> ProjectLock | None:
        root = self.layout.root_of(self._folder)
        if not (files := lock_files(self._paths_in(root))):
            return None
        member = Choice(self.names[0]) if root != self._folder else NO_CHOICE
        lock = read_lock(files[0], lambda path: self._read_from_top(posixpath.join(root, path)), member)
        if others := files[1:]:
            _say_once(f"note: Dependencies come from {lock.file}, and not from {' or '.join(others)}.")
        # Beside packaging, a list that holds nothing back is no lock, and is often for development.
        settled = (lock.settles(entry.name) for entry in (*lock.installed, *lock.offered))
        is_list = lock.file == "requirements.txt" and not any(settled)
        return None if is_list and self.is_packaged else lock

    @property
    def build_requirements(self) -> list[str]:
        declared = self._pyproject.get("build-system", {}).get("requires")
        if declared is None:
            listed = " ".join(_SETUP_REQUIRES.findall(self._read("setup.py") or ""))
            # These are strings found in code, so not each is a requirement.
            guessed = map(modern_spelling, re.findall(r"""["']([^"']+)["']""", listed))
            declared = ["setuptools", "wheel", *filter(is_requirement, guessed)]
            declared += ["cython"] * any(path.endswith(".pyx") for path in self._paths)
        return ["pip", "wheel", *map(modern_spelling, declared)]

    @property
    def loose_requirements(self) -> list[str]:
        """Those of a project that makes no wheel to state them."""
        if self.is_packaged:
            return []
        declared = self._pyproject.get("project", {}).get("dependencies", [])
        return list(map(modern_spelling, declared or poetry_requirements(self._tool("poetry").get("dependencies", {}))))

    @property
    def requires_python(self) -> str | None:
        members = (self.layout.pyproject(each).get("project", {}) for each in self.layout.own_folders(self._folder)[1:])
        own = _REQUIRES_PYTHON.search(self._metadata)
        return ",".join(filter(None, [own and own[1], *(each.get("requires-python") for each in members)])) or None

    @functools.cached_property
    def _metadata(self) -> str:
        return "\n".join(self._read(path) or "" for path in _METADATA_FILES)

    @property
    def _pyproject(self) -> dict[str, Any]:
        return self.layout.pyproject(self._folder)

    def _tool(self, name: str) -> dict[str, Any]:
        settings: dict[str, Any] = self._pyproject.get("tool", {}).get(name, {})
        return settings

    def _paths_in(self, folder: str) -> set[str]:
        start = folder and f"{folder}/"
        return {path.removeprefix(start) for path in self._all_paths if path.startswith(start)}

    def _read(self, path: str) -> str | None:
        return self._read_from_top(posixpath.join(self._folder, path))

    def _read_from_top(self, path: str) -> str | None:
        if (path := posixpath.normpath(path)) not in self._all_paths:
            return None
        return as_text(self._patched[path] or b"") if path in self._patched else self._tree.read(path)


@dataclass(frozen=True)
class Source:
    tree: Tree
    flags: dict[str, str]
    patches: list[Patch]
    """Those of --patch, then those of --patch-if-fits."""


@dataclass(frozen=True)
class EraSource(Source):
    """Compiled by its target's recipe."""

    era: Era
    variant: str

    @property
    def era_variant(self) -> SourceVariant:
        return self.era.variants[self.variant]


@dataclass(frozen=True)
class ProjectSource(Source):
    """Built by its own packaging, or by the user's command."""

    command: str | None
    folder: str = ""
    """Where its packaging is, if not at the top of the tree."""
    choice: Choice | None = NO_CHOICE

    @functools.cached_property
    def project(self) -> Project:
        return Project(self.tree, try_patches(self.patches, self.tree, {}).files, self.folder, self.choice)

    def part(self, path: str, choice: Choice | None = None) -> "ProjectSource":
        """The package in one of its folders. With no `choice`, it is a dependency."""
        command = f"python -m pip wheel --verbose --no-deps --wheel-dir pinbench-wheel {shlex.quote(f'./{path}')}"
        return dataclasses.replace(self, command=command, folder="" if path == "." else path, choice=choice)


Origin = Release | PypiRelease | CondaRelease | EraSource | ProjectSource | Listing


def recognise_era(recipes: SourceRecipes, tree: Tree) -> Era:
    paths = {*tree.paths, *(path.partition("/")[0] for path in tree.paths)}
    for era in recipes.eras:
        if paths.issuperset(era.has) and all(re.search(text, tree.read(file)) for file, text in era.mentions.items()):
            return era
    raise BuildError(
        f"The tree of {tree.commit} in {tree.location} is of no era that this target can compile "
        f"({', '.join(era.name for era in recipes.eras)}). For another project, the setup is project@REF."
    )


def era_flags(era: Era, variant: str, tree: Tree, chosen: dict[str, str]) -> dict[str, str]:
    """The era's flags with the user's. A flag that this tree would silently ignore is refused."""
    fixed = era.variants[variant].flags
    defaults = era.flags | fixed
    if chosen:
        files = [path for pattern in era.flag_files for path in fnmatch.filter(tree.paths, pattern)]
        texts = list(map(tree.read, files))
        declared = {"".join(names) for text in texts for names in _DECLARATION.findall(text)}
        declared |= {name for name in defaults if any(re.search(rf"\b{name}\b", text) for text in texts)}
    for name, value in chosen.items():
        if fixed.get(name, value) != value:
            raise UsageError(
                f"--flag {name}={value} would undo the variant {variant}, which has {name}={fixed[name]}. "
                f"Choose a variant instead: {', '.join(era.variants)}."
            )
        if name not in declared and not (_CMAKE_OWN.fullmatch(name) and "CMakeLists.txt" in files):
            raise UsageError(
                f"This commit (era {era.name}) has no flag {name}, and its build would silently ignore it. "
                + nearest(name, sorted(declared))
            )
        if character := _ACTIVE_CHARACTERS.search(value):
            raise UsageError(f"--flag {name}: the build would hand {character[0]!r} to a shell. Leave it out.")
        # make takes USE_OPENMP=ON for off.
        if defaults.get(name) in ("0", "1") and value not in ("0", "1"):
            raise UsageError(f"--flag {name} takes 0 or 1 at this commit, not {value!r}.")
    return defaults | chosen
