"""The workloads of a result, made again from what it holds."""

import ast
import contextlib
import dataclasses
import functools
import glob
import hashlib
import itertools
import os
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path, PurePosixPath

from pinbench.results.run import CodeDefinition, ModelDefinition, Params, Run, SourceFile
from pinbench.system.errors import UsageError
from pinbench.system.privacy import has_private_name, secrets_in, unscrub
from pinbench.workloads import Workload
from pinbench.workloads.catalog import built_in
from pinbench.workloads.models.finding import StoredModel
from pinbench.workloads.selection import Part, Selection
from pinbench.workloads.user import LARGEST_BYTES, MOST_FILES, UnderTest, is_tooling, walk
from pinbench.workloads.user.asv_folder import AsvBenchmark
from pinbench.workloads.user.bench_file import BenchFunction, bench_functions, defaults_of
from pinbench.workloads.user.code_files import Lister
from pinbench.workloads.user.command import CommandWorkload
from pinbench.workloads.user.notebook import cells_of
from pinbench.workloads.user.pytest_files import PytestCase
from pinbench.workloads.user.script import ScriptCase
from pinbench.workloads.user.snapshot import DataFiles, Layout, Snapshot
from pinbench_worker.protocol import Listed


def embedded_selection(run: Run, data: DataFiles | None) -> Selection:
    """It may hold more workloads than the run. Nothing of the run's is executed."""
    parts: dict[object, list[Part]] = {}
    own: dict[str, list[CodeDefinition]] = {}
    stored: list[StoredModel | StoredWorkloads] = []
    for name, definition in run.definitions.items():
        wanted = getattr(definition, "data", None)
        if wanted and not data:
            raise UsageError(f"{name} read the data {wanted.name}, which a result does not hold. Give it with --data.")
        if isinstance(definition, CodeDefinition):
            own.setdefault(definition.sources, []).append(definition)
        elif isinstance(definition, ModelDefinition):
            stored.append(StoredModel(name, definition, data))
        else:
            pattern = "sparse/libsvm" if wanted else glob.escape(name)
            parts["data" if wanted else name] = list(built_in(pattern, data if wanted else None))
    stored += [StoredWorkloads(definitions, run.sources.get(key, {}), data) for key, definitions in own.items()]
    supplied = [file for each in stored for file in each.originals]
    return Selection([*(part for listed in parts.values() for part in listed), *stored], supplied_files=supplied)


