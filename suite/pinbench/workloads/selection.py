"""What -w, --command and --data choose."""

import ast
import glob
import os
import re
import shlex
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from pinbench.request import Request
from pinbench.request.measures import IMPORT
from pinbench.system.errors import UsageError, nearest
from pinbench.workloads import Task, Workload
from pinbench.workloads.catalog import DEFAULT_SUITE, built_in
from pinbench.workloads.models import Model
from pinbench.workloads.models.finding import MODEL_SUFFIXES, model_in, named_model
from pinbench.workloads.sparse import UsersRows
from pinbench.workloads.user import Checkout, UnderTest, UserFiles, children
from pinbench.workloads.user.asv_folder import AsvFolder, benchmark_folder
from pinbench.workloads.user.bench_file import PREFIX, BenchFile, bench_functions, is_bench_file, out_of_reach
from pinbench.workloads.user.code_files import Lister, ListingReader
from pinbench.workloads.user.command import Command
from pinbench.workloads.user.pytest_files import PytestFiles, benchmark_files, is_test_file
from pinbench.workloads.user.script import PackageImport, Script
from pinbench.workloads.user.snapshot import DataFiles, Reader


class StoredPart(Protocol):
    """Workloads of a result."""

    def workloads(self, project: UnderTest, list_cases: Lister) -> list[Workload]: ...


Part = Workload | Model | BenchFile | Command | PackageImport | ListingReader | StoredPart

_FILE_SUFFIXES = (".py", ".ipynb", ".txt", ".md", *MODEL_SUFFIXES)
_BENCH_FUNCTION = re.compile(rb"^(async +)?def +" + PREFIX.encode(), re.MULTILINE)
_ASV_BENCHMARK = re.compile(rb"def (time|timeraw|mem|peakmem|track)_|def (Time|Track|Mem|PeakMem)[A-Z_]")


