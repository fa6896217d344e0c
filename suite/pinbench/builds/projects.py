"""What a Python project's files say about building it, read without running any of them."""

import email
import functools
import re
import tomllib
from collections.abc import Mapping
from typing import Any

from pinbench.builds.lockfiles.formats import lock_files, read_lock
from pinbench.builds.lockfiles.model import ProjectLock
from pinbench.builds.lockfiles.poetry import poetry_requirements
from pinbench.builds.pypi import pypi_releases
from pinbench.builds.pythons import PYTHONS, Period, allowed_by, likely_pythons
from pinbench.builds.releases import as_version
from pinbench.builds.requirements import is_requirement, modern_spelling
from pinbench.builds.sources.tree import Tree, as_text
from pinbench.system import progress

_COMPILED_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".pyx", ".f", ".f90")
_METADATA_FILES = ("pyproject.toml", "setup.cfg", "setup.py", "PKG-INFO")
_REQUIRES_PYTHON = re.compile(r"""(?:python_requires|requires-python)\s*[=:]\s*["']?([<>=!~][<>=!~\d.*, ]+)""", re.I)
_CLASSIFIER = re.compile(r"Programming Language :: Python :: 3\.(\d+)")
_SETUP_REQUIRES = re.compile(r"setup_requires\s*=\s*\[([^]]*)]")


class Project:
    def __init__(self, tree: Tree, patched: Mapping[str, bytes | None], folder: str = "") -> None:
        """`patched` has the files that patches change, and None for one that they remove."""
        self._tree, self._patched, self._top = tree, patched, folder and f"{folder}/"
        present = (path for path in (*tree.paths, *patched) if patched.get(path, b"") is not None)
        self._paths = {path.removeprefix(self._top) for path in present if path.startswith(self._top)}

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
        return Period(date, likely_pythons(date, self._requires_python, newest) or PYTHONS[-1:])

    @property
    def allowed_pythons(self) -> list[str]:
        return allowed_by(self._requires_python)

    @functools.cached_property
    def lock(self) -> ProjectLock | None:
        """A source distribution is a release, and gets what its wheel would get."""
        files = lock_files(self._paths)
        if not files or self._top or (self._tree.sdist and self.is_packaged):
            return None
        lock = read_lock(files[0], self._read)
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
    def _requires_python(self) -> str | None:
        requires = _REQUIRES_PYTHON.search(self._metadata)
        return requires[1] if requires else None

    @functools.cached_property
    def _metadata(self) -> str:
        return "\n".join(self._read(path) or "" for path in _METADATA_FILES)

    @functools.cached_property
    def _pyproject(self) -> dict[str, Any]:
        try:
            return tomllib.loads(self._read("pyproject.toml") or "")
        except tomllib.TOMLDecodeError:
            return {"build-system": {}}  # the build then fails, and its log says why

    def _tool(self, name: str) -> dict[str, Any]:
        settings: dict[str, Any] = self._pyproject.get("tool", {}).get(name, {})
        return settings

    def _read(self, path: str) -> str | None:
        if path not in self._paths:
            return None
        path = self._top + path
        return as_text(self._patched[path] or b"") if path in self._patched else self._tree.read(path)


@functools.cache
def _say_once(message: str) -> None:
    progress.say(message)
