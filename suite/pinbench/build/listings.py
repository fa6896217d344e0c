"""What `env:PATH` lists: the packages of a lock file, of a requirements file, or of an installed environment."""

import dataclasses
import functools
import importlib.metadata
import json
import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from pinbench.build.conda_lists import EXPLICIT, explicit_pins, installed_pins
from pinbench.build.index import pypi_url
from pinbench.build.lock_formats import UnreadableLockError, lock_files, read_lock
from pinbench.build.project_locks import Choice, Entry, ProjectLock
from pinbench.build.pythons import PYTHONS, check_python
from pinbench.build.requirements import UserPins, as_version, is_requirement
from pinbench.build.sources import as_text
from pinbench.results.recipe import CondaPin
from pinbench.system import progress
from pinbench.system.errors import UsageError
from pinbench.system.privacy import without_credentials

_LARGEST_BYTES = 50 * 10**6
_KINDS = "a requirements file, uv.lock, poetry.lock, pylock.toml, conda's explicit list, or a virtual environment"
# As pip-compile and uv head their output.
_COMPILED_FOR = re.compile(r"^#.*(?:pip-compile with [Pp]ython |pip compile .*--python(?:-version)?[ =])(3\.\d+)", re.M)
_ARCHIVE = re.compile(r"\.(whl|zip|tar\.gz)$")
_say_once = functools.cache(progress.say)


@dataclass(frozen=True)
class Listing:
    lock: ProjectLock
    python: str | None = None
    """Where it says which."""
    conda: Sequence[CondaPin] = ()
    """Where it lists them, Python among them."""
    files: Sequence[Path] = ()
    """All that were read."""

    def other_index(self) -> str | None:
        """The folder of wheels that it names. A server is asked only if the user names it."""
        from pypi_simple import PYPI_SIMPLE_ENDPOINT  # slow to load

        folders: dict[str, str] = {}
        for location, line in self.lock.indexes:
            is_usual = location.rstrip("/") in (pypi_url().rstrip("/"), PYPI_SIMPLE_ENDPOINT.rstrip("/"))
            if not location.startswith(("http:", "https:")):
                folders.setdefault(location, line)
            # Without hashes, the usual index's package of the same name could be other code.
            elif not (is_usual or all(entry.hashes for entry in self.lock.installed)):
                raise UsageError(
                    f"{line} takes packages from {without_credentials(location)}. To use that index, give it with "
                    "--index. To do without it, take the line out."
                )
        for line in list(folders.values())[1:]:
            raise UsageError(f"{line} names a second folder of wheels. Give --index one that has them all.")
        return next(iter(folders), None)


def read_listing(typed: str | None, choice: Choice, extras: UserPins) -> Listing:
    """With no path it is empty, and --with fills it."""
    if typed is None:
        return Listing(ProjectLock("--with"))
    path = Path(typed).expanduser()
    try:
        listing = _of_folder(path, choice) if path.is_dir() else _of_file(path, choice)
    except OSError as error:
        raise UsageError(f"Cannot read {error.filename or path}: {error.strerror}. env: takes {_KINDS}.") from None
    except UnreadableLockError as error:
        raise UsageError(f"{error}\nenv: takes {_KINDS}.") from None
    if members := [entry.name for entry in listing.lock.installed if entry.name in listing.lock.members]:
        _say_once(f"note: env:{typed} leaves out the project's own code: {', '.join(members)}. `project` builds that.")
    listing = dataclasses.replace(listing, lock=listing.lock.without(listing.lock.members))
    _check(listing.lock.under(extras), extras)
    return listing


def _of_folder(folder: Path, choice: Choice) -> Listing:
    if (settings := folder / "pyvenv.cfg").is_file():
        text = as_text(settings.read_bytes())
        if re.search(r"^include-system-site-packages *= *true", text, re.M | re.I):
            raise UsageError(f"{folder} also sees the system's packages. Give its `pip freeze`, or use --interpreter.")
        stated = re.search(r"^version(?:_info)? *= *(\d+\.\d+(\.\d+)?)", text, re.M)
        return Listing(_installed(folder, choice), check_python(stated[1]) if stated else None)
    if (folder / "conda-meta").is_dir():
        pins, their_folders = installed_pins(folder)
        return _with_conda(_installed(folder, choice, their_folders), pins, [])
    if files := lock_files(os.listdir(folder)):
        return _of_file(folder / files[0], choice)
    raise UsageError(f"{folder} is no virtual environment, and holds no lock file. env: takes {_KINDS}.")


