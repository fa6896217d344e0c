"""Source code, read without being touched: what a build needs from any tree, and a source distribution as one."""

import abc
import codecs
import datetime
import functools
import shutil
import types
import zipfile
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from backports import tarfile

from pinbench.build.index import fetch
from pinbench.results.environment import CommitInfo
from pinbench.results.recipe import Pin
from pinbench.system.cache import cache_folder, sealed
from pinbench.system.errors import BuildError


@dataclass(frozen=True)
class SubmoduleChoice:
    paths: Collection[str] | None = None
    """Those to take, nested ones too. None takes all."""
    moved: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For a glob of recorded URLs, other URLs to try."""


class Tree(abc.ABC):
    commit: str | None = None
    diff_sha256: str | None = None
    sdist: Pin | None = None
    location: str | None = None
    moved: Mapping[str, str] = types.MappingProxyType({})
    """The submodules that are taken at another commit than the recorded one, nested ones too."""

    @property
    def info(self) -> CommitInfo | None:
        return None

    @property
    @abc.abstractmethod
    def date(self) -> datetime.date: ...

    @property
    @abc.abstractmethod
    def version(self) -> str:
        """For build tools that would otherwise ask git."""

    @property
    @abc.abstractmethod
    def paths(self) -> Sequence[str]:
        """Its files, and the folders of its submodules."""

    @abc.abstractmethod
    def read_bytes(self, path: str) -> bytes:
        """Empty if there is no such file."""

    def read(self, path: str) -> str:
        return as_text(self.read_bytes(path))

    @abc.abstractmethod
    def export(self, destination: Path, submodules: SubmoduleChoice) -> dict[str, str]:
        """Write it into an empty folder, and give the commit of each submodule that was taken."""


def as_text(content: bytes) -> str:
    """PowerShell writes `pip freeze > requirements.txt` in UTF-16."""
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return content.decode("utf-16" if is_wide else "utf-8-sig", errors="replace").replace("\r\n", "\n")


class SdistTree(Tree):
    sdist: Pin

    def __init__(self, sdist: Pin, published: datetime.date = datetime.date.min) -> None:
        """The date only chooses pins, so a recipe that has them already needs none."""
        self.sdist = sdist
        self._published = published

    @property
    def date(self) -> datetime.date:
        return self._published

    @property
    def version(self) -> str:
        return self.sdist.version

    @functools.cached_property
    def paths(self) -> list[str]:
        return [str(path.relative_to(self._root)) for path in self._root.rglob("*") if path.is_file()]

    def read_bytes(self, path: str) -> bytes:
        return (self._root / path).read_bytes() if path in self.paths else b""

    def export(self, destination: Path, submodules: SubmoduleChoice) -> dict[str, str]:
        shutil.copytree(self._root, destination, symlinks=True, dirs_exist_ok=True)
        return {}

    @functools.cached_property
    def _root(self) -> Path:
        entry = cache_folder("sdists") / self.sdist.sha256
        folder = sealed(entry, lambda staged: _unpack(fetch([self.sdist])[0], staged / "unpacked")) / "unpacked"
        inside = list(folder.iterdir())
        return inside[0] if len(inside) == 1 and inside[0].is_dir() else folder


def _unpack(archive: Path, folder: Path) -> None:
    try:
        if archive.suffix == ".zip":
            shutil.unpack_archive(archive, folder)
        else:
            with tarfile.open(archive) as members:
                members.extractall(folder, filter="data")
    except (shutil.ReadError, tarfile.TarError, zipfile.BadZipFile) as error:
        raise BuildError(f"Could not unpack {archive.name}: {error}. Try another release.") from None
