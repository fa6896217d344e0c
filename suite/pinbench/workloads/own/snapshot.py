"""The copy of a user's files that workers run, and the data that they read."""

import functools
import hashlib
import os
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pinbench.results.run import CodeDefinition, Data, Params, SourceFile
from pinbench.system import progress
from pinbench.system.errors import UsageError
from pinbench.system.files import file_hash, share_with_all, value_hash
from pinbench.workloads.own.folder import walk
from pinbench.workloads.own.project import Export
from pinbench.workloads.workload import Spec, Workload

_MOST_MOUNTS = 64


@dataclass(frozen=True)
class Layout:
    """Places in the copy. CodeDefinition has the same fields, and explains them."""

    folder: str = "."
    current_folder: str | None = None
    checkout: str | None = None
    data_links: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Snapshot:
    files: Mapping[str, bytes]
    sources: dict[str, SourceFile]
    """What a result says of them."""
    layout: Layout
    modules: Collection[str] = ()
    """Those that the build provides."""
    executables: Collection[str] = ()
    originals: Collection[Path] = ()
    secrets: Collection[str] = ()
    elsewhere: Mapping[str, str] = field(default_factory=dict)

    @functools.cached_property
    def key(self) -> str:
        hashes = {path: hashlib.sha256(content).hexdigest() for path, content in self.files.items()}
        return value_hash(hashes if self.layout == Layout() else [hashes, vars(self.layout)])

    def write(self, root: Path, export: Export | None, data: Path | None, is_commit_first: bool) -> None:
        """`is_commit_first` says which copy is kept of a file that the commit has too."""
        layout = self.layout
        # Older than the commit's files, so that `make` takes nothing that was built in the checkout as up to date.
        earlier = time.time() - 2
        root.mkdir()
        if layout.checkout is not None and export:
            (root / layout.checkout).mkdir(parents=True, exist_ok=True)
            export(root / layout.checkout)
        for folder in (layout.folder, layout.current_folder or "."):
            _real_folder(root, root / folder)
        for path, content in self.files.items():
            file = _real_folder(root, (root / path).parent) / Path(path).name
            if not (file.is_dir() or (is_commit_first and file.is_file() and not file.is_symlink())):
                file.unlink(missing_ok=True)
                file.write_bytes(content)
                file.chmod(0o755 if path in self.executables or content.startswith((b"#!", b"\x7fELF")) else 0o644)
                os.utime(file, (earlier, earlier))
        for path in layout.data_links if data else ():
            link = _real_folder(root, (root / path).parent) / Path(path).name
            if link.is_symlink() or not link.exists():
                link.unlink(missing_ok=True)
                link.symlink_to(os.path.relpath(str(data), link.parent))
        share_with_all(root, writable=True)


def _real_folder(root: Path, folder: Path) -> Path:
    """A commit may have a link in its place, and nothing must be written through one that leads out of the copy."""
    place = root.resolve()
    for name in folder.relative_to(root).parts:
        place /= name
        if place.is_symlink() and Path(os.path.realpath(place)).is_relative_to(root.resolve()) and place.is_dir():
            place = place.resolve()
        elif place.is_symlink() or place.is_file():
            place.unlink()
        place.mkdir(exist_ok=True)
    return place