def _of_file(path: Path, choice: Choice) -> Listing:
    texts = {str(path): _text(path)}

    def read(name: str) -> str | None:
        if name not in texts and os.path.isfile(name):
            texts[name] = _text(Path(name))
        return texts.get(name)

    if not texts[str(path)].strip():
        raise UsageError(f"{path} is empty. Write the list again. The setup `env` is Python with no package.")
    if EXPLICIT.search(texts[str(path)]):
        return _with_conda(ProjectLock(str(path)), explicit_pins(texts[str(path)], str(path)), [path])
    if path.name == "pyproject.toml" or path.suffix.lower() in (".yml", ".yaml"):
        raise UsageError(
            f"{path} says what is wanted, and not what was installed. Give the lock that `uv lock`, `pip freeze` or "
            "`conda list --explicit` writes."
        )
    lock, header = read_lock(str(path), read, choice), _COMPILED_FOR.search(texts[str(path)])
    own = [entry.name for entry in (*lock.installed, *lock.offered) if _is_own_code(entry.elsewhere, path)]
    lock = dataclasses.replace(lock, members=[*lock.members, *own])
    return Listing(lock, header[1] if header and header[1] in PYTHONS else None, files=list(map(Path, texts)))


def _is_own_code(place: str | None, listing: Path) -> bool:
    """Whether it is a folder that holds the list, or one beside it, as a workspace's members are."""
    if not place or _ARCHIVE.search(place) or ":" in (local := unquote(re.sub("^file:(//)?", "", place))):
        return False
    top, folder = listing.resolve().parent, (listing.parent / local).resolve()
    return top.is_relative_to(folder) or (folder.is_relative_to(top) and not folder.is_relative_to(listing.resolve()))


def _text(path: Path) -> str:
    with path.open("rb") as file:
        content = file.read(_LARGEST_BYTES + 1)
    if len(content) > _LARGEST_BYTES:
        raise UsageError(f"{path} is over {_LARGEST_BYTES // 10**6} MB, which no list of packages is. Check the path.")
    return as_text(content)


def _with_conda(lock: ProjectLock, conda: Sequence[CondaPin], files: Sequence[Path]) -> Listing:
    for python in (pin.version for pin in conda if pin.name == "python"):
        return Listing(lock, check_python(python), conda, files)
    raise UsageError(f"{lock.file} has no Python among its packages. List the whole environment.")


def _installed(folder: Path, choice: Choice, of_conda: Collection[str] = ()) -> ProjectLock:
    """Only their metadata is read. Nothing of the environment runs."""
    if choice != Choice():
        raise UsageError(f"{folder} is installed already, so --package, --extra and --group have nothing to choose.")
    places = [*folder.glob("lib/python3*/site-packages"), *folder.glob("Lib/site-packages")]
    entries, own = {}, []
    found = {
        each.name: each for place in places for each in sorted(place.glob("[!~]*-info")) if each.name not in of_conda
    }
    for each in map(importlib.metadata.Distribution.at, found.values()):
        name, version = each.name or "", as_version(each.version)
        if not is_requirement(name):  # what an interrupted pip left
            continue
        try:
            url = json.loads(each.read_text("direct_url.json") or "{}").get("url")
        except ValueError:
            raise UsageError(f"{folder} has a damaged record of where {name} came from. Install that again.") from None
        entry = Entry(f"{name}=={version}" if version and not url else name, elsewhere=url, line=str(folder))
        entries[entry.name] = entry
        if _is_own_code(url, folder):
            own.append(entry.name)
    return ProjectLock(str(folder), list(entries.values()), members=own)


def _check(lock: ProjectLock, extras: UserPins) -> None:
    for entry in (each for each in lock.wanted(extras) if each.elsewhere and each.pythons):
        raise UsageError(
            f"{entry.line or lock.file} takes {entry.name} from {without_credentials(str(entry.elsewhere))}, and an "
            f"environment takes packages only from an index. --with {entry.name}==VERSION takes a release instead, "
            f"and --without {entry.name} leaves it out."
        )
    seen: dict[tuple[str, str], Entry] = {}
    for entry in (each for each in (*lock.installed, *lock.offered) if each.version and each.line):
        for first in (seen.setdefault((entry.name, python), entry) for python in entry.pythons):
            if as_version(first.version) != as_version(entry.version):
                raise UsageError(
                    f"{first.line} asks for {first.name} {first.version}, and {entry.line} for {entry.version}. "
                    "Keep one."
                )
