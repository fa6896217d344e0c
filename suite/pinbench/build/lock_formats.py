"""Reading the lock files of uv, PEP 751, PDM, Pipenv, Poetry and pip, without running anything of the project's."""

import dataclasses
import json
import posixpath
import re
import tomllib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from packaging.markers import Marker
from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import Version

from pinbench.build.project_locks import Entry, ProjectLock
from pinbench.build.pythons import PYTHONS, allowed_by
from pinbench.build.requirements import applies, holds, modern_spelling, requirement_name
from pinbench.build.solve import run_uv
from pinbench.system.cache import scratch_folder
from pinbench.system.errors import BuildError
from pinbench.system.privacy import without_credentials

Read = Callable[[str], str | None]
"""The text of a file of the project, or None if it has no such file."""

_INCLUDE = re.compile(r"(-r|-c|--requirement(?=[ =])|--constraint(?=[ =]))[ =]*(.+)")
_EDITABLE = re.compile(r"^(-e|--editable)[ =]*")
_ITSELF = (".", "./", "file:.", "file:./")
_LOCATION = re.compile(r"[./]|[\w+]+:|[\w.-]+/|\S+\.(whl|zip|tar\.gz)\b")
_EGG = re.compile(r"egg=([\w.-]+)")
_LAST_NAME = re.compile(r"([A-Za-z0-9][\w.-]*?)(\.git|-\d[^/]*)?/?([@#][^/]*)?$")
_HASH = re.compile(r"--hash[ =]+sha256:(\w+)")

_POETRY_CLAUSE = re.compile(r"(\^|~=?|[<>=!]=?)?\s*(\d[\w.*+]*)")

_PLACES = ("git", "url", "path", "file", "directory", "editable", "virtual")


def _locked_entry(
    name: str,
    version: str | None,
    marker: str | None,
    hashes: Sequence[str],
    elsewhere: str | None,
    groups: frozenset[str] = frozenset(),
) -> Entry:
    requirement = Requirement(name if elsewhere else f"{name}=={Version(str(version))}")
    pythons = [python for python in PYTHONS if not marker or holds(Marker(marker), python, groups)]
    return Entry(str(requirement), pythons, hashes, elsewhere)


def _sha256_hashes(hashes: Iterable[str]) -> list[str]:
    return [each.removeprefix("sha256:") for each in hashes if each.startswith("sha256:")]


def _read_requirements(file: str, read: Read) -> ProjectLock:
    found = list(_requirement_entries(file, read, False, set()))
    itself = [entry for entry in found if entry.elsewhere in _ITSELF]
    others = [entry for entry in found if entry not in itself]
    return ProjectLock(
        file,
        installed=[entry for entry in others if not entry.is_constraint],
        offered=[entry for entry in others if entry.is_constraint],
        own_extras=[extra for entry in itself for extra in entry.extras],
    )


def _named_entry(text: str, hashes: list[str]) -> Entry:
    requirement = Requirement(modern_spelling(text))
    pythons, url = [python for python in PYTHONS if applies(str(requirement), python)], requirement.url
    requirement.marker = requirement.url = None
    return Entry(str(requirement), pythons, hashes, url)


def _requirement_entries(file: str, read: Read, is_constraint: bool, seen: set[tuple[str, bool]]) -> Iterator[Entry]:
    if (file, is_constraint) in seen:
        return
    seen.add((file, is_constraint))
    if (text := read(file)) is None:
        raise ValueError(f"it includes {file}, which is not a file of the project")
    lines = re.sub(r"(^|\s)#.*", r"\1", text, flags=re.MULTILINE).replace("\\\n", " ").splitlines()
    for line in (_EDITABLE.sub("", line.strip(" \t\\")) for line in lines):
        if include := _INCLUDE.fullmatch(line):
            included = posixpath.normpath(posixpath.join(posixpath.dirname(file), include[2].strip("\"'")))
            yield from _requirement_entries(included, read, include[1].lstrip("-").startswith("c"), seen)
        # The other options choose indexes, and the user's own settings do that here.
        elif line and not line.startswith("-"):
            yield dataclasses.replace(_line_entry(line), is_constraint=is_constraint)


def _line_entry(line: str) -> Entry:
    text = re.split(r"\s--", line)[0].strip()
    first, semicolon, marker = (part.strip() for part in text.partition(";"))
    try:
        if not _LOCATION.match(first):
            return _named_entry(text, _HASH.findall(line))
        location, bracket, extras = first.partition("[")
        named = _EGG.search(location) or _LAST_NAME.search(location)
        entry = _named_entry((named[1] if named else "unnamed") + bracket + extras + semicolon + marker, [])
    except InvalidRequirement:
        raise ValueError(f"{text[:80]!r} is not a requirement") from None
    return dataclasses.replace(entry, elsewhere=location)


