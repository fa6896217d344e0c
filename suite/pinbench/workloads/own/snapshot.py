"""The copy of a user's files that workers run, and the data that they read."""

import functools
import hashlib
from collections.abc import Collection, Mapping
from pathlib import Path

from pinbench.results.run import CodeDefinition, Data, Params, SourceFile
from pinbench.system import progress
from pinbench.system.cache import sealed
from pinbench.system.errors import UsageError
from pinbench.system.files import file_hash, share_with_all, value_hash
from pinbench.system.paths import cache_folder
from pinbench.workloads.workload import Spec, Workload

_LARGEST_EMBEDDED_BYTES = 10**6


class Snapshot:
    def __init__(self, files: Mapping[str, bytes], recorded: Collection[str], root: Path) -> None:
        """`recorded` are the files that a result holds, and `root` is where they were."""
        self.root = root
        self._files = files
        self._recorded = sorted(recorded)
        self.key = value_hash({path: hashlib.sha256(content).hexdigest() for path, content in files.items()})

    @functools.cached_property
    def sources(self) -> dict[str, SourceFile]:
        contents = {path: self._files[path] for path in self._recorded}
        return {
            path: SourceFile(sha256=hashlib.sha256(each).hexdigest(), text=_text(each))
            for path, each in contents.items()
        }

    def folder(self) -> Path:
        return sealed(cache_folder("workloads") / self.key, self._write)

    def _write(self, folder: Path) -> None:
        for path, content in self._files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(content)
            (folder / path).chmod(0o755 if content.startswith((b"#!", b"\x7fELF")) else 0o644)
        share_with_all(folder)


class DataFiles:
    """What --data names. It is read where it is, never copied."""

    def __init__(self, typed: str) -> None:
        self.path = Path(typed).expanduser().resolve()
        if not typed or not (self.path.is_file() or self.path.is_dir()):
            raise UsageError(f"--data {typed!r} is neither a file nor a folder. Check the path.")
        self.mount = f"data-{self.path.name}"

    @functools.cached_property
    def record(self) -> Data:
        progress.status(f"Hashing {self.path}")
        if self.path.is_file():
            return Data(name=self.path.name, sha256=file_hash(self.path))
        files = sorted(path for path in self.path.rglob("*") if path.is_file())
        listing = "".join(f"{file_hash(file)}  {file.relative_to(self.path)}\n" for file in files)
        return Data(name=self.path.name, sha256=hashlib.sha256(listing.encode(errors="surrogateescape")).hexdigest())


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
        return value_hash([self._meaning, self._data and self._data.record.sha256])

    @property
    def family(self) -> str:
        return self._snapshot.key

    @property
    def sources(self) -> dict[str, dict[str, SourceFile]]:
        return {self._snapshot.key: self._snapshot.sources}

    @property
    def originals(self) -> list[Path]:
        return [self._snapshot.root / path for path in self._snapshot.sources]

    def mounts(self, params: Params) -> dict[str, Path]:
        return {self._snapshot.key: self._snapshot.folder()} | (
            {self._data.mount: self._data.path} if self._data else {}
        )

    def _spec(self, kind: str, **fields: object) -> Spec:
        return {"kind": kind, "folder": self._snapshot.key, "data": self._data and self._data.mount, **fields}

    def _definition(self, kind: str, entry: str, **fields: str | None) -> CodeDefinition:
        data = self._data and self._data.record
        return CodeDefinition.model_validate(
            {
                "kind": kind,
                "identity": self.identity,
                "entry": entry,
                "sources": self._snapshot.key,
                "data": data,
                **fields,
            }
        )


def _text(content: bytes) -> str | None:
    try:
        return content.decode() if len(content) <= _LARGEST_EMBEDDED_BYTES else None
    except UnicodeDecodeError:
        return None
