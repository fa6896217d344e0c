"""The conda packages that `conda list --explicit` names, or that a conda environment has."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from pydantic import TypeAdapter

from pinbench.build.solve import conda_pin, conda_records, kept_solution
from pinbench.results.recipe import CondaPin
from pinbench.system.errors import UsageError
from pinbench.system.platforms import PLATFORM
from pinbench.system.privacy import without_credentials

EXPLICIT = re.compile(r"^\s*@EXPLICIT\s*$", re.MULTILINE | re.IGNORECASE)
_URL = re.compile(
    r".*/(?P<channel>[^/]+)/(?P<subdir>[^/]+)/(?P<file>(?P<name>[\w.+-]+)-[^-/]+-[^-/]+?\.(?:conda|tar\.bz2))"
    r"(?:#(?:sha256:|md5:)?(?P<hash>[0-9a-fA-F]+))?"
)


def explicit_pins(text: str, file: str) -> list[CondaPin]:
    lines = (re.sub(r"(^|\s)#.*", "", line).strip() for line in text.splitlines())
    return _pins(
        [(f"line {n} of {file}", line) for n, line in enumerate(lines, 1) if line and not EXPLICIT.match(line)]
    )


def installed_pins(folder: Path) -> tuple[list[CondaPin], set[str]]:
    """With the names of the metadata folders that they installed. Any other is pip's."""
    try:
        records = {str(each): json.loads(each.read_bytes()) for each in sorted(folder.glob("conda-meta/*.json"))}
        urls = [(place, record["url"]) for place, record in records.items()]
        files = "\n".join(file for record in records.values() for file in record["files"])
    except (ValueError, KeyError, TypeError):
        raise UsageError(f"Cannot read the records in {folder}/conda-meta. Give `conda list --explicit`.") from None
    return _pins(urls), set(re.findall(r"site-packages/([^/\n]+-info)", files))


def _pins(urls: Sequence[tuple[str, str]]) -> list[CondaPin]:
    """Each URL comes with its place. It only names a file, which is then taken from the user's own mirror."""
    named = {place: _parts(place, url) for place, url in urls}

    def look_up() -> list[CondaPin]:
        records = {each.file_name: each for each in conda_records(*{parts["name"] for parts in named.values()})}
        for place, parts in named.items():
            if not (record := records.get(parts["file"])):
                raise UsageError(f"{place} names {parts['file']}, which conda-forge does not list. Take another build.")
            if parts["hash"] and parts["hash"].lower() not in (x.hex() for x in (record.sha256, record.md5) if x):
                raise UsageError(f"{place} has another hash than conda-forge's {parts['file']}. List it again.")
        return sorted({conda_pin(records[parts["file"]]) for parts in named.values()}, key=lambda pin: pin.name)

    key = ["explicit", [[parts["file"], parts["hash"]] for parts in named.values()]]
    return kept_solution(key, TypeAdapter(list[CondaPin]), look_up) if named else []


def _parts(place: str, url: str) -> re.Match[str]:
    if not (parts := _URL.fullmatch(url.replace("%21", "!").replace("%2B", "+"))):
        raise UsageError(f"{place}, {without_credentials(url)[:80]!r}, is not the URL of a conda package. Mend it.")
    if parts["channel"] != "conda-forge" or parts["subdir"] not in (PLATFORM.conda_subdir, "noarch"):
        raise UsageError(
            f"{place} takes {parts['name']} from {parts['channel']}/{parts['subdir']}, and pinbench installs only "
            f"conda-forge's packages for {PLATFORM.conda_subdir}. --interpreter measures an environment as it is."
        )
    return parts