def _read_poetry(file: str, read: Read) -> ProjectLock:
    lock = tomllib.loads(read(file) or "")
    metadata, entries = lock["metadata"], []
    old_files = {requirement_name(name): files for name, files in metadata.get("files", {}).items()}
    for package in lock.get("package", []):
        source, marker = package.get("source", {}), package.get("markers", package.get("marker"))
        if isinstance(marker, dict):  # one for each group
            marker = marker.get("main")
        files = package.get("files") or old_files.get(requirement_name(package["name"]), [])
        entry = _locked_entry(
            package["name"],
            package["version"],
            # A package of an extra keeps its version when --with asks for it.
            None if marker and re.search(r"\bextra\b", marker) else marker,
            _sha256_hashes(each["hash"] for each in files),
            None if source.get("type", "legacy") == "legacy" else source["url"],
        )
        pythons = [each for each in _poetry_pythons(package.get("python-versions", "*")) if each in entry.pythons]
        is_main = "main" in package.get("groups", [package.get("category", "main")]) and not package.get("optional")
        entries.append(dataclasses.replace(entry, pythons=pythons, is_optional=not is_main))
    return ProjectLock(file, offered=entries, pythons=_poetry_pythons(metadata.get("python-versions", "*")))


def poetry_requirements(dependencies: Mapping[str, Any]) -> Iterator[str]:
    """Those of the table tool.poetry.dependencies, for a project that makes no wheel to state them."""
    for name, declared in dependencies.items():
        for choice in declared if isinstance(declared, list) else [declared]:
            table = {"version": choice} if isinstance(choice, str) else choice
            if name == "python" or table.get("optional"):
                continue
            markers = [table.get("markers"), "platform" in table and f"sys_platform == '{table['platform']}'"]
            if "python" in table:
                pythons = ("2", *_poetry_pythons(table["python"]))  # with none, the marker would be empty
                markers.append(" or ".join(f"python_version == '{each}'" for each in pythons))
            marker = " and ".join(f"({each})" for each in markers if each)
            versions = _poetry_specifiers(table.get("version", "*"))
            location = next((f" @ {table[key]} " for key in ("git", "path", "url") if key in table), "")
            extras = f"[{','.join(table['extras'])}]" if table.get("extras") else ""
            yield name + extras + (location or versions[0] * (len(versions) == 1)) + f"; {marker}" * bool(marker)


def _poetry_pythons(constraint: str) -> list[str]:
    # A bare 3.8 stands for its patch releases too.
    allowed = [allowed_by(re.sub(r"==(\d+\.\d+)[\d.]*$", r"==\1.*", each)) for each in _poetry_specifiers(constraint)]
    return [python for python in PYTHONS if any(python in each for each in allowed)]


def _poetry_specifiers(constraint: str) -> list[str]:
    """One for each alternative."""
    return [
        ",".join(_poetry_clause(*each) for each in _POETRY_CLAUSE.findall(part))
        for part in re.split(r"\|+", constraint)
    ]


def _poetry_clause(operator: str, version: str) -> str:
    if operator not in ("^", "~"):
        return ("==" if operator in ("", "=") else operator) + version
    numbers = re.split(r"[^\d.]", version)[0].strip(".").split(".")
    kept = 2 if operator == "~" else next((at for at, each in enumerate(numbers, 1) if int(each)), len(numbers))
    return f">={version},=={'.'.join(numbers[:kept])}.*"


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
    hashes = _sha256_hashes(each.get("hash", "") for each in files)
    marker = " or ".join(f"({each})" for each in forks)
    return _locked_entry(package["name"], package.get("version"), marker, hashes, _place(package["source"]))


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
        entry = _locked_entry(name, version, marker, hashes, place, frozenset(lock.get("default-groups", [])))
        is_unasked = not entry.pythons and re.search(r"\b(extras|dependency_groups)\b", marker or "")
        yield _optional(_locked_entry(name, version, None, hashes, place)) if is_unasked else entry


def _read_pdm(file: str, read: Read) -> ProjectLock:
    lock, entries = tomllib.loads(read(file) or ""), []
    for package in lock.get("package", []):
        hashes = _sha256_hashes(each["hash"] for each in package.get("files", []))
        entry = _locked_entry(package["name"], package.get("version"), package.get("marker"), hashes, _place(package))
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
            _locked_entry(
                name,
                package.get("version", "").lstrip("="),
                package.get("markers"),
                _sha256_hashes(package.get("hashes", [])),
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
    "poetry.lock": _read_poetry,
    "pdm.lock": _read_pdm,
    "Pipfile.lock": _read_pipfile,
    "pylock.toml": _read_pylock,
    "requirements.lock": _read_requirements,
    "requirements.txt": _read_requirements,
}
