"""Finding the benchmarks among a repository's files, by their syntax. Nothing is run or imported."""

import ast
import contextlib
import functools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from pinbench.system.errors import UsageError
from pinbench.workloads.selection import select
from pinbench.workloads.user import UnderTest, UserFiles, is_tooling
from pinbench.workloads.user.asv_folder import AsvFolder, benchmark_folder
from pinbench.workloads.user.bench_file import PREFIX, BenchFile, bench_functions, is_bench_file
from pinbench.workloads.user.pytest_files import PytestFiles, benchmark_files

PYTEST_BENCHMARK, PYTEST_CODSPEED, ASV, BENCH_FILE = "pytest-benchmark", "pytest-codspeed", "asv", f"{PREFIX}*"
_FIXTURES = frozenset({"benchmark", "codspeed_benchmark"})
_MARK = re.compile(r"\bmark\.(codspeed_)?benchmark\b")
_OTHERS_CODE = {"site-packages", "dist-packages", "node_modules"}
_Function = ast.FunctionDef | ast.AsyncFunctionDef
_Reader = TypeVar("_Reader")


@dataclass(frozen=True)
class Found:
    path: Path
    kind: str
    workload: str
    """As -w takes it, at the repository's top."""


@dataclass
class Discovery:
    found: list[Found] = field(default_factory=list)
    left_out: dict[Path, str] = field(default_factory=dict)
    """What looks like benchmarks and would stop a run, each with why."""

    @property
    def workloads(self) -> list[str]:
        return list(dict.fromkeys(each.workload for each in self.found))


def discover(top: Path, listed: Iterable[Path]) -> Discovery:
    """All paths count from the top."""
    with contextlib.chdir(top):
        is_foreign = functools.cache(lambda folder: folder.name in _OTHERS_CODE or is_tooling(folder))
        wanted = (path for path in set(listed) if path.suffix in (".py", ".json", ".jsonc"))
        own = (path for path in wanted if not any(map(is_foreign, path.parents[:-1])))
        return _Search(sorted(path for path in own if os.path.isfile(path) and not path.is_symlink())).run()


class _Search:
    def __init__(self, files: Sequence[Path]) -> None:
        self._files, self._code = files, [path for path in files if path.suffix == ".py"]
        self._discovery = Discovery()
        self._file_of_case: dict[str, Path] = {}
        self._shared_fixtures = functools.cache(self._fixtures_of_conftests)
        self._collected = functools.cache(benchmark_files)

    def run(self) -> Discovery:
        for path in (path for path in self._files if path.stem == "asv.conf"):
            with self._leaving_out(path):
                self._add_asv_folder(path.parent)
        found = self._discovery.found
        of_asv = {each.path for each in found}
        for path in (path for path in self._code if path.name != "conftest.py" and of_asv.isdisjoint(path.parents)):
            with self._leaving_out(path):
                self._add_file(path)
        self._discovery.found = sorted((_in_widest_folder(each, found) for each in found), key=lambda each: each.path)
        return self._discovery

    @contextlib.contextmanager
    def _leaving_out(self, path: Path) -> Iterator[None]:
        try:
            yield
        except UsageError as error:
            self._discovery.left_out[path] = str(error)

    def _add_asv_folder(self, configured: Path) -> None:
        folder = Path(os.path.relpath(benchmark_folder(configured)))
        if not any(path.is_relative_to(folder) and path.stat().st_size for path in self._code):
            raise UsageError(f"Its benchmark_dir, {folder}, holds none of the repository's Python.")
        if all(each.path != folder for each in self._discovery.found):
            self._discovery.found.append(Found(folder, ASV, _read_as(AsvFolder, folder, configured)[0]))

    def _add_file(self, path: Path) -> None:
        files, fixtures = UserFiles(), self._shared_fixtures(path.parent)
        text = files.read(path).decode(errors="replace")
        if not any(word in text for word in (PREFIX, *fixtures)):
            return
        if not (tree := files.parsed(path)):
            if re.search(rf"def +({PREFIX}|test\w*\([^)]*\bbenchmark\b)", text):
                raise UsageError("It is not valid Python.")
            return
        tests = list(_timed_tests(tree, fixtures))
        # A name such as bench_parse is a test's only by the project's settings, and otherwise a helper's.
        if any(name.startswith("test") for name in tests) or (tests and path in self._collected(path.parent)):
            # A test that has the fixture only through conftest.py is known for one by its folder.
            workload, reader = _read_as(PytestFiles, path, path.parent)
            is_codspeeds = PYTEST_CODSPEED in reader.tools or not any(_timed_tests(tree, fixtures, by_mark=False))
            self._discovery.found.append(Found(path, PYTEST_CODSPEED if is_codspeeds else PYTEST_BENCHMARK, workload))
        elif not tests and _defines_bench_functions(path, tree):
            self._add_bench_file(path, tree)

    def _add_bench_file(self, path: Path, tree: ast.Module) -> None:
        for function in (each for each in tree.body if isinstance(each, _Function) and each.name.startswith(PREFIX)):
            if not any(getattr(each, "value", None) for each in ast.walk(function) if isinstance(each, ast.Return)):
                raise UsageError(f"{function.name} returns no callable to time.")
        workload, reader = _read_as(BenchFile, path)
        names = [each.name for each in reader.workloads(UnderTest())]
        for name in (name for name in names if name in self._file_of_case):
            raise UsageError(f"{self._file_of_case[name]} has a case called {name} too. Rename one.")
        self._file_of_case |= dict.fromkeys(names, path)
        self._discovery.found.append(Found(path, BENCH_FILE, workload))

    def _fixtures_of_conftests(self, folder: Path) -> frozenset[str]:
        above = self._shared_fixtures(folder.parent) if folder.parts else _FIXTURES
        conftest = folder / "conftest.py"
        tree = UserFiles().parsed(conftest) if os.path.isfile(conftest) else None
        return _timing_fixtures(tree, above) if tree else above


