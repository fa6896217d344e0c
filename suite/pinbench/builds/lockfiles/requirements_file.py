"""pip's requirements.txt, with the files that it includes."""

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
_ITSELF = re.compile(r"(file:)?\./?(\[[^]]*])?")
_LOCATION = re.compile(r"[./]|[\w+]+:|[\w.-]+/|\S+\.(whl|zip|tar\.gz)\b")
_HASH = re.compile(r"--hash[ =]+sha256:(\w+)")


def read_requirements(file: str, read: Read) -> ProjectLock:
    found = list(_entries(file, read, False, set()))
    return ProjectLock(
        file,
        installed=[entry for entry, is_constraint in found if not is_constraint],
        offered=[entry for entry, is_constraint in found if is_constraint],
    )


def entry_of(text: str, hashes: list[str]) -> Entry:
    requirement = Requirement(modern_spelling(text))
    pythons, url = [python for python in PYTHONS if applies(str(requirement), python)], requirement.url
    requirement.marker = requirement.url = None
    return Entry(str(requirement), pythons, hashes, url)


def _entries(file: str, read: Read, is_constraint: bool, seen: set[tuple[str, bool]]) -> Iterator[tuple[Entry, bool]]:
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
        elif line and not line.startswith("-") and (entry := _entry(line)):
            yield entry, is_constraint


def _entry(line: str) -> Entry | None:
    """None for the project itself."""
    text = re.split(r"\s--", line)[0].strip()
    location, _, marker = (part.strip() for part in text.partition(";"))
    if _ITSELF.fullmatch(location):
        return None
    if _LOCATION.match(location):
        named = re.search(r"egg=([\w.-]+)", location) or re.search(
            r"(\w[\w.-]*?)(\.git|-\d.*)?/?(@.*|\[.*)?$", location
        )
        pythons = entry_of(f"any; {marker}" if marker else "any", []).pythons
        return Entry(named[1] if named else "unnamed", pythons, elsewhere=location)
    try:
        entry = entry_of(text, _HASH.findall(line))
    except InvalidRequirement:
        raise ValueError(f"{text[:80]!r} is not a requirement") from None
    return None if entry.elsewhere and _ITSELF.fullmatch(entry.elsewhere) else entry
