"""A folder of asv benchmarks. Only a worker in the build can list them, because that imports them."""

import fnmatch
import functools
import json
import os
import re
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from pydantic import JsonValue

from pinbench.results.run import CodeDefinition, Params
from pinbench.system.errors import UsageError, nearest
from pinbench.workloads.own.bench_file import as_param, is_plain
from pinbench.workloads.own.copying import Copier, Ownership, Places
from pinbench.workloads.own.folder import UserFiles, walk
from pinbench.workloads.own.inputs import Inputs, Search
from pinbench.workloads.own.project import Project
from pinbench.workloads.own.snapshot import DataFiles, Layout, OwnWorkload, Snapshot
from pinbench.workloads.workload import Spec, Workload, format_value

Lister = Callable[[Path, Workload], Sequence[dict[str, Any]]]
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


class AsvFolder:
    def __init__(self, path: Path, pattern: str, data: DataFiles | None, embed: Sequence[str]) -> None:
        self.path, self.folder = path, path.resolve()
        self._pattern, self._data, self._embed = pattern, data, embed
        self._files = UserFiles()
        self._inside: list[Path] = []
        for file in walk(self.folder, lambda each: is_plain(each) and not (data and each.resolve() == data.path)):
            self._files.read(file)
            self._inside.append(file)

    def lister(self, project: Project) -> Workload:
        """A workload whose spec lists the others."""
        return AsvBenchmark("", self.folder.name, {}, self._snapshot(project), self._data, None)

    def workloads(self, project: Project, list_asv: Lister) -> list[Workload]:
        snapshot, package = self._snapshot(project), self.folder.name
        listed = list_asv(self.path, AsvBenchmark("", package, {}, snapshot, self._data, None))
        patterns = (self._pattern or "*", f"{self._pattern}.*")
        chosen = [each for each in listed if any(fnmatch.fnmatchcase(each["name"], pattern) for pattern in patterns)]
        if not chosen:
            advice = (
                nearest(self._pattern, (each["name"] for each in listed)) if listed else "Their names start with time_."
            )
            raise UsageError(f"{self.path} has no asv benchmark{f' {self._pattern!r}' * bool(self._pattern)}. {advice}")
        meaning = functools.cache(functools.partial(self._meaning, project))
        return [
            AsvBenchmark(
                each["name"], package, values_of(each), snapshot, self._data, [each["name"], meaning(*each["files"])]
            )
            for each in chosen
        ]

    def _search(self, project: Project, modules: Sequence[Path]) -> tuple[Inputs, Ownership]:
        ownership, data = Ownership(project, self.folder, [self.folder]), self._data.path if self._data else None
        search = Search(self._files, self.folder, None, data, project.modules, ownership.is_projects)
        search.packages[self.folder.name] = self.folder
        search.import_roots.clear()
        found = search.of_code(modules)
        found.files |= {path for path in self._inside if path.suffix != ".py"}
        return found, ownership

    def _snapshot(self, project: Project) -> Snapshot:
        found, ownership = self._search(project, [path for path in self._inside if path.suffix == ".py"])
        _, copied, checkout = ownership.split(found, self.folder)
        places = Places([self.folder.parent, checkout], [*copied, *found.data_links])
        links = sorted(map(places.of, found.data_links))
        layout = Layout(places.of(self.folder.parent), None, places.of(checkout) if checkout else None, links)
        copies = {places.of(path): path for path in copied}
        return Copier(self._files, self._embed).snapshot(copies, found, layout, project)

    def _meaning(self, project: Project, *modules: str) -> list[str]:
        """Of the modules that it is defined in, what they import and read, and the folder's other kinds of file."""
        starts = {self.folder / "__init__.py", *(self.folder.parent / module for module in modules)}
        found, ownership = self._search(project, [path for path in self._inside if path in starts])
        own = ownership.split(found, self.folder)[0]
        return list(map(self._files.meaning, sorted(own, key=lambda path: os.path.relpath(path, self.folder.parent))))


def values_of(listed: dict[str, Any]) -> dict[str, list[JsonValue]]:
    return dict(zip(listed["param_names"], map(_distinct_values, listed["params"]), strict=True))


class AsvBenchmark(OwnWorkload):
    def __init__(
        self,
        benchmark: str,
        package: str,
        values: dict[str, list[JsonValue]],
        snapshot: Snapshot,
        data: DataFiles | None,
        meaning: object,
    ) -> None:
        super().__init__(benchmark, snapshot, data, meaning)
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

    def spec(self, params: Params) -> Spec:
        index = 0
        for name, values in self.defaults.items():
            index = index * len(values) + list(map(json.dumps, values)).index(json.dumps(params[name]))
        return self._spec("asv", package=self._package, name=self.name, index=index)


def _distinct_values(reprs: list[str]) -> list[JsonValue]:
    """(1,) and [1] are one value in JSON, so then the reprs stand."""
    values = list(map(as_param, reprs))
    return values if len(set(map(format_value, values))) == len(values) else list(reprs)
