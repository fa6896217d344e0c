"""A file of bench_* functions. The host reads its syntax, and never runs it."""

import ast
import fnmatch
import json
import os
from collections.abc import Sequence
from pathlib import Path

from pydantic import JsonValue

from pinbench.results.run import CodeDefinition, Params
from pinbench.system.errors import UsageError, nearest
from pinbench.workloads.own.bench_names import PREFIX, bench_functions, out_of_reach
from pinbench.workloads.own.copying import Copier, Ownership, Places
from pinbench.workloads.own.folder import UserFiles, is_tooling, walk
from pinbench.workloads.own.inputs import Inputs, Search, is_own_output
from pinbench.workloads.own.project import Project
from pinbench.workloads.own.snapshot import DataFiles, Layout, OwnWorkload, Snapshot
from pinbench.workloads.workload import Spec, Workload

_KEYWORDS: dict[str, JsonValue] = {"true": True, "false": False, "none": None}


class BenchFile:
    def __init__(
        self, path: Path, pattern: str, data: DataFiles | None, embed: Sequence[str], is_folder_named: bool = False
    ) -> None:
        self._file, self._current = path.resolve(), Path.cwd()
        self.folder = self._file.parent
        self._named = [self._file, *[self.folder] * is_folder_named]
        self._files, self._data, self._embed = UserFiles(), data, embed
        self._searches: dict[object, Inputs] = {}
        self._files.read(self._file)
        try:
            tree = self._files.syntax(self._file)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise UsageError(f"{path} is not valid Python: {error or 'it is nested too deeply'}.") from None
        for line, cause in () if pattern else out_of_reach(tree):
            raise UsageError(
                f"In {path}, line {line}, {cause}, so it cannot be listed. Define it with `def` at the top of the "
                f"file, with its variants as params. To measure only the others, write '{path}::*'."
            )
        functions = bench_functions(tree, self._module_beside)
        if not functions:
            raise UsageError(
                f"{path} defines no function named {PREFIX}*, which would do its set-up and return the callable to "
                f"time. To time the script as it stands, use --command 'python {path}'. "
                "For asv benchmarks, name their folder."
            )
        self._defaults = {
            name: defaults_of(path, name, arguments)
            for name, arguments in functions.items()
            if any(fnmatch.fnmatchcase(name, prefix + (pattern or "*")) for prefix in ("", PREFIX))
        }
        if not self._defaults:
            raise UsageError(f"{path} has no function {pattern!r}. {nearest(pattern, functions)}")

    def workloads(self, project: Project) -> list[Workload]:
        folder, files = self.folder, self._files
        ownership = Ownership(project, folder, self._named)
        key = frozenset(project.modules), ownership.checkout and ownership.checkout.top
        if key not in self._searches:
            self._searches[key] = self._search(project, ownership)
        found = self._searches[key]
        own, copied, checkout = ownership.split(found, folder)
        current = self._current if found.in_current_folder else folder if found.files != found.code else None
        places = Places([folder, current, checkout], [*copied, *found.data_links])
        layout = Layout(
            places.of(folder),
            places.of(current) if current else None,
            places.of(checkout) if checkout else None,
            sorted(map(places.of, found.data_links)),
        )
        copies = {places.of(path): path for path in copied}
        snapshot = Copier(files, self._embed).snapshot(copies, found, layout, project, self._file)
        others = {os.path.relpath(path, folder): files.meaning(path) for path in own - {self._file}}
        return [
            BenchFunction(
                self._file.name, name, params, snapshot, self._data, [name, files.meaning(self._file), others]
            )
            for name, params in self._defaults.items()
        ]

    def _search(self, project: Project, ownership: Ownership) -> Inputs:
        data = self._data.path if self._data else None
        search = Search(self._files, self.folder, self._current, data, project.modules, ownership.is_projects)
        found = search.of_code([self._file])
        # A package is taken whole, for the files that it opens.
        inside = (path.relative_to(self.folder).parts for path in found.code if path.is_relative_to(self.folder))
        for package in {parts[0] for parts in inside if parts[1:]}:
            whole = set(walk(self.folder / package, lambda path: path != data and is_plain(path)))
            found.files |= whole
            found.code |= {path for path in whole if path.suffix == ".py"}
        return found

    def _module_beside(self, name: str) -> ast.Module | None:
        stem = self.folder.joinpath(*name.split("."))
        files = filter(os.path.isfile, (Path(f"{stem}.py"), stem / "__init__.py"))
        return next(map(self._files.parsed, files), None)


def is_plain(path: Path) -> bool:
    """Whether it belongs to a folder that is taken whole."""
    return not (path.name.startswith(".") or is_tooling(path) or is_own_output(path))


class BenchFunction(OwnWorkload):
    def __init__(
        self, file: str, function: str, defaults: Params, snapshot: Snapshot, data: DataFiles | None, meaning: object
    ) -> None:
        name = "/".join(dict.fromkeys(part.removeprefix(PREFIX) for part in (Path(file).stem, function)))
        super().__init__(name, snapshot, data, meaning)
        self.defaults = {name: [value] for name, value in defaults.items()}
        self._file = file
        self._function = function

    @property
    def definition(self) -> CodeDefinition:
        return self._definition("callable", f"{self._file}::{self._function}")

    def chosen_values(self, name: str, values: list[JsonValue]) -> list[JsonValue]:
        """As a string, False would be true."""
        default = self.defaults[name][0]
        if isinstance(default, str):
            return values
        values = [_KEYWORDS.get(value.lower(), value) if isinstance(value, str) else value for value in values]
        for value in values:
            if isinstance(value, str) and default is not None:
                raise UsageError(f"{name} is {json.dumps(default)} by default, so it cannot be the word {value!r}.")
        return values

    def spec(self, params: Params) -> Spec:
        changed = {
            name: value for name, value in params.items() if json.dumps([value]) != json.dumps(self.defaults[name])
        }
        return self._spec("callable", file=self._file, function=self._function, arguments=changed)


def defaults_of(path: Path, function: str, arguments: ast.arguments | None) -> Params:
    if arguments is None:
        return {}
    positional = [*arguments.posonlyargs, *arguments.args]
    defaults = [*[None] * (len(positional) - len(arguments.defaults)), *arguments.defaults, *arguments.kw_defaults]
    params = {}
    for argument, default in zip([*positional, *arguments.kwonlyargs], defaults, strict=True):
        if default is None:
            raise UsageError(f"In {path}, {function} has the argument {argument.arg} with no default. Give it one.")
        params[argument.arg] = as_param(ast.unparse(default))
    return params


def as_param(source: str) -> JsonValue:
    """A literal's value. Anything else, such as np.float32, stands as its text."""
    try:
        value: JsonValue = json.loads(json.dumps(ast.literal_eval(source), allow_nan=False))
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return source
    return value
