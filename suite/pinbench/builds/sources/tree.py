"""What a build needs from any source tree."""

import abc
import codecs
import datetime
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pinbench.results.build import CommitInfo
from pinbench.results.recipe import Pin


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
