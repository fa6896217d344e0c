"""Reading the lock files of uv, PEP 751, PDM, Pipenv and Poetry, without running anything of the project's."""

import dataclasses
import json
import re
import tomllib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.version import Version

from pinbench.build.project_locks import NO_CHOICE, Choice, Entry, ProjectLock
from pinbench.build.pythons import PYTHONS, allowed_by
from pinbench.build.requirement_files import Read, read_requirements
from pinbench.build.requirements import applies, holds, requirement_name
from pinbench.build.uv_export import exported
from pinbench.system.errors import BuildError
from pinbench.system.privacy import without_credentials

_POETRY_CLAUSE = re.compile(r"(\^|~=?|[<>=!]=?)?\s*(\d[\w.*+]*)")

_PLACES = ("git", "url", "path", "file", "directory", "editable", "virtual")


# The first that fits counts.
_MARKS = {
    "pdm.lock": r"^lock_version *=",
    "poetry.lock": r"^content-hash *=",
    "pylock.toml": r"""\A[^[]*^["']?lock-version["']? *=""",
    "uv.lock": r"\A[^[]*^version *= *\d+ *$",
    "Pipfile.lock": r'^\s*\{?\s*"_meta" *:',
}


class UnreadableLockError(BuildError):
    pass


def _locked_entry(
    name: str,
    version: str | None,
    marker: str | None,
    hashes: Sequence[str],
    elsewhere: str | None,
    choice: Choice = NO_CHOICE,
) -> Entry:
    requirement = Requirement(name if elsewhere else f"{name}=={Version(str(version))}")
    return Entry(str(requirement), _pythons_of(marker, choice), hashes, elsewhere)


def _pythons_of(marker: str | None, choice: Choice) -> list[str]:
    return [
        python
        for python in PYTHONS
        if not marker
        or any(holds(Marker(marker), python, choice.groups, each, choice.extras) for each in ("", *choice.extras))
    ]


def _sha256_hashes(hashes: Iterable[str]) -> list[str]:
    return [each.removeprefix("sha256:") for each in hashes if each.startswith("sha256:")]


def _read_poetry(file: str, read: Read, choice: Choice) -> ProjectLock:
    lock = tomllib.loads(read(file) or "")
    metadata, entries = lock["metadata"], []
    old_files = {requirement_name(name): files for name, files in metadata.get("files", {}).items()}
    packages, extras = lock.get("package", []), lock.get("extras", {})
    choice.check(extras, (group for package in packages for group in _poetry_groups(package)))
    chosen = {"main", *choice.groups}
    of_extras = {
        requirement_name(text) for name in extras if requirement_name(name) in choice.extras for text in extras[name]
    }
    for package in packages:
        source, marker = package.get("source", {}), package.get("markers", package.get("marker"))
        groups = chosen.intersection(_poetry_groups(package))
        if isinstance(marker, dict):  # one for each group
            markers = [text for group in _poetry_groups(package) if group in groups for text in [marker.get(group)]]
            marker = " or ".join(f"({each})" for each in markers) if all(markers) else None
        is_of_extra = bool(marker and re.search(r"\bextra\b", marker))
        is_asked = _pythons_of(marker, choice) if is_of_extra else requirement_name(package["name"]) in of_extras
        files = package.get("files") or old_files.get(requirement_name(package["name"]), [])
        entry = _locked_entry(
            package["name"],
            package["version"],
            # A package of an extra keeps its version when --with asks for it.
            None if is_of_extra and not is_asked else marker,
            _sha256_hashes(each["hash"] for each in files),
            None if source.get("type", "legacy") == "legacy" else source["url"],
            choice,
        )
        pythons = [each for each in _poetry_pythons(package.get("python-versions", "*")) if each in entry.pythons]
        is_main = groups and (is_asked or not package.get("optional"))
        is_main = is_main and not _is_for_another_system(package, files, packages)
        entries.append(dataclasses.replace(entry, pythons=pythons, is_optional=not is_main))
    return ProjectLock(file, offered=entries, pythons=_poetry_pythons(metadata.get("python-versions", "*")))


def _is_for_another_system(package: dict[str, Any], files: Any, packages: Sequence[dict[str, Any]]) -> bool:
    """Before Poetry 2, only the packages that ask for it say so."""
    wheels = [each["file"] for each in files if each["file"].endswith(".whl")]
    if "groups" in package or any("linux" in name or name.endswith("-any.whl") for name in wheels):
        return False
    name = requirement_name(package["name"])
    tables = ({key: value} for each in packages for key, value in each.get("dependencies", {}).items())
    asked = [text for table in tables for text in poetry_requirements(table) if requirement_name(text) == name]
    return bool(asked) and not any(applies(text, python) for text in asked for python in PYTHONS)


def _poetry_groups(package: dict[str, Any]) -> list[str]:
    return list(map(requirement_name, package.get("groups", [package.get("category", "main")])))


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


def read_lock(file: str, read: Read, choice: Choice = NO_CHOICE) -> ProjectLock:
    """Its text tells its format, whatever a copy has been named."""
    text = read(file) or ""
    kind = next((name for name, mark in _MARKS.items() if re.search(mark, text, re.MULTILINE)), None)
    try:
        return _READERS.get(kind or file.rpartition("/")[2], read_requirements)(file, read, choice)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else without_credentials(str(error)).rstrip(".")
        raise UnreadableLockError(f"Cannot read {file}: {cause}.") from None


