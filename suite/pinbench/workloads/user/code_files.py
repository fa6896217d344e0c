"""Readers of work that starts from some Python files, and of work whose cases only the build can list."""

import abc
import fnmatch
import os
import re
import tomllib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from packaging.requirements import Requirement

from pinbench.system.errors import UsageError, nearest
from pinbench.workloads import Workload
from pinbench.workloads.user import UnderTest, walk
from pinbench.workloads.user.inputs import Inputs, Search, is_plain
from pinbench.workloads.user.snapshot import DataFiles, Ownership, Places, Reader, Snapshot
from pinbench_worker.protocol import Listed

_METADATA = re.compile(r"^\ufeff?# /// script\s*\n((?:#(?: .*|\r?)\n)+?)# ///\s*$", re.MULTILINE)
Lister = Callable[[Path, Workload], Sequence[Listed]]
"""Gives a worker's answer to the spec of a workload that stands for a file or a folder."""


class ListingReader(Reader, abc.ABC):
    path: Path
    """As the user named it."""

    @abc.abstractmethod
    def lister(self, project: UnderTest) -> Workload:
        """A workload whose spec lists the others."""

    @abc.abstractmethod
    def workloads(self, project: UnderTest, list_cases: Lister) -> list[Workload]: ...


def chosen_by(pattern: str, workloads: Mapping[str, Workload], path: Path) -> list[Workload]:
    """By a glob, by a whole name, or by the name of a test or a class."""
    globs = (pattern or "*", f"{pattern}[[]*", f"{pattern}::*")
    chosen = [
        each for name, each in workloads.items() if name == pattern or any(fnmatch.fnmatchcase(name, x) for x in globs)
    ]
    if not chosen:
        raise UsageError(f"{path} has no case {pattern!r}. {nearest(pattern, workloads)}")
    return chosen


def stated_requirements(path: Path, text: str) -> list[str]:
    """Those of PEP 723."""
    block = _METADATA.search(text)
    try:
        stated = tomllib.loads(re.sub(r"(?m)^# ?", "", block[1])).get("dependencies", []) if block else []
        if not isinstance(stated, list):
            raise TypeError("dependencies is no list")
        return [str(Requirement(each)) for each in stated]
    except (ValueError, TypeError, RecursionError) as error:
        cause = str(error).partition("\n")[0]
        raise UsageError(f"In {path}, the block after `# /// script` cannot be read: {cause}. Mend it.") from None


class CodeFiles(Reader):
    def __init__(
        self,
        folder: Path,
        entries: Sequence[Path],
        data: DataFiles | None,
        embed: Sequence[str],
        named: Sequence[Path] = (),
    ) -> None:
        """`named` are the folders that -w names."""
        super().__init__(folder, data, embed)
        self._entries, self._named, self._current = entries, [*entries, *named], Path.cwd()
        self._inline: Sequence[str] = ()
        """Code that the files hold as text."""
        self._shell = ""
        """The arguments that they are given."""
        self._searches: dict[object, Inputs] = {}

    def _snapshot_of(self, project: UnderTest, entry: Path | None) -> Snapshot:
        folder, (found, ownership) = self.folder, self._found(project, self._entries)
        _, copied, checkout = ownership.split(found, folder)
        current = self._current if found.in_current_folder else folder if found.files != found.code else None
        places = Places([folder, current, checkout], [*copied, *found.data_links])
        layout = places.layout(folder, current, checkout, found.data_links)
        return self._snapshot({places.of(path): path for path in copied}, found, layout, project, entry)

    def _meanings(self, project: UnderTest, entries: Sequence[Path]) -> dict[str, str]:
        """Of these files, and of the shared ones that they import or read."""
        found, ownership = self._found(project, entries)
        own = ownership.split(found, self.folder)[0]
        return {os.path.relpath(path, self.folder): self._files.meaning(path) for path in own}

    def _found(self, project: UnderTest, entries: Sequence[Path]) -> tuple[Inputs, Ownership]:
        ownership = Ownership(project, self.folder, self._named)
        key = frozenset(project.modules), ownership.checkout and ownership.checkout.top, tuple(entries)
        if key not in self._searches:
            data, is_projects = self._data_path, ownership.is_projects
            search = Search(self._files, self.folder, self._current, data, project.modules, is_projects)
            self._searches[key] = self._search(search, entries, project)
        return self._searches[key], ownership

    def _search(self, search: Search, entries: Sequence[Path], project: UnderTest) -> Inputs:
        search.add_inline(self._inline, self.folder)
        search.of_code(entries)
        found = search.of_command(self._shell)
        # A package is taken whole, for the files that it opens.
        inside = (path.relative_to(self.folder).parts for path in found.code if path.is_relative_to(self.folder))
        for package in {parts[0] for parts in inside if parts[1:]}:
            whole = set(walk(self.folder / package, lambda path: path != self._data_path and is_plain(path)))
            found.files |= whole
            found.code |= {path for path in whole if path.suffix == ".py"}
        return found
