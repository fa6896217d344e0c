"""A folder of asv benchmarks. Only a worker in the build can list them, because that imports them."""

import fnmatch
import functools
import json
import os
import re
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path

from pydantic import JsonValue

from pinbench.request.values import Grid, format_value
from pinbench.results.run import CodeDefinition, Params
from pinbench.system.errors import UsageError, nearest
from pinbench.workloads import Workload
from pinbench.workloads.user import UnderTest, walk
from pinbench.workloads.user.bench_file import as_param
from pinbench.workloads.user.inputs import Inputs, Search, is_plain
from pinbench.workloads.user.snapshot import DataFiles, Ownership, OwnWorkload, Places, Reader, Snapshot
from pinbench_worker.protocol import AsvListing, AsvSpec, Placement

Lister = Callable[[Path, Workload], Sequence[AsvListing]]
"""Gives a worker's answer to the spec of a workload that stands for the folder."""

_CONFIGURATIONS = ("asv.conf.json", "asv.conf.jsonc")
_BENCHMARK_DIR = re.compile(r'^(?:(?!//).)*"benchmark_dir"\s*:\s*"([^"]+)"', re.MULTILINE)


def benchmark_folder(path: Path) -> Path:
    """The folder itself, or the one that its asv.conf.json names."""
    for file in (path / name for name in _CONFIGURATIONS):
        if file.is_file():
            named = _BENCHMARK_DIR.search(file.read_text(errors="replace"))
            return path / (named[1] if named else "benchmarks")
    return path


class AsvFolder(Reader):
    def __init__(self, path: Path, pattern: str, data: DataFiles | None, embed: Sequence[str]) -> None:
        super().__init__(path.resolve(), data, embed)
        self.path, self._pattern = path, pattern
        self._inside: list[Path] = []
        for file in walk(self.folder, lambda each: is_plain(each) and Path(os.path.realpath(each)) != self._data_path):
            self._files.read(file)
            self._inside.append(file)

    def lister(self, project: UnderTest) -> Workload:
        """A workload whose spec lists the others."""
        return AsvBenchmark("", self.folder.name, {}, self._whole_snapshot(project), None)

    def workloads(self, project: UnderTest, list_asv: Lister) -> list[Workload]:
        snapshot, package = self._whole_snapshot(project), self.folder.name
        listed = list_asv(self.path, AsvBenchmark("", package, {}, snapshot, None))
        patterns = (self._pattern or "*", f"{self._pattern}.*")
        chosen = [each for each in listed if any(fnmatch.fnmatchcase(each["name"], pattern) for pattern in patterns)]
        if not chosen:
            advice = (
                nearest(self._pattern, (each["name"] for each in listed)) if listed else "Their names start with time_."
            )
            raise UsageError(f"{self.path} has no asv benchmark{f' {self._pattern!r}' * bool(self._pattern)}. {advice}")
        meaning = functools.cache(functools.partial(self._meaning, project))
        return [
            AsvBenchmark(each["name"], package, values_of(each), snapshot, [each["name"], meaning(*each["files"])])
            for each in chosen
        ]

    def _search(self, project: UnderTest, modules: Sequence[Path]) -> tuple[Inputs, Ownership]:
        ownership = Ownership(project, self.folder, [self.folder])
        search = Search(self._files, self.folder, None, self._data_path, project.modules, ownership.is_projects)
        search.packages[self.folder.name] = self.folder
        search.import_roots.clear()
        found = search.of_code(modules)
        found.files |= {path for path in self._inside if path.suffix != ".py"}
        return found, ownership

    def _whole_snapshot(self, project: UnderTest) -> Snapshot:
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


def values_of(listed: AsvListing) -> Grid:
    return dict(zip(listed["param_names"], map(_distinct_values, listed["params"]), strict=True))


class AsvBenchmark(OwnWorkload):
    def __init__(self, name: str, package: str, values: Grid, snapshot: Snapshot, meaning: object) -> None:
        super().__init__(name, snapshot, meaning)
        self.defaults = values
        self._package = package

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
