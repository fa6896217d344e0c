"""Reading pip's requirements files, which `pip freeze` and pip-compile write too."""

import dataclasses
import posixpath
import re
from collections.abc import Callable, Iterator

from packaging.requirements import InvalidRequirement, Requirement

from pinbench.build.project_locks import Choice, Entry, ProjectLock
from pinbench.build.pythons import PYTHONS
from pinbench.build.requirements import applies, modern_spelling

Read = Callable[[str], str | None]
"""The text of a file, or None if there is no such file."""

_INCLUDE = re.compile(r"(-r|-c|--requirement(?=[ =])|--constraint(?=[ =]))[ =]*(.+)")
_INDEX = re.compile(r"(?:-i|-f|--(?:extra-)?index-url(?=[ =])|--find-links(?=[ =]))[ =]*(.+)")
# These say how to install, and not what.
_OTHER_OPTION = re.compile(
    r"--(no-index|pre|trusted-host|(no|only|prefer)-binary|require-hashes|use-[\w-]+|all-releases|only-final"
    r"|(no-)?allow-[\w-]+|always-unzip)\b"
)
_EDITABLE = re.compile(r"^(-e|--editable)[ =]*")
_ITSELF = (".", "./", "file:.", "file:./")
_LOCATION = re.compile(r"[./]|[\w+]+:|[\w.-]+/|\S+\.(whl|zip|tar\.gz)\b")
_EGG = re.compile(r"egg=([\w.-]+)")
_LAST_NAME = re.compile(r"([A-Za-z0-9][\w.-]*?)(\.git|-\d[^/]*)?/?([@#][^/]*)?$")
_HASH = re.compile(r"--hash[ =]+sha256:(\w+)")


def read_requirements(file: str, read: Read, choice: Choice) -> ProjectLock:
    choice.check((), ())
    found, indexes = [], []
    for place, folder, line, is_constraint in _lines(file, read, False, set()):
        if index := _INDEX.fullmatch(line):
            location = index[1].strip("\"'")
            indexes.append((location if "://" in location else posixpath.join(folder, location), place))
        elif not _OTHER_OPTION.match(line):
            found.append(dataclasses.replace(_entry(line, place), is_constraint=is_constraint, line=place))
    itself = [entry for entry in found if entry.elsewhere in _ITSELF]
    others = [entry for entry in found if entry not in itself]
    return ProjectLock(
        file,
        installed=[entry for entry in others if not entry.is_constraint],
        offered=[entry for entry in others if entry.is_constraint],
        own_extras=[extra for entry in itself for extra in entry.extras],
        indexes=indexes,
    )


def _lines(
    file: str, read: Read, is_constraint: bool, seen: set[tuple[str, bool]]
) -> Iterator[tuple[str, str, str, bool]]:
    """With those that it includes. Each has its place, its file's folder, and whether it only constrains."""
    seen.add((file, is_constraint))
    folder = posixpath.dirname(file)
    for number, line in _joined_lines(read(file) or ""):
        place = f"line {number} of {file}"
        if not (include := _INCLUDE.fullmatch(line)):
            yield place, folder, _EDITABLE.sub("", line), is_constraint
            continue
        included = posixpath.normpath(posixpath.join(folder, include[2].strip("\"'").replace("\\", "/")))
        constrains = include[1].lstrip("-").startswith("c")
        if read(included) is None:
            raise ValueError(f"{place} includes {included}, which is not there")
        if (included, constrains) not in seen:
            yield from _lines(included, read, constrains, seen)


def _joined_lines(text: str) -> Iterator[tuple[int, str]]:
    """Without comments, each with the number of its first part."""
    first, parts = 0, []
    for number, typed in enumerate([*text.splitlines(), ""], 1):
        line = re.sub(r"(^|\s)#.*", "", typed).strip()
        first = first or number
        parts.append(line.removesuffix("\\"))
        if not line.endswith("\\"):
            yield from [(first, joined)] if (joined := " ".join(parts).strip()) else []
            first, parts = 0, []


def _entry(line: str, place: str) -> Entry:
    text = re.split(r"\s--", line)[0].strip()
    first, semicolon, marker = (part.strip() for part in text.partition(";"))
    if "--hash" in line and not _HASH.search(line.lower()):
        raise ValueError(f"{place} has no SHA-256 among its hashes, and only those are checked")
    try:
        if not _LOCATION.match(first):
            return named_entry(text, _HASH.findall(line.lower()))
        location, bracket, extras = first.partition("[")
        named = _EGG.search(location) or _LAST_NAME.search(location)
        entry = named_entry((named[1] if named else "unnamed") + bracket + extras + semicolon + marker, [])
    except InvalidRequirement:
        raise ValueError(f"{place}, {text[:80]!r}, is not a requirement such as numpy==1.26.4") from None
    return dataclasses.replace(entry, elsewhere=location)


def named_entry(text: str, hashes: list[str]) -> Entry:
    requirement = Requirement(modern_spelling(text))
    pythons, url = [python for python in PYTHONS if applies(str(requirement), python)], requirement.url
    requirement.marker = requirement.url = None
    return Entry(str(requirement), pythons, hashes, url)