class DataFiles:
    """What --data names. It is read where it is, never copied."""

    def __init__(self, typed: str) -> None:
        self.path = Path(os.path.realpath(os.path.expanduser(typed)))
        if not typed or not (self.path.is_file() or self.path.is_dir()):
            raise UsageError(f"--data {typed!r} is neither a file nor a folder. Check the path.")
        self.mount = f"data-{self.path.name}"

    @functools.cached_property
    def files(self) -> list[Path]:
        return [self.path] if self.path.is_file() else sorted(walk(self.path))

    @functools.cached_property
    def record(self) -> Data:
        progress.status(f"Hashing {self.path}")
        if self.path.is_file():
            return Data(name=self.path.name, sha256=file_hash(self.path))
        listing = "".join(f"{file_hash(file)}  {file.relative_to(self.path)}\n" for file in self.files)
        return Data(name=self.path.name, sha256=hashlib.sha256(listing.encode(errors="surrogateescape")).hexdigest())

    @functools.cached_property
    def mounts(self) -> dict[str, Path]:
        """A container cannot follow a link to what is not mounted, so then each link's target is."""
        if not self._targets:
            return {self.mount: self.path}
        return {f"linked-{number}-{self.mount}": path for number, path in enumerate([self.path, *self._targets])}

    def write_links(self, folder: Path) -> None:
        """Where it has links, the worker gets a folder of links to the mounts."""
        if not self._targets or (folder / self.mount).exists():
            return
        names = {path: name for name, path in self.mounts.items()}
        for file in self.files:
            link, real = folder / self.mount / file.relative_to(self.path), file.resolve()
            holder = next(place for place in (real, *real.parents) if place in names)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(os.path.relpath(folder / names[holder] / real.relative_to(holder), link.parent))
        share_with_all(folder / self.mount)

    @functools.cached_property
    def _targets(self) -> list[Path]:
        places = {place for file in self.files for place in (file, *file.parents) if place.is_relative_to(self.path)}
        targets = {place.resolve() for place in places if place.is_symlink()}
        while len(targets) > _MOST_MOUNTS:
            deepest = max(len(target.parts) for target in targets)
            targets = {target.parent if len(target.parts) == deepest else target for target in targets}
        return sorted(targets)


@dataclass(frozen=True)
class Recorded:
    """The meaning of a workload whose files are exactly those of a result."""

    definition: CodeDefinition


class OwnWorkload(Workload):
    """What every kind of user's workload has in common."""

    def __init__(self, name: str, snapshot: Snapshot, data: DataFiles | None, meaning: object) -> None:
        """`meaning` is JSON that differs wherever the work does."""
        self.name = name
        self.defaults = {}
        self._snapshot = snapshot
        self._data = data
        self._meaning = meaning

    @functools.cached_property
    def identity(self) -> str:
        meaning, data = self._meaning, self._data and self._data.record.sha256
        if isinstance(meaning, Recorded):
            known = meaning.definition
            return known.identity if data == (known.data and known.data.sha256) else value_hash([known.identity, data])
        return value_hash([meaning, data, *sorted(self._snapshot.elsewhere.values())])

    @property
    def family(self) -> str:
        return self._snapshot.key

    @property
    def sources(self) -> dict[str, dict[str, SourceFile]]:
        return {self._snapshot.key: self._snapshot.sources}

    @property
    def originals(self) -> Collection[Path]:
        return self._snapshot.originals

    @property
    def secrets(self) -> Collection[str]:
        return self._snapshot.secrets

    def mounts(self, params: Params) -> dict[str, Path]:
        return self._data.mounts if self._data else {}

    def write_files(self, folder: Path, export: Export | None) -> None:
        if self._data:
            self._data.write_links(folder)
        if not (folder / self._snapshot.key).exists():
            data = folder.resolve() / self._data.mount if self._data else None
            self._snapshot.write(folder / self._snapshot.key, export, data, self.is_whole_process)

    def _spec(self, kind: str, **fields: object) -> Spec:
        key, layout = self._snapshot.key, self._snapshot.layout
        return {
            "kind": kind,
            "copy": key,
            "folder": os.path.normpath(f"{key}/{layout.folder}"),
            "current_folder": layout.current_folder,
            "checkout": layout.checkout,
            "modules": sorted(self._snapshot.modules),
            "data": self._data and self._data.mount,
            "elsewhere": list(self._snapshot.elsewhere),
            **fields,
        }

    def _definition(self, kind: str, entry: str, **fields: str | None) -> CodeDefinition:
        data = self._data and self._data.record
        return CodeDefinition.model_validate(
            {
                "kind": kind,
                "identity": self.identity,
                "entry": entry,
                "sources": self._snapshot.key,
                "data": data,
                **vars(self._snapshot.layout),
                **fields,
            }
        )
