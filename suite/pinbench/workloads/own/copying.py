"""From the files that were found to their copy: where each lies in it, and which of them a result may hold."""

import fnmatch
import hashlib
import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pinbench.results.run import SourceFile
from pinbench.system.errors import UsageError
from pinbench.system.privacy import SEARCHED_BYTES, has_private_name, secrets_in, spells_a_secret
from pinbench.workloads.own.folder import UserFiles
from pinbench.workloads.own.inputs import Inputs
from pinbench.workloads.own.project import HOMES, Checkout, Project
from pinbench.workloads.own.snapshot import Layout, Snapshot

_LARGEST_EMBEDDED_BYTES = 10**6
_READABLE_BY_OTHERS = 0o044
_BENCHMARKS = re.compile(r"(?<![a-z])((micro)?bench|(perf|performance|asv)(?![a-z]))|(^|/)tests?(/|$)", re.IGNORECASE)


class Places:
    """The copy starts at the lowest folder that holds all these, so that `..` leads where it did."""

    def __init__(self, folders: Iterable[Path | None], files: Iterable[Path]) -> None:
        self._folders = list(filter(None, folders))
        self._root = Path(os.path.commonpath([*self._folders, *(file.parent for file in files)]))

    def of(self, path: Path) -> str:
        home = Path.home()
        # A result must not name the user, as the way down to a workload's folder would.
        if self._root in home.parents and path.is_relative_to(home):
            path = home.with_name("home") / path.relative_to(home)
        return str(path.relative_to(self._root))


@dataclass(frozen=True)
class Copier:
    files: UserFiles
    embed: Sequence[str]
    """The globs of --embed."""

    def snapshot(
        self,
        copied: Mapping[str, Path],
        found: Inputs,
        layout: Layout,
        project: Project,
        entry: Path | None = None,
    ) -> Snapshot:
        contents = {place: self.files.read(path) for place, path in sorted(copied.items())}
        code = [entry] if entry else [path for path in copied.values() if path in found.code]
        # Where all the code is private, that is the user's habit, and marks no file as a secret.
        modes_tell = any(self.files.modes[path] & _READABLE_BY_OTHERS for path in code) or not code
        sources, secrets = {}, set()
        for place, content in contents.items():
            path = copied[place]
            is_private = has_private_name(path)
            is_private |= modes_tell and not self.files.modes[path] & _READABLE_BY_OTHERS
            is_code = path == entry or (path in found.code and not is_private and not _has_secret(path, content))
            if self._is_asked_for(place, path) or is_code:
                sources[place] = SourceFile(sha256=hashlib.sha256(content).hexdigest(), text=_text(content))
                continue
            if path in found.files:
                sources[place] = SourceFile(sha256=hashlib.sha256(content).hexdigest(), text=None)
            if is_private or (path in found.files and len(content) <= SEARCHED_BYTES):
                secrets |= secrets_in(content, is_private)
        for path in filter(has_private_name, found.files.difference(copied.values())):  # those of the commit
            secrets |= secrets_in(self.files.read(path), True)
        executables = {place for place, path in copied.items() if self.files.modes[path] & 0o100}
        return Snapshot(contents, sources, layout, project.modules, executables, found.files, secrets, found.elsewhere)

    def _is_asked_for(self, place: str, path: Path) -> bool:
        names = (place, path.name, os.path.relpath(path), str(path))
        globs = (form for each in map(os.path.normpath, self.embed) for form in (each, f"{each}/*"))
        return any(fnmatch.fnmatchcase(name, glob) for glob in globs for name in names)


class Ownership:
    """Which files near a workload that -w names are the project's, and so come from each side's commit."""

    def __init__(self, project: Project, folder: Path, named: Collection[Path]) -> None:
        """`named` are the files and folders that -w names."""
        self._project, self._named = project, named
        self.checkout: Checkout | None = project.checkout_for(folder)

    def is_projects(self, path: Path, only_it_reads: bool = False) -> bool:
        checkout = self.checkout
        if not (checkout and checkout.tracks(path)) or path in self._named:
            return False
        real = path.resolve()
        if any(each in path.parents and each != checkout.top and checkout.top in each.parents for each in self._named):
            return False
        if _BENCHMARKS.search(str(real.relative_to(checkout.top))) and not self._is_in_package(real, checkout.top):
            return False
        return only_it_reads or path.suffix in (".py", ".sh") or self._is_in_package(real, checkout.top)

    def _is_in_package(self, path: Path, top: Path) -> bool:
        first = path.relative_to(top).parts[0]
        return self._project.provides(path, top) and not _BENCHMARKS.search(first)

    def split(self, found: Inputs, folder: Path) -> tuple[set[Path], set[Path], Path | None]:
        """The files to fingerprint, those to copy, and the checkout that the commit stands in for."""
        its_inputs = found.read_by_project - found.read_by_workload
        own = {path for path in found.files if not self.is_projects(path, path in its_inputs)}
        if own != found.files and self.checkout and self.checkout.has_commit:
            return own, own, self.checkout.top
        for path in sorted(found.code - set(self._named)):
            if any(self._project.provides(path, top, HOMES[1:]) for top in (folder, folder.parent)):
                raise UsageError(
                    f"The workload imports {path}, which would stand in for the package under test on every setup. "
                    "Import the package by the name that it is installed under."
                )
        return own, found.files, None


def _has_secret(path: Path, content: bytes) -> bool:
    return spells_a_secret(content.decode(errors="replace"), is_shell=path.suffix != ".py")


def _text(content: bytes) -> str | None:
    try:
        return content.decode() if len(content) <= _LARGEST_EMBEDDED_BYTES else None
    except UnicodeDecodeError:
        return None