class StoredWorkloads:
    """Those that share one copy of the user's files."""

    def __init__(
        self, definitions: Sequence[CodeDefinition], sources: dict[str, SourceFile], data: DataFiles | None
    ) -> None:
        first = definitions[0]
        self._definitions, data = definitions, data if first.data else None
        layout = Layout(first.folder, first.current_folder, first.checkout, first.data_links)
        for path in (*sources, first.folder, first.current_folder or ".", first.checkout or ".", *first.data_links):
            _check_inside(path)
        scripts = {each.entry.partition("::")[0] for each in definitions if each.kind == "script"}
        found = _supplied({path: file for path, file in sources.items() if file.text is None}, layout, scripts)
        supplied = {path: file for path, (file, _) in found.items()}
        files = {path: found[path][1] if path in found else str(file.text).encode() for path, file in sources.items()}
        secrets = {each for path in supplied for each in secrets_in(files[path], has_private_name(supplied[path]))}
        executables = [path for path, file in supplied.items() if os.access(file, os.X_OK)]
        self._snapshot = Snapshot(files, sources, layout, data, (), executables, list(supplied.values()), secrets)
        self.originals = self._snapshot.originals
        self._is_edited = any(hashlib.sha256(files[path]).hexdigest() != sources[path].sha256 for path in sources)
        self._params = {each.entry: self._params_of(each) for each in definitions if each.kind == "callable"}

    def workloads(self, project: UnderTest, list_cases: Lister) -> list[Workload]:
        snapshot = dataclasses.replace(self._snapshot, modules=project.modules)

        @functools.cache
        def listed(package: str) -> dict[str, Listed]:
            return {
                each["name"]: each for each in list_cases(Path(package), AsvBenchmark(None, package, snapshot, None))
            }

        @functools.cache
        def in_script(file: str, *arguments: str) -> list[Listed | None]:
            return [*list_cases(Path(file), ScriptCase(file, arguments, None, snapshot, None)), None]

        workloads: list[Workload] = []
        for each in self._definitions:
            meaning = [each.identity, snapshot.key] if self._is_edited else each
            file, _, name = each.entry.partition("::")
            if each.kind == "command":
                workloads.append(CommandWorkload(unscrub(each.entry), each.metric, each.metric_unit, snapshot, meaning))
            elif each.kind == "callable":
                workloads.append(BenchFunction(file, name, self._params[each.entry], snapshot, meaning))
            elif each.kind == "pytest":
                workloads.append(PytestCase(each.entry, [_check_inside(file)], each.arguments, snapshot, meaning))
            elif each.kind == "script":
                arguments = list(map(unscrub, each.arguments))
                parts = in_script(_check_inside(file), *arguments)
                cases = (ScriptCase(file, arguments, part, snapshot, meaning) for part in parts)
                workloads += (case for case in cases if case.part == name)
            elif name in listed(_check_inside(file)):
                workloads.append(AsvBenchmark(listed(file)[name], file, snapshot, meaning))
        return workloads

    def _params_of(self, definition: CodeDefinition) -> Params:
        file, _, name = definition.entry.partition("::")
        tree = self._syntax(_check_inside(file))
        if not tree:
            raise UsageError(f"The result names the workload {file}, and does not hold it.")
        functions = bench_functions(tree, lambda module: self._syntax(f"{module.replace('.', '/')}.py"))
        return defaults_of(Path(file), name, functions.get(name))

    def _syntax(self, file: str) -> ast.Module | None:
        try:
            return ast.parse(self._snapshot.files[os.path.normpath(f"{self._snapshot.layout.folder}/{file}")])
        except (KeyError, SyntaxError, ValueError, RecursionError, MemoryError):
            return None


def _supplied(wanted: dict[str, SourceFile], layout: Layout, scripts: Collection[str]) -> dict[str, tuple[Path, bytes]]:
    """The files that a result only hashes, from the current folder. Only their very content will do."""

    @functools.cache
    def by_name() -> dict[str, list[Path]]:
        named: dict[str, list[Path]] = {}
        for file in itertools.islice(walk(Path.cwd(), lambda path: not is_tooling(path)), 5 * MOST_FILES):
            named.setdefault(file.name, []).append(file)
        return named

    def candidates(path: str) -> Iterator[Path]:
        for start in (layout.current_folder or layout.folder, layout.folder, "."):
            yield Path(os.path.abspath(os.path.relpath(path, start)))
        yield from by_name().get(PurePosixPath(path).name, [])

    found, missing = {}, []
    for path, source in wanted.items():
        is_there = False
        for file in (file for file in candidates(path) if os.path.isfile(file) and os.access(file, os.R_OK)):
            is_there = True
            content = _with_hash(file, source.sha256, file.name in scripts)
            if content is not None:
                found[path] = file, content
                break
        else:
            missing.append(
                f"  {path!r} ({'the one here differs' if is_there else 'not found'}): {source.sha256[:64]!r}"
            )
    if missing:
        more = [f"  and {len(missing) - 10} more"] * (len(missing) > 10)
        raise UsageError(
            "\n".join(["The result holds only the SHA-256 of these files of its workload:", *missing[:10], *more])
            + "\nPut them in the current folder, or in one below it, and run this again. "
            "Or ask for a result that was made with --embed GLOB."
        )
    return found


def _with_hash(file: Path, sha256: str, is_script: bool) -> bytes | None:
    """A notebook's or a session's is that of its code alone."""
    forms = [file.read_bytes()] if file.stat().st_size <= LARGEST_BYTES else []
    with contextlib.suppress(UsageError):
        forms += [cells_of(file, each).source.encode(errors="replace") for each in forms if is_script]
    return next((each for each in forms if hashlib.sha256(each).hexdigest() == sha256), None)


def _check_inside(path: str) -> str:
    if not path or "\0" in path or PurePosixPath(path).is_absolute() or ".." in PurePosixPath(path).parts:
        raise UsageError(f"The result names the file {path!r}, which lies outside its workload. Do not trust it.")
    return path
