"""Fetching pinned files into the cache. Only the host downloads, so no credential enters an image."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import requests

from pinbench.builds.indexes import NETWORK_ADVICE, TIMEOUT_SECONDS, conda_url, http, published_files
from pinbench.results.recipe import CondaPin, Pin
from pinbench.system import progress
from pinbench.system.cache import mark_used, scratch_folder
from pinbench.system.errors import PassingBuildError
from pinbench.system.files import file_hash
from pinbench.system.paths import cache_folder
from pinbench.system.privacy import without_credentials


def download_path(pin: Pin) -> Path:
    return cache_folder("downloads") / pin.sha256 / pin.file


def fetch(pins: Sequence[Pin]) -> list[Path]:
    """The verified file of each pin. A damaged copy in the cache is fetched again."""
    missing = [pin for pin in pins if not is_cached(pin)]
    for number, pin in enumerate(missing, 1):
        progress.status(f"Downloading {number}/{len(missing)}: {pin.file}")
        with scratch_folder() as scratch:
            _download(pin, scratch / pin.file)
            _put_in_place(scratch / pin.file, pin)
    for pin in pins:
        mark_used(download_path(pin).parent)
    return [download_path(pin) for pin in pins]


def is_cached(pin: Pin) -> bool:
    return _is_intact(download_path(pin), pin)


def keep(file: Path, pin: Pin) -> None:
    """Put a file that was made here where `fetch` finds it."""
    with scratch_folder() as scratch:
        _put_in_place(shutil.copyfile(file, scratch / pin.file), pin)


def _put_in_place(file: Path, pin: Pin) -> None:
    """In one step, since another host may be reading the same."""
    download_path(pin).parent.mkdir(exist_ok=True)
    file.replace(download_path(pin))


def _is_intact(path: Path, pin: Pin) -> bool:
    return path.is_file() and file_hash(path) == pin.sha256


def _download(pin: Pin, path: Path) -> None:
    try:
        with http().get(_url(pin), stream=True, timeout=TIMEOUT_SECONDS) as response, path.open("wb") as file:
            response.raise_for_status()
            file.writelines(response.iter_content(1 << 20))
    except requests.RequestException as error:
        raise PassingBuildError(
            f"Could not download {pin.file}: {without_credentials(str(error))}\n{NETWORK_ADVICE}"
        ) from None
    if not _is_intact(path, pin):
        raise PassingBuildError(
            f"{pin.file} has the hash {file_hash(path)}, where the lock says {pin.sha256}. "
            "The download was damaged, or the mirror serves another file. Try again, or use another mirror."
        )


def _url(pin: Pin) -> str:
    if isinstance(pin, CondaPin):
        return f"{conda_url()}{pin.subdir}/{pin.file}"
    for published in published_files(pin.name):
        if published.filename == pin.file:
            return published.url
    raise PassingBuildError(f"The package index does not list {pin.file}. {NETWORK_ADVICE}")
