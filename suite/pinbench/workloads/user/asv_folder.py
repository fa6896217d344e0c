"""A folder of asv benchmarks. Only a worker in the build can list them, because that imports them."""

import copy
import fnmatch
import functools
import json
import os
import re
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

from pydantic import JsonValue

from pinbench.request.values import format_value
from pinbench.results.run import CodeDefinition, Params
from pinbench.system.errors import UsageError, nearest
from pinbench.workloads import Workload
from pinbench.workloads.user import UnderTest, walk
from pinbench.workloads.user.bench_file import as_param
from pinbench.workloads.user.code_files import Lister, ListingReader
from pinbench.workloads.user.inputs import Inputs, Search, is_plain
from pinbench.workloads.user.snapshot import DataFiles, Ownership, OwnWorkload, Places, Snapshot
from pinbench_worker.protocol import AsvSpec, Listed, Placement

_CONFIGURATIONS = ("asv.conf.json", "asv.conf.jsonc")
_RAW_BENCHMARK = re.compile(r"\.(timeraw_|Timeraw[A-Z_])[^.]*$")
_MEMORY_BENCHMARK = re.compile(rb"def (mem_|Mem[A-Z_])")


def benchmark_folder(path: Path) -> Path:
    """The folder itself, or the one that its asv.conf.json names."""
    settings = _settings(path)
    return path if settings is None else path / str(settings.get("benchmark_dir") or "benchmarks")


def _settings(folder: Path) -> dict[str, Any] | None:
    for file in (file for name in _CONFIGURATIONS if (file := folder / name).is_file()):
        import json5  # asv's own reader, which takes comments

        try:
            return dict(json5.loads(file.read_text(encoding="utf-8-sig", errors="replace")))
        except (OSError, ValueError, TypeError, RecursionError) as error:
            raise UsageError(f"Cannot read {file}: {error}. Mend it.") from None
    return None


def _requirements(folder: Path) -> Iterator[str]:
    """Of the first environment in the matrix of the asv.conf.json above it."""
    owner = next((each for each in folder.parents[:3] if benchmark_folder(each).resolve() == folder), None)
    matrix = ((owner and _settings(owner)) or {}).get("matrix") or {}
    matrix = matrix if isinstance(matrix, dict) else {}
    flat = {name: value for name, value in matrix.items() if name not in ("req", "env", "env_nobuild")}
    for name, listed in (flat | dict(matrix.get("req") or {})).items():
        versions = [each for each in (listed or [""] if isinstance(listed, list) else [listed]) if each is not None]
        if versions and name != "python":
            version = str(versions[0])
            yield name.removeprefix("pip+") + (f"=={version}.*" if re.fullmatch(r"[\d.]+", version) else "")


