"""Getting files from the package indexes, on the mirrors that pip's and conda's own settings choose.

Only the host downloads, so no credential enters an image.
"""

import ast
import contextlib
import functools
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import requests

from pinbench.results.recipe import CondaPin, Pin
from pinbench.system import progress
from pinbench.system.cache import cache_folder, mark_used, scratch_folder
from pinbench.system.errors import TransientBuildError
from pinbench.system.files import file_hash
from pinbench.system.privacy import without_credentials
from pinbench.system.processes import capture, host_module

# The indexes' libraries are slow to load, and a run with a warm cache needs neither.
if TYPE_CHECKING:
    from pypi_simple import DistributionPackage

TIMEOUT_SECONDS = 60
_QUICK_TO_HASH_BYTES = 10**7
NETWORK_ADVICE = (
    "Check the network and any proxy. PIP_INDEX_URL and CONDA_CHANNEL_ALIAS choose mirrors, "
    "and SSL_CERT_FILE names a private certificate authority."
)


@functools.cache
def http() -> requests.Session:
    session = requests.Session()
    retries = requests.adapters.Retry(total=3, backoff_factor=0.5, status_forcelist=(429, 500, 502, 503, 504))
    session.mount("https://", requests.adapters.HTTPAdapter(max_retries=retries))
    session.verify = os.environ.get("SSL_CERT_FILE") or True
    return session


@functools.cache
def pypi_url() -> str:
    import pypi_simple

    lines = capture(host_module("pip", "config", "list")).stdout.splitlines()
    configured = dict(line.split("=", 1) for line in lines if "=" in line)
    for section in (":env:", "install", "global"):
        if value := configured.get(f"{section}.index-url"):
            return str(ast.literal_eval(value))
    return pypi_simple.PYPI_SIMPLE_ENDPOINT


def conda_url() -> str:
    if alias := os.environ.get("CONDA_CHANNEL_ALIAS"):
        return f"{alias.rstrip('/')}/conda-forge/"
    import rattler

    return rattler.Channel("conda-forge").base_url


@functools.cache
def published_files(project: str) -> list["DistributionPackage"]:
    """Empty if the index has no such project."""
    import pypi_simple

    with network_errors(f"list the files of {project}", pypi_simple.UnsupportedContentTypeError):
        index = pypi_simple.PyPISimple(pypi_url(), session=http())
        with contextlib.suppress(pypi_simple.NoSuchProjectError):
            return index.get_project_page(project, timeout=TIMEOUT_SECONDS).packages
    return []


def download_path(pin: Pin) -> Path:
    return cache_folder("downloads") / pin.sha256 / pin.file


def fetch(pins: Sequence[Pin]) -> list[Path]:
    """The verified file of each pin. A damaged copy in the cache is fetched again."""
    missing = [pin for pin in pins if not is_cached(pin)]
    if missing[1:]:
        progress.status(f"Downloading {len(missing)} files", progress.PACKAGES)
    for number, pin in enumerate(missing):
        count = f"{progress.bar(number, len(missing))}: " if missing[1:] else ""
        progress.status(f"Downloading {count}{pin.file}", progress.PACKAGES)
        _download(pin)
    for pin in pins:
        mark_used(download_path(pin).parent)
    return [download_path(pin) for pin in pins]


def is_cached(pin: Pin) -> bool:
    """A large file is read again only when it has changed."""
    path = download_path(pin)
    if not path.is_file():
        return False
    status, note = path.stat(), path.with_name(f".{pin.file}.verified")
    stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    with contextlib.suppress(OSError):
        if note.read_text() == stamp:
            return True
    is_sound = file_hash(path) == pin.sha256
    with contextlib.suppress(OSError):  # another user's, in a shared cache
        if is_sound and status.st_size > _QUICK_TO_HASH_BYTES:
            note.write_text(stamp)
    return is_sound


def keep(file: Path, pin: Pin) -> None:
    """Put a file that was made here where `fetch` finds it."""
    with _staged(pin) as path:
        shutil.copyfile(file, path)


@contextlib.contextmanager
def _staged(pin: Pin) -> Iterator[Path]:
    """What the block writes is put in place in one step, since another host may be reading the same."""
    with scratch_folder() as scratch:
        yield scratch / pin.file
        download_path(pin).parent.mkdir(exist_ok=True)
        (scratch / pin.file).replace(download_path(pin))


def _download(pin: Pin) -> None:
    with _staged(pin) as path:
        save(_url(pin), path)
        if (found := file_hash(path)) != pin.sha256:
            raise TransientBuildError(
                f"{pin.file} has the hash {found}, where the lock says {pin.sha256}. "
                "The download was damaged, or the mirror serves another file. Try again, or use another mirror."
            )


def save(url: str, path: Path) -> None:
    with network_errors(f"download {path.name}"), http().get(url, stream=True, timeout=TIMEOUT_SECONDS) as response:
        response.raise_for_status()
        with path.open("wb") as file:
            file.writelines(response.iter_content(1 << 20))


@contextlib.contextmanager
def network_errors(task: str, other: type[Exception] = requests.RequestException) -> Iterator[None]:
    try:
        yield
    except (requests.RequestException, other) as error:
        raise TransientBuildError(f"Could not {task}: {without_credentials(str(error))}\n{NETWORK_ADVICE}") from None


def _url(pin: Pin) -> str:
    if isinstance(pin, CondaPin):
        return f"{conda_url()}{pin.subdir}/{pin.file}"
    for published in published_files(pin.name):
        if published.filename == pin.file:
            return published.url
    raise TransientBuildError(
        f"The package index does not list {pin.file}. If it is from another, give that with --index. {NETWORK_ADVICE}"
    )
