"""The copy of a user's files that workers run: where each lies in it, and which of them a result may hold."""

import fnmatch
import functools
import hashlib
import os
import re
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pinbench.results.run import CodeDefinition, Data, Params, SourceFile
from pinbench.system import progress
from pinbench.system.errors import UsageError
from pinbench.system.files import file_hash, share_with_all, value_hash
from pinbench.system.privacy import SEARCHED_BYTES, has_private_name, secrets_in, spells_a_secret
from pinbench.workloads import Workload
from pinbench.workloads.user import HOMES, Export, UnderTest, UserFiles, walk
from pinbench.workloads.user.inputs import Inputs
from pinbench_worker.protocol import CopiedFiles

_MOST_MOUNTS = 64

_LARGEST_EMBEDDED_BYTES = 10**6
_READABLE_BY_OTHERS = 0o044
_BENCHMARKS = re.compile(r"(?<![a-z])((micro)?bench|(perf|performance|asv)(?![a-z]))|(^|/)tests?(/|$)", re.IGNORECASE)


class DataFiles:
    """What --data names. It is read where it is, never copied."""

    def __init__(self, typed: str) -> None:
        self.path = Path(os.path.realpath(os.path.expanduser(typed)))
        if not typed or not (self.path.is_file() or self.path.is_dir()):
            raise UsageError(f"--data {typed!r} is neither a file nor a folder. Check the path.")
        self.mount = re.sub("[:,]", "_", f"data-{self.path.name}")  # Podman would split it there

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
    data: DataFiles | None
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

    def write(self, workers_folder: Path, export: Export | None, is_commit_first: bool) -> None:
        """`is_commit_first` says which copy is kept of a file that the commit has too."""
        root, layout = workers_folder / self.key, self.layout
        data = self.data and workers_folder.resolve() / self.data.mount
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


class OwnWorkload(Workload):
    """What every kind of user's workload has in common."""

    def __init__(self, name: str, snapshot: Snapshot, meaning: object) -> None:
        """`meaning` is JSON that differs wherever the work does, or the definition of a result with the same files."""
        self.name = name
        self.defaults = {}
        self._snapshot = snapshot
        self._data = snapshot.data
        self._meaning = meaning

    @functools.cached_property
    def identity(self) -> str:
        meaning, data = self._meaning, self._data and self._data.record.sha256
        if isinstance(meaning, CodeDefinition):
            has_same_data = data == (meaning.data and meaning.data.sha256)
            return meaning.identity if has_same_data else value_hash([meaning.identity, data])
        return value_hash([meaning, data, *sorted(self._snapshot.elsewhere.values())])

    @property
    def family(self) -> str:
        return self._snapshot.key

    @property
    def sources(self) -> dict[str, dict[str, SourceFile]]:
        return {self._snapshot.key: self._snapshot.sources}

    @property
    def modules_under_test(self) -> Collection[str]:
        return self._snapshot.modules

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
            self._snapshot.write(folder, export, self.is_command)

    @property
    def _copy(self) -> CopiedFiles:
        key, layout = self._snapshot.key, self._snapshot.layout
        return {
            "copy": key,
            "folder": os.path.normpath(f"{key}/{layout.folder}"),
            "current_folder": layout.current_folder,
            "checkout": layout.checkout,
            "modules": sorted(self._snapshot.modules),
            "data": self._data.mount if self._data else None,
            "elsewhere": list(self._snapshot.elsewhere),
        }

    def _definition(self, kind: str, entry: str, **fields: object) -> CodeDefinition:
        snapshot, data = self._snapshot, self._data and self._data.record
        common = {"kind": kind, "identity": self.identity, "entry": entry, "sources": snapshot.key, "data": data}
        return CodeDefinition.model_validate(common | vars(snapshot.layout) | fields)


class Places:
    """The copy starts at the lowest folder that holds all these, so that `..` leads where it did."""

    def __init__(self, folders: Iterable[Path | None], files: Iterable[Path]) -> None:
        self._root = Path(os.path.commonpath([*filter(None, folders), *(file.parent for file in files)]))

    def of(self, path: Path) -> str:
        home = Path.home()
        # A result must not name the user, as the way down to a workload's folder would.
        if self._root in home.parents and path.is_relative_to(home):
            path = home.with_name("home") / path.relative_to(home)
        return str(path.relative_to(self._root))

    def layout(self, folder: Path, current: Path | None, checkout: Path | None, data_links: Iterable[Path]) -> Layout:
        current_place, checkout_place = (self.of(path) if path else None for path in (current, checkout))
        return Layout(self.of(folder), current_place, checkout_place, sorted(map(self.of, data_links)))


class Reader:
    """Reads one form of a user's work, such as a file or a command, and copies the files that it needs."""

    requirements: Sequence[str] = ()
    """The packages that the work says it imports."""
    tools: Sequence[str] = ()
    """Those that run it."""

    def __init__(self, folder: Path, data: DataFiles | None, embed: Sequence[str]) -> None:
        """`folder` is where the work lies, and `embed` holds the globs of --embed."""
        self.folder, self._files, self._embed = folder, UserFiles(), embed
        self._data, self._data_path = data, data.path if data else None

    def _snapshot(
        self, copied: Mapping[str, Path], found: Inputs, layout: Layout, project: UnderTest, entry: Path | None = None
    ) -> Snapshot:
        contents = {place: self._files.read(path) for place, path in sorted(copied.items())}
        code = [entry] if entry else [path for path in copied.values() if path in found.code]
        # Where all the code is private, that is the user's habit, and marks no file as a secret.
        modes_tell = any(self._files.modes[path] & _READABLE_BY_OTHERS for path in code) or not code
        sources, secrets = {}, set()
        for place, content in contents.items():
            path = copied[place]
            is_private = has_private_name(path)
            is_private |= modes_tell and not self._files.modes[path] & _READABLE_BY_OTHERS
            is_code = (path == entry or (path in found.code and not is_private)) and not _has_secret(path, content)
            if self._is_asked_for(place, path) or is_code:
                sources[place] = SourceFile(sha256=hashlib.sha256(content).hexdigest(), text=_text(content))
                continue
            if path in found.files:
                sources[place] = SourceFile(sha256=hashlib.sha256(content).hexdigest(), text=None)
            if is_private or (path in found.files and len(content) <= SEARCHED_BYTES):
                secrets |= secrets_in(content, is_private)
        for path in filter(has_private_name, found.files.difference(copied.values())):  # those of the commit
            secrets |= secrets_in(self._files.read(path), True)
        executables = {place for place, path in copied.items() if self._files.modes[path] & 0o100}
        return Snapshot(
            contents, sources, layout, self._data, project.modules, executables, found.files, secrets, found.elsewhere
        )

    def _is_asked_for(self, place: str, path: Path) -> bool:
        names = (place, path.name, os.path.relpath(path), str(path))
        globs = (form for each in map(os.path.normpath, self._embed) for form in (each, f"{each}/*"))
        return any(fnmatch.fnmatchcase(name, glob) for glob in globs for name in names)


class Ownership:
    """Which files near a workload that -w names are the project's, and so come from each side's commit."""

    def __init__(self, project: UnderTest, folder: Path, named: Collection[Path]) -> None:
        """`named` are the files and folders that -w names."""
        self._project, self._named = project, named
        self.checkout = project.checkout_for(folder)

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
    return spells_a_secret(content.decode(errors="replace"), path.suffix != ".py" or b"get_ipython()" in content)


def _text(content: bytes) -> str | None:
    try:
        return content.decode() if len(content) <= _LARGEST_EMBEDDED_BYTES else None
    except UnicodeDecodeError:
        return None