class AsvFolder(ListingReader):
    def __init__(self, path: Path, pattern: str, data: DataFiles | None, embed: Sequence[str]) -> None:
        super().__init__(path.resolve(), data, embed)
        self.path, self._pattern = path, pattern
        self._inside: list[Path] = []
        self._snapshots: list[tuple[UnderTest, Snapshot]] = []
        for file in walk(self.folder, lambda each: is_plain(each) and Path(os.path.realpath(each)) != self._data_path):
            self._files.read(file)
            self._inside.append(file)
        self.requirements = list(_requirements(self.folder))
        code = (self._files.read(file) for file in self._inside if file.suffix == ".py")
        self.tools = ["pympler"] * any(map(_MEMORY_BENCHMARK.search, code))

    def choosing(self, pattern: str) -> Self:
        """Other benchmarks of the same folder, which is not read again."""
        other = copy.copy(self)
        other._pattern = pattern
        return other

    def lister(self, project: UnderTest) -> Workload:
        return AsvBenchmark(None, self.folder.name, self._whole_snapshot(project), None)

    def workloads(self, project: UnderTest, list_cases: Lister) -> list[Workload]:
        snapshot, package = self._whole_snapshot(project), self.folder.name
        listed = list_cases(self.path, AsvBenchmark(None, package, snapshot, None))
        patterns = (self._pattern or "*", f"{self._pattern}.*")
        chosen = [each for each in listed if any(fnmatch.fnmatchcase(each["name"], pattern) for pattern in patterns)]
        if not chosen:
            advice = (
                nearest(self._pattern, (each["name"] for each in listed)) if listed else "Their names start with time_."
            )
            raise UsageError(f"{self.path} has no asv benchmark{f' {self._pattern!r}' * bool(self._pattern)}. {advice}")
        meaning = functools.cache(functools.partial(self._meaning, project))
        return [AsvBenchmark(each, package, snapshot, [each["name"], meaning(*each["files"])]) for each in chosen]

    def _search(self, project: UnderTest, modules: Sequence[Path]) -> tuple[Inputs, Ownership]:
        ownership = Ownership(project, self.folder, [self.folder])
        search = Search(self._files, self.folder, None, self._data_path, project.modules, ownership.is_projects)
        search.packages[self.folder.name] = self.folder
        search.import_roots.clear()
        found = search.of_code(modules)
        found.files |= {path for path in self._inside if path.suffix != ".py"}
        return found, ownership

    def _whole_snapshot(self, project: UnderTest) -> Snapshot:
        if not self._snapshots or self._snapshots[0][0] != project:
            self._snapshots[:] = [(project, self._new_snapshot(project))]
        return self._snapshots[0][1]

    def _new_snapshot(self, project: UnderTest) -> Snapshot:
        found, ownership = self._search(project, [path for path in self._inside if path.suffix == ".py"])
        _, copied, checkout = ownership.split(found, self.folder)
        places = Places([self.folder.parent, checkout], [*copied, *found.data_links])
        layout = places.layout(self.folder.parent, None, checkout, found.data_links)
        return self._snapshot({places.of(path): path for path in copied}, found, layout, project)

    def _meaning(self, project: UnderTest, *modules: str) -> list[str]:
        """Of the modules that it is defined in, what they import and read, and the folder's other kinds of file."""
        starts = {self.folder / "__init__.py", *(self.folder.parent / module for module in modules)}
        found, ownership = self._search(project, [path for path in self._inside if path in starts])
        own = ownership.split(found, self.folder)[0]
        return list(map(self._files.meaning, sorted(own, key=lambda path: os.path.relpath(path, self.folder.parent))))


class AsvBenchmark(OwnWorkload):
    def __init__(self, listed: Listed | None, package: str, snapshot: Snapshot, meaning: object) -> None:
        """With nothing listed, it stands for the folder."""
        super().__init__(listed["name"] if listed else "", snapshot, meaning)
        self.defaults = {name: _distinct_values(reprs) for name, reprs in listed["params"].items()} if listed else {}
        self._package, self.starts_own_python = package, bool(_RAW_BENCHMARK.search(self.name))
        if listed and listed["is_figure"]:
            self.is_whole_process, self.figure, self.unit = True, "", listed["unit"]

    @property
    def definition(self) -> CodeDefinition:
        return self._definition("asv", f"{self._package}::{self.name}")

    def chosen_values(self, name: str, values: list[JsonValue]) -> list[JsonValue]:
        wanted = set(map(format_value, values))
        return [value for value in self.defaults[name] if format_value(value) in wanted]

    def libraries(self) -> list[Path]:
        spec = find_spec("asv_runner")
        assert spec
        return [Path(str(spec.origin)).parent]

    def spec(self, params: Params, placement: Placement) -> AsvSpec:
        index = 0
        for name, values in self.defaults.items():
            index = index * len(values) + list(map(json.dumps, values)).index(json.dumps(params[name]))
        return {"kind": "asv", "package": self._package, "name": self.name, "index": index, **self._copy}


def _distinct_values(reprs: list[str]) -> list[JsonValue]:
    """(1,) and [1] are one value in JSON, so then the reprs stand."""
    values = list(map(as_param, reprs))
    return values if len(set(map(format_value, values))) == len(values) else list(reprs)