def _read_as(kind: type[_Reader], *paths: Path) -> tuple[str, _Reader]:
    """The first spelling that -w reads as that kind. A bare name may be a suite's, or start with ~."""
    if not str(paths[0]).isprintable() or "::" in str(paths[0]):
        raise UsageError("A plan cannot spell its name. Rename it.")
    refusals = []
    for typed in (spelling for path in paths for spelling in (str(path), f"./{path}")):
        try:
            if isinstance(part := select([typed]).parts[0], kind):
                return typed, part
        except UsageError as error:
            refusals.append(error)
    raise refusals[0] if refusals else UsageError("It would be read as another kind of workload.")


def _in_widest_folder(found: Found, every: Sequence[Found]) -> Found:
    """So that no test is named both by its file and by a folder."""
    if found.kind in (ASV, BENCH_FILE):
        return found
    holding = (x.workload for x in every if x.kind != ASV and found.path.is_relative_to(x.workload))
    return replace(found, workload=min(holding, key=len))


def _defines_bench_functions(path: Path, tree: ast.Module) -> bool:
    """Ordinary code imports and assigns such names too, so those count only in a file that is named for them."""
    own = ast.Module([node for node in tree.body if not isinstance(node, ast.ImportFrom)], [])
    functions = bench_functions(own).values()
    return any(each or path.name.startswith("bench") for each in functions) and is_bench_file(path, tree)


def _timed_tests(tree: ast.Module, shared: frozenset[str], by_mark: bool = True) -> Iterator[str]:
    fixtures = _timing_fixtures(tree, shared)
    for function, marks in _functions(tree):
        is_timed = fixtures & _requested(function, marks) or (by_mark and _MARK.search(marks))
        if is_timed and function.name.startswith(("test", "bench")) and not _is_fixture(function):
            yield function.name


def _timing_fixtures(tree: ast.Module, shared: frozenset[str]) -> frozenset[str]:
    """The plug-ins' fixtures, and those that lead to one. A project's own `benchmark` hides the plug-in's."""
    own = {each.name: _requested(each, marks) for each, marks in _functions(tree) if _is_fixture(each)}
    timing = shared - {name for name, requested in own.items() if name not in requested}
    while more := {name for name, requested in own.items() if requested & timing} - timing:
        timing |= more
    return timing


def _functions(scope: ast.Module | ast.ClassDef, marks: str = "") -> Iterator[tuple[_Function, str]]:
    """Each with the text of its marks, and of its class's and its module's."""
    assignments = (node for node in scope.body if isinstance(node, ast.Assign))
    marks += " ".join(ast.unparse(node) for node in assignments if ast.unparse(node.targets[0]) == "pytestmark")
    for node in (node for node in scope.body if isinstance(node, _Function | ast.ClassDef)):
        own = " ".join([marks, *map(ast.unparse, node.decorator_list)])
        yield from _functions(node, own) if isinstance(node, ast.ClassDef) else [(node, own)]


def _requested(function: _Function, marks: str) -> set[str]:
    """An argument with a default, or one that is parametrized, asks for no fixture."""
    arguments = function.args.args[: len(function.args.args) - len(function.args.defaults)]
    parametrized = " ".join(re.findall(r"parametrize\(('[^']*'|[(\[][^)\]]*)", marks))
    return {each.arg for each in (*arguments, *function.args.kwonlyargs)} - set(re.findall(r"\w+", parametrized))


def _is_fixture(function: _Function) -> bool:
    return any(re.match(r"[\w.]*\bfixture\b", ast.unparse(each)) for each in function.decorator_list)