def _read_uv(file: str, read: Read, choice: Choice) -> ProjectLock:
    """uv says what is needed. The versions of the other extras and groups are in the file itself."""
    lock = tomllib.loads(text := read(file) or "")
    needed = _read_pylock(file, lambda _: exported(text, choice), NO_CHOICE)
    offered = [_optional(_uv_entry(package)) for package in lock.get("package", [])]
    offered = [entry for entry in offered if entry.elsewhere != "."]
    for entry in needed.installed:
        offered = [_without(each, entry) if each.name == entry.name else each for each in offered]
    manifest = lock.get("manifest", {})
    overridden = [each["name"] for each in manifest.get("overrides", [])]
    return dataclasses.replace(needed, offered=offered, overridden=overridden, members=manifest.get("members", []))


def _uv_entry(package: dict[str, Any]) -> Entry:
    forks = [marker for marker in package.get("resolution-markers", []) if "extra" not in marker]
    files = [package.get("sdist", {}), *package.get("wheels", [])]
    hashes = _sha256_hashes(each.get("hash", "") for each in files)
    marker = " or ".join(f"({each})" for each in forks)
    return _locked_entry(package["name"], package.get("version"), marker, hashes, _place(package["source"]))


def _read_pylock(file: str, read: Read, choice: Choice) -> ProjectLock:
    lock = tomllib.loads(read(file) or "")
    if not lock["lock-version"].startswith("1."):
        raise ValueError(f"its lock-version is {lock['lock-version']}, and this pinbench reads 1")
    choice.check(lock.get("extras", []), [*lock.get("dependency-groups", []), *lock.get("default-groups", [])])
    choice = dataclasses.replace(choice, groups=(*choice.groups, *lock.get("default-groups", [])))
    systems = list(map(Marker, lock.get("environments", [])))
    pythons = allowed_by(lock.get("requires-python"))
    pythons = [python for python in pythons if not systems or any(holds(each, python) for each in systems)]
    entries = [entry for entry in _pylock_entries(lock, choice) if entry.elsewhere not in (".", "./")]
    installed = [entry for entry in entries if not entry.is_optional]
    offered = [entry for entry in entries if entry.is_optional and all(entry.name != each.name for each in installed)]
    return ProjectLock(file, installed, offered, pythons)


def _pylock_entries(lock: dict[str, Any], choice: Choice) -> Iterator[Entry]:
    for package in lock.get("packages", []):
        files = [package.get("sdist", {}), *package.get("wheels", [])]
        hashes = [each["hashes"]["sha256"] for each in files if "sha256" in each.get("hashes", {})]
        place = _place(package.get("vcs") or package.get("directory") or package.get("archive") or {})
        name, version, marker = package["name"], package["version"] if place is None else None, package.get("marker")
        entry = _locked_entry(name, version, marker, hashes, place, choice)
        is_unasked = not entry.pythons and re.search(r"\b(extras|dependency_groups)\b", marker or "")
        yield _optional(_locked_entry(name, version, None, hashes, place)) if is_unasked else entry


def _read_pdm(file: str, read: Read, choice: Choice) -> ProjectLock:
    lock, entries = tomllib.loads(read(file) or ""), []
    choice.check(*[lock["metadata"].get("groups", [])] * 2)  # an extra is a group too
    for package in lock.get("package", []):
        hashes = _sha256_hashes(each["hash"] for each in package.get("files", []))
        entry = _locked_entry(package["name"], package.get("version"), package.get("marker"), hashes, _place(package))
        pythons = allowed_by(package.get("requires_python"), entry.pythons)
        is_optional = {"default", *choice.groups, *choice.extras}.isdisjoint(
            map(requirement_name, package.get("groups", ["default"]))
        )
        entries.append(dataclasses.replace(entry, pythons=pythons, is_optional=is_optional))
    targets = lock["metadata"].get("targets", [{}])
    served = {python: None for target in targets for python in allowed_by(target.get("requires_python"))}
    return ProjectLock(file, offered=entries, pythons=list(served))


def _read_pipfile(file: str, read: Read, choice: Choice) -> ProjectLock:
    lock = json.loads(read(file) or "")
    groups = {"dev" if name == "develop" else requirement_name(name): lock[name] for name in lock if name != "_meta"}
    choice.check((), groups)
    chosen = {name: package for group in (*choice.groups, "default") for name, package in groups[group].items()}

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

    installed, python = entries(chosen), lock["_meta"].get("requires", {}).get("python_version")
    names = set(map(requirement_name, chosen))
    offered = [_optional(entry) for entry in entries(lock.get("develop", {})) if entry.name not in names]
    return ProjectLock(file, installed, offered, allowed_by(python and f"=={python}.*"))


def _place(table: dict[str, Any]) -> str | None:
    return next((table[key] or "." for key in _PLACES if isinstance(table.get(key), str)), None)


def _optional(entry: Entry) -> Entry:
    return dataclasses.replace(entry, is_optional=True)


def _without(entry: Entry, other: Entry) -> Entry:
    """Only on the Pythons where the other does not count."""
    return dataclasses.replace(entry, pythons=[python for python in entry.pythons if python not in other.pythons])


_READERS: dict[str, Callable[[str, Read, Choice], ProjectLock]] = {
    "uv.lock": _read_uv,
    "poetry.lock": _read_poetry,
    "pdm.lock": _read_pdm,
    "Pipfile.lock": _read_pipfile,
    "pylock.toml": _read_pylock,
    "requirements.lock": read_requirements,
    "requirements.txt": read_requirements,
}
