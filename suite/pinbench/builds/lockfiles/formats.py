"""Finding a project's lock, and reading the formats of uv, PEP 751, PDM and Pipenv."""

import dataclasses
import json
import re
import tomllib
from collections.abc import Callable, Collection, Iterator
from typing import Any

from packaging.markers import Marker

from pinbench.builds.lockfiles.entries import locked_entry, sha256_hashes
from pinbench.builds.lockfiles.model import Entry, ProjectLock
from pinbench.builds.lockfiles.poetry import read_poetry
from pinbench.builds.lockfiles.requirements_file import Read, read_requirements
from pinbench.builds.pythons import allowed_by
from pinbench.builds.requirements import holds, requirement_name
from pinbench.builds.solve import run_uv
from pinbench.system.cache import scratch_folder
from pinbench.system.errors import BuildError
from pinbench.system.privacy import without_credentials

_PLACES = ("git", "url", "path", "file", "directory", "editable", "virtual")


def lock_files(paths: Collection[str]) -> list[str]:
    """Those that the project has. A tool's own lock comes before the files that are exported from one."""
    return [file for file in _READERS if file in paths]


def read_lock(file: str, read: Read) -> ProjectLock:
    try:
        return _READERS[file](file, read)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else without_credentials(str(error)).rstrip(".")
        raise BuildError(
            f"Cannot read {file}: {cause}. It decides what is measured, so mend it, or give a --patch that does."
        ) from None


def _read_uv(file: str, read: Read) -> ProjectLock:
    """uv says what the project needs without its extras and groups. Those are in the file itself."""
    lock = tomllib.loads(read(file) or "")
    with scratch_folder() as folder:
        for name in (file, "pyproject.toml"):
            (folder / name).write_text(read(name) or "", "utf-8")
        options = ("--frozen", "--offline", "--no-default-groups", "--no-emit-project", "--format=pylock.toml")
        exported = run_uv("export", "--no-config", f"--directory={folder}", *options)
    if exported.returncode:
        raise ValueError(exported.stderr.replace(f"{folder}/", "").strip())
    needed = _read_pylock(file, lambda _: exported.stdout)
    offered = [_optional(_uv_entry(package)) for package in lock.get("package", [])]
    offered = [entry for entry in offered if entry.elsewhere != "."]
    for entry in needed.installed:
        offered = [_without(each, entry) if each.name == entry.name else each for each in offered]
    overridden = [each["name"] for each in lock.get("manifest", {}).get("overrides", [])]
    return dataclasses.replace(needed, offered=offered, overridden=overridden)


def _uv_entry(package: dict[str, Any]) -> Entry:
    forks = [marker for marker in package.get("resolution-markers", []) if "extra" not in marker]
    files = [package.get("sdist", {}), *package.get("wheels", [])]
    hashes = sha256_hashes(each.get("hash", "") for each in files)
    marker = " or ".join(f"({each})" for each in forks)
    return locked_entry(package["name"], package.get("version"), marker, hashes, _place(package["source"]))


def _read_pylock(file: str, read: Read) -> ProjectLock:
    lock = tomllib.loads(read(file) or "")
    if not lock["lock-version"].startswith("1."):
        raise ValueError(f"its lock-version is {lock['lock-version']}, and this pinbench reads 1")
    systems = list(map(Marker, lock.get("environments", [])))
    pythons = allowed_by(lock.get("requires-python"))
    pythons = [python for python in pythons if not systems or any(holds(each, python) for each in systems)]
    entries = [entry for entry in _pylock_entries(lock) if entry.elsewhere not in (".", "./")]
    installed = [entry for entry in entries if not entry.is_optional]
    offered = [entry for entry in entries if entry.is_optional and all(entry.name != each.name for each in installed)]
    return ProjectLock(file, installed, offered, pythons)


def _pylock_entries(lock: dict[str, Any]) -> Iterator[Entry]:
    for package in lock.get("packages", []):
        files = [package.get("sdist", {}), *package.get("wheels", [])]
        hashes = [each["hashes"]["sha256"] for each in files if "sha256" in each.get("hashes", {})]
        place = _place(package.get("vcs") or package.get("directory") or package.get("archive") or {})
        name, version, marker = package["name"], package["version"] if place is None else None, package.get("marker")
        entry = locked_entry(name, version, marker, hashes, place, frozenset(lock.get("default-groups", [])))
        is_unasked = not entry.pythons and re.search(r"\b(extras|dependency_groups)\b", marker or "")
        yield _optional(locked_entry(name, version, None, hashes, place)) if is_unasked else entry


def _read_pdm(file: str, read: Read) -> ProjectLock:
    lock, entries = tomllib.loads(read(file) or ""), []
    for package in lock.get("package", []):
        hashes = sha256_hashes(each["hash"] for each in package.get("files", []))
        entry = locked_entry(package["name"], package.get("version"), package.get("marker"), hashes, _place(package))
        pythons = allowed_by(package.get("requires_python"), entry.pythons)
        is_optional = "default" not in package.get("groups", ["default"])
        entries.append(dataclasses.replace(entry, pythons=pythons, is_optional=is_optional))
    targets = lock["metadata"].get("targets", [{}])
    served = {python: None for target in targets for python in allowed_by(target.get("requires_python"))}
    return ProjectLock(file, offered=entries, pythons=list(served))


def _read_pipfile(file: str, read: Read) -> ProjectLock:
    lock = json.loads(read(file) or "")

    def entries(group: dict[str, Any]) -> list[Entry]:
        return [
            locked_entry(
                name,
                package.get("version", "").lstrip("="),
                package.get("markers"),
                sha256_hashes(package.get("hashes", [])),
                _place(package),
            )
            for name, package in group.items()
            if _place(package) not in (".", "./")
        ]

    installed, python = entries(lock["default"]), lock["_meta"].get("requires", {}).get("python_version")
    names = set(map(requirement_name, lock["default"]))
    offered = [_optional(entry) for entry in entries(lock.get("develop", {})) if entry.name not in names]
    return ProjectLock(file, installed, offered, allowed_by(python and f"=={python}.*"))


def _place(table: dict[str, Any]) -> str | None:
    return next((table[key] or "." for key in _PLACES if isinstance(table.get(key), str)), None)


def _optional(entry: Entry) -> Entry:
    return dataclasses.replace(entry, is_optional=True)


def _without(entry: Entry, other: Entry) -> Entry:
    """Only on the Pythons where the other does not count."""
    return dataclasses.replace(entry, pythons=[python for python in entry.pythons if python not in other.pythons])


_READERS: dict[str, Callable[[str, Read], ProjectLock]] = {
    "uv.lock": _read_uv,
    "poetry.lock": read_poetry,
    "pdm.lock": _read_pdm,
    "Pipfile.lock": _read_pipfile,
    "pylock.toml": _read_pylock,
    "requirements.lock": read_requirements,
    "requirements.txt": read_requirements,
}
