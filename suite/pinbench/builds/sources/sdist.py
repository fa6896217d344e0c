"""A source distribution as a source tree."""

import datetime
import functools
import shutil
import zipfile
from pathlib import Path

from backports import tarfile

from pinbench.builds.downloads import fetch
from pinbench.builds.sources.tree import SubmoduleChoice, Tree
from pinbench.results.recipe import Pin
from pinbench.system.cache import sealed
from pinbench.system.errors import BuildError
from pinbench.system.paths import cache_folder


class SdistTree(Tree):
    sdist: Pin

    def __init__(self, sdist: Pin, published: datetime.date) -> None:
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
