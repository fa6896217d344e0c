"""The wheels of --index: a simple index or one page of links, on a server or on disk, or a plain folder of wheels.

A lock holds no URL, so a file is taken into the cache as soon as it is chosen.
"""

import contextlib
import functools
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit
from urllib.request import url2pathname

from packaging.utils import canonicalize_name

from pinbench.build.index import TIMEOUT_SECONDS, http, is_cached, keep, network_errors, save
from pinbench.results.recipe import Pin
from pinbench.system import progress
from pinbench.system.cache import scratch_folder
from pinbench.system.errors import TransientBuildError, UsageError
from pinbench.system.files import file_hash
from pinbench.system.privacy import without_credentials

if TYPE_CHECKING:
    from pypi_simple import DistributionPackage

# PyTorch's index answers 403 for a project that it lacks.
_ABSENT = (403, 404)
_taken: dict[str, Pin] = {}


def indexed_files(index: str, project: str) -> list["DistributionPackage"]:
    """Empty if the index has no such project."""
    files = _on_server(index, project) if _is_remote(index) else _on_disk(_path(index), project)
    return [file for file in files if canonicalize_name(file.filename.partition("-")[0]) == project]


def lack_error(index: str, package: str) -> UsageError:
    return UsageError(
        f"--index {without_credentials(index)} has no wheel of {package}, or does not let you read it. "
        "Give the URL that pip's --index-url or --find-links would get."
    )


def take(file: "DistributionPackage", package: str, version: str) -> Pin:
    """Into the cache. Where the index gives no hash, the file's own is recorded."""
    stated = file.digests.get("sha256")
    known = Pin(name=package, version=version, file=file.filename, sha256=stated) if stated else _taken.get(file.url)
    if known and (stated or _is_remote(file.url)) and is_cached(known):
        return known
    with scratch_folder() as scratch:
        path = scratch / "wheel"
        if _is_remote(file.url):
            progress.status(f"Downloading {file.filename}", progress.PACKAGES)
            save(file.url, path)
        else:
            _copy(_path(file.url), path)
        pin = Pin(name=package, version=version, file=file.filename, sha256=file_hash(path))
        if stated not in (None, pin.sha256):
            raise TransientBuildError(
                f"{pin.file} has the hash {pin.sha256}, where its index says {stated}. Try again, or mend the index."
            )
        keep(path, pin)
    _taken[file.url] = pin
    return pin


def take_listed(index: str, pins: Iterable[Pin]) -> None:
    """Those of a stored recipe that the cache lacks and this index has."""
    for pin in (pin for pin in pins if not is_cached(pin)):
        for file in (file for file in indexed_files(index, pin.name) if file.filename == pin.file):
            if take(file, pin.name, pin.version) != pin:
                raise UsageError(f"The index's {pin.file} is not the file that was measured. Give the index that was.")


def _is_remote(url: str) -> bool:
    return urlsplit(url).scheme in ("http", "https")


def _path(url: str) -> Path:
    return Path(url2pathname(urlsplit(url).path) if url.startswith("file:") else url).expanduser().absolute()


def _copy(source: Path, destination: Path) -> None:
    try:
        shutil.copyfile(source, destination)
    except OSError as error:
        raise TransientBuildError(f"Cannot read {source}, which the index lists: {error.strerror}.") from None


@functools.cache
def _on_server(index: str, project: str) -> list["DistributionPackage"]:
    import pypi_simple

    accepted = {"Accept": pypi_simple.ACCEPT_JSON_PREFERRED}
    with network_errors(f"list the files of {project} in --index", pypi_simple.UnsupportedContentTypeError):
        for url in (f"{index.rstrip('/')}/{project}/", index):
            response = http().get(url, headers=accepted, timeout=TIMEOUT_SECONDS)
            if response.status_code not in _ABSENT:
                response.raise_for_status()
                with contextlib.suppress(ValueError):  # the list of its projects
                    return pypi_simple.ProjectPage.from_response(response, project).packages
    return []


def _on_disk(index: Path, project: str) -> list["DistributionPackage"]:
    import pypi_simple

    if not index.exists():
        shown = str(index).rpartition("@")[2]  # it may be a URL with credentials, and no scheme
        raise UsageError(f"--index {shown} does not exist. Give the URL of an index, or a folder of wheels.")
    folder = index / project if (index / project).is_dir() else index
    page = index if index.is_file() else folder / "index.html"
    if page.is_file():
        return pypi_simple.ProjectPage.from_html(project, page.read_bytes(), page.as_uri()).packages
    links = (pypi_simple.Link(wheel.name, wheel.as_uri(), {}) for wheel in sorted(folder.glob("*.whl")))
    return [pypi_simple.DistributionPackage.from_link(link, project) for link in links]