@dataclass(frozen=True)
class Selection:
    parts: list[Part]
    profile: bool = False
    keeps: Callable[[Task], bool] | None = None
    """For a part of a plan, which has its exclusions, and has checked the names of --set as a whole."""
    supplied_files: Sequence[Path] = ()
    """For a result's workloads, the files here that it only hashes."""
    checkouts: dict[Path, Checkout] = field(default_factory=dict, compare=False)
    """Of the repositories of all setups that are planned so far, so that every side shares the same files."""

    @property
    def folders(self) -> list[Path]:
        """Where the user's own workloads lie."""
        return [part.folder for part in self.parts if isinstance(part, Reader)]

    @property
    def built_in(self) -> list[Workload]:
        return [part for part in self.parts if isinstance(part, Workload)]

    @property
    def models(self) -> list[Model]:
        return [part for part in self.parts if isinstance(part, Model)]

    @property
    def unlisted(self) -> list[ListingReader]:
        """Those whose cases only a build can list."""
        return [part for part in self.parts if isinstance(part, ListingReader)]

    @property
    def packages(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Those that the workloads say they import, and those that run them."""
        readers = [part for part in self.parts if isinstance(part, Reader)]
        requirements = tuple(dict.fromkeys(text for each in readers for text in each.requirements))
        return requirements, tuple(dict.fromkeys(text for each in readers for text in each.tools))

    def workloads(
        self, provided: Collection[str], list_cases: Lister | None = None, checkouts: Sequence[Checkout] = ()
    ) -> list[Workload]:
        """`provided` are the modules that the build has. With no `list_cases`, the unlisted parts are left out."""
        project = UnderTest(provided, checkouts)
        workloads: list[Workload] = []
        for part in self.parts:
            if isinstance(part, Workload):
                workloads.append(part)
            elif isinstance(part, Model | BenchFile | Command | PackageImport):
                workloads += part.workloads(project)
            elif list_cases:
                workloads += part.workloads(project, list_cases)
        return workloads


def select(
    patterns: Sequence[str],
    command: str | None = None,
    metric: str | None = None,
    metric_unit: str | None = None,
    data: str | None = None,
    profile: bool = False,
    may_lack_reader: bool = False,
    embed: Sequence[str] = (),
) -> Selection:
    if metric is not None and command is None:
        raise UsageError("--metric reads the output of --command. Give that too.")
    if metric_unit is not None and metric is None:
        raise UsageError("--metric-unit is the unit of --metric. Give that too.")
    files = None if data is None else DataFiles(data)
    chosen = patterns or [DEFAULT_SUITE] * (command is None)
    parts: list[Part] = []
    asv_folders: dict[str, AsvFolder] = {}
    for typed in chosen:
        name, _, pattern = typed.partition("::")
        parts += (own := [asv_folders[name].choosing(pattern)] if name in asv_folders else _parts(typed, files, embed))
        if len(own) == 1 and isinstance(own[0], AsvFolder):
            asv_folders[name] = own[0]
    parts += [] if command is None else [Command(command, metric, metric_unit, files, embed)]
    if embed and all(isinstance(part, Workload | Model) for part in parts):
        raise UsageError("--embed is for the files of your own workloads. Name one with -w FILE or --command.")
    reads_data = any(isinstance(part, Reader | UsersRows) for part in parts)
    if files and not (reads_data or may_lack_reader):
        raise UsageError("--data is for your own workloads and for -w sparse. The chosen ones would not read it.")
    return Selection(parts, profile)


def selection_of(request: Request) -> Selection:
    if request.measure == (IMPORT,) and not any((request.workload, request.command, request.metric, request.data)):
        return Selection([PackageImport()])
    work = request.workload, request.command, request.metric, request.metric_unit, request.data
    return select(*work, request.profile, may_lack_reader=request.test, embed=request.embed)


def _parts(typed: str, data: DataFiles | None, embed: Sequence[str]) -> Sequence[Part]:
    """A built-in name beats a folder of the same name, which ./NAME reaches."""
    if model := named_model(typed):
        return [model]
    try:
        return built_in(typed, data)
    except UsageError:
        name, _, pattern = typed.partition("::")
        name = os.path.expanduser(name)
        paths = [name] if os.path.exists(name) else sorted(glob.glob(name))
        if paths:
            return [part for path in paths for part in _users_parts(Path(path), pattern, data, embed)]
        first, *arguments = _words(typed)
        name, _, pattern = os.path.expanduser(first).partition("::") if arguments else (name, "", "")
        if arguments and os.path.isfile(name):
            return [_users_file(Path(name), pattern, arguments, data, embed)]
        if name.lower().endswith(_FILE_SUFFIXES) or name.startswith((".", "/")):
            raise UsageError(f"There is no file or folder {name}. {_alike(Path(name))}") from None
        raise


def _alike(missing: Path) -> str:
    beside = [str(path) for path in children(missing.parent) if path.suffix == missing.suffix != ""]
    return f"Check the path. {nearest(str(missing), beside)}" if beside else "Check the path."


def _words(typed: str) -> list[str]:
    try:
        return shlex.split(typed) or [typed]
    except ValueError:  # a name may have a quote in it
        return [typed]


def _users_file(path: Path, pattern: str, arguments: list[str], data: DataFiles | None, embed: Sequence[str]) -> Part:
    files, file = UserFiles(), path.absolute()
    tree = None if path.suffix.lower() == ".ipynb" else files.parsed(file)
    is_test = tree is not None and is_test_file(tree)
    is_bench = is_bench_file(path, tree) if tree else path.suffix == ".py" and _BENCH_FUNCTION.search(files.read(file))
    if not (is_test or is_bench):
        return Script(path, pattern, arguments, data, embed)
    if arguments:
        raise UsageError(f"{path} holds benchmarks, and only a script takes arguments. Choose params with --set.")
    is_for_pytest = is_test and (not is_bench or re.search(rb"\(.*\bbenchmark\b", files.read(file)))
    return PytestFiles(path, [path], pattern, data, embed) if is_for_pytest else BenchFile(path, pattern, data, embed)


def _users_parts(path: Path, pattern: str, data: DataFiles | None, embed: Sequence[str]) -> Iterator[Part]:
    if model := model_in(path):
        yield model
        return
    if path.is_file():
        yield _users_file(path, pattern, [], data, embed)
        return
    folder = benchmark_folder(path)
    texts = {file: file.read_bytes() for file in sorted(folder.glob("*.py")) if file.is_file()}
    bench_files = [file for file, text in texts.items() if _BENCH_FUNCTION.search(text) or _defines_benchmarks(file)]
    is_asv = any(map(_ASV_BENCHMARK.search, texts.values()))
    is_asvs = folder != path or (is_asv and benchmark_folder(path.resolve().parent).resolve() == path.resolve())
    tests = [] if is_asvs else benchmark_files(folder)
    if tests and set(bench_files) <= set(tests):
        yield PytestFiles(path, tests, pattern, data, embed)
    elif bench_files and not is_asv:
        yield from (BenchFile(file, pattern, data, embed, is_folder_named=True) for file in bench_files)
    elif folder / "__init__.py" in texts or is_asv:
        yield AsvFolder(folder, pattern, data, embed)
    else:
        raise UsageError(
            f"{folder} holds no {PREFIX}* functions, pytest benchmarks or asv benchmarks. For a script, name its file."
        )


def _defines_benchmarks(file: Path) -> bool:
    """In another way than by `def` at its top. One that it only imports is measured where it is defined."""
    tree = UserFiles().parsed(file)
    if not tree:
        return False
    tree.body = [node for node in tree.body if not isinstance(node, ast.ImportFrom)]
    return bool(bench_functions(tree) or any(out_of_reach(tree)))
