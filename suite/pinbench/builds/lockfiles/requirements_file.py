"""pip's requirements.txt, with the files that it includes."""

import dataclasses
import posixpath
import re
from collections.abc import Callable, Iterator

from packaging.requirements import InvalidRequirement, Requirement

from pinbench.builds.lockfiles.model import Entry, ProjectLock
from pinbench.builds.pythons import PYTHONS
from pinbench.builds.requirements import applies, modern_spelling

Read = Callable[[str], str | None]
"""The text of a file of the project, or None if it has no such file."""

_INCLUDE = re.compile(r"(-r|-c|--requirement(?=[ =])|--constraint(?=[ =]))[ =]*(.+)")
_EDITABLE = re.compile(r"^(-e|--editable)[ =]*")
_ITSELF = (".", "./", "file:.", "file:./")
_LOCATION = re.compile(r"[./]|[\w+]+:|[\w.-]+/|\S+\.(whl|zip|tar\.gz)\b")
_EGG = re.compile(r"egg=([\w.-]+)")
_LAST_NAME = re.compile(r"([A-Za-z0-9][\w.-]*?)(\.git|-\d[^/]*)?/?([@#][^/]*)?$")
_HASH = re.compile(r"--hash[ =]+sha256:(\w+)")


def read_requirements(file: str, read: Read) -> ProjectLock:
    found = list(_entries(file, read, False, set()))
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


def _entries(file: str, read: Read, is_constraint: bool, seen: set[tuple[str, bool]]) -> Iterator[Entry]:
    if (file, is_constraint) in seen:
        return
    seen.add((file, is_constraint))
    if (text := read(file)) is None:
        raise ValueError(f"it includes {file}, which is not a file of the project")
    lines = re.sub(r"(^|\s)#.*", r"\1", text, flags=re.MULTILINE).replace("\\\n", " ").splitlines()
    for line in (_EDITABLE.sub("", line.strip(" \t\\")) for line in lines):
        if include := _INCLUDE.fullmatch(line):
            included = posixpath.normpath(posixpath.join(posixpath.dirname(file), include[2].strip("\"'")))
            yield from _entries(included, read, include[1].lstrip("-").startswith("c"), seen)
        # The other options choose indexes, and the user's own settings do that here.
        elif line and not line.startswith("-"):
            yield dataclasses.replace(_entry(line), is_constraint=is_constraint)


def _entry(line: str) -> Entry:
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
