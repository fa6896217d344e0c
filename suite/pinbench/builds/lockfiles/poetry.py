"""Poetry's lock, and its own way to write versions."""

import dataclasses
import re
import tomllib
from collections.abc import Iterator, Mapping
from typing import Any

from pinbench.builds.lockfiles.entries import locked_entry, sha256_hashes
from pinbench.builds.lockfiles.model import ProjectLock
from pinbench.builds.lockfiles.requirements_file import Read
from pinbench.builds.pythons import PYTHONS, allowed_by
from pinbench.builds.requirements import requirement_name

_CLAUSE = re.compile(r"(\^|~=?|[<>=!]=?)?\s*(\d[\w.*+]*)")


def read_poetry(file: str, read: Read) -> ProjectLock:
    lock = tomllib.loads(read(file) or "")
    metadata, entries = lock["metadata"], []
    old_files = {requirement_name(name): files for name, files in metadata.get("files", {}).items()}
    for package in lock.get("package", []):
        source, marker = package.get("source", {}), package.get("markers", package.get("marker"))
        if isinstance(marker, dict):  # one for each group
            marker = marker.get("main")
        files = package.get("files") or old_files.get(requirement_name(package["name"]), [])
        entry = locked_entry(
            package["name"],
            package["version"],
            # A package of an extra keeps its version when --with asks for it.
            None if marker and re.search(r"\bextra\b", marker) else marker,
            sha256_hashes(each["hash"] for each in files),
            None if source.get("type", "legacy") == "legacy" else source["url"],
        )
        pythons = [python for python in _pythons(package.get("python-versions", "*")) if python in entry.pythons]
        is_main = "main" in package.get("groups", [package.get("category", "main")]) and not package.get("optional")
        entries.append(dataclasses.replace(entry, pythons=pythons, is_optional=not is_main))
    return ProjectLock(file, offered=entries, pythons=_pythons(metadata.get("python-versions", "*")))


def poetry_requirements(dependencies: Mapping[str, Any]) -> Iterator[str]:
    """Those of the table tool.poetry.dependencies, for a project that makes no wheel to state them."""
    for name, declared in dependencies.items():
        for choice in declared if isinstance(declared, list) else [declared]:
            table = {"version": choice} if isinstance(choice, str) else choice
            if name == "python" or table.get("optional"):
                continue
            markers = [table.get("markers"), "platform" in table and f"sys_platform == '{table['platform']}'"]
            if "python" in table:
                markers.append(" or ".join(f"python_version == '{each}'" for each in ("2", *_pythons(table["python"]))))
            marker = " and ".join(f"({each})" for each in markers if each)
            versions = _specifiers(table.get("version", "*"))
            location = next((f" @ {table[key]} " for key in ("git", "path", "url") if key in table), "")
            extras = f"[{','.join(table['extras'])}]" if table.get("extras") else ""
            yield name + extras + (location or versions[0] * (len(versions) == 1)) + f"; {marker}" * bool(marker)


def _pythons(constraint: str) -> list[str]:
    # A bare 3.8 stands for its patch releases too.
    allowed = [allowed_by(re.sub(r"==(\d+\.\d+)[\d.]*$", r"==\1.*", each)) for each in _specifiers(constraint)]
    return [python for python in PYTHONS if any(python in each for each in allowed)]


def _specifiers(constraint: str) -> list[str]:
    """One for each alternative."""
    return [",".join(_clause(*each) for each in _CLAUSE.findall(part)) for part in re.split(r"\|+", constraint)]


def _clause(operator: str, version: str) -> str:
    if operator not in ("^", "~"):
        return ("==" if operator in ("", "=") else operator) + version
    numbers = re.split(r"[^\d.]", version)[0].strip(".").split(".")
    kept = 2 if operator == "~" else next((at for at, each in enumerate(numbers, 1) if int(each)), len(numbers))
    return f">={version},=={'.'.join(numbers[:kept])}.*"
