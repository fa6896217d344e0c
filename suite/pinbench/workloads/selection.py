"""What -w, --command and --data choose."""

import ast
import glob
import os
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from pinbench.request import Request
from pinbench.system.errors import UsageError
from pinbench.workloads import Task, Workload
from pinbench.workloads.catalog import DEFAULT_SUITE, built_in
from pinbench.workloads.sparse import UsersRows
from pinbench.workloads.user import Checkout, UnderTest, UserFiles
from pinbench.workloads.user.asv_folder import AsvFolder, Lister, benchmark_folder
from pinbench.workloads.user.bench_file import PREFIX, BenchFile, bench_functions, out_of_reach
from pinbench.workloads.user.command import Command
from pinbench.workloads.user.snapshot import DataFiles, Reader


class StoredPart(Protocol):
    """Workloads of a result."""

    def workloads(self, project: UnderTest, list_asv: Lister) -> list[Workload]: ...


Part = Workload | BenchFile | Command | AsvFolder | StoredPart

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
    def asv_folders(self) -> list[AsvFolder]:
        return [part for part in self.parts if isinstance(part, AsvFolder)]

    def workloads(
        self, provided: Collection[str], list_asv: Lister | None = None, checkouts: Sequence[Checkout] = ()
    ) -> list[Workload]:
        """`provided` are the modules that the build has. With no `list_asv`, asv folders are left out."""
        project = UnderTest(provided, checkouts)
        workloads: list[Workload] = []
        for part in self.parts:
            if isinstance(part, Workload):
                workloads.append(part)
            elif isinstance(part, BenchFile | Command):
                workloads += part.workloads(project)
            elif list_asv:
                workloads += part.workloads(project, list_asv)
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
    parts = [part for pattern in chosen for part in _parts(pattern, files, embed)]
    parts += [] if command is None else [Command(command, metric, metric_unit, files, embed)]
    if embed and all(isinstance(part, Workload) for part in parts):
        raise UsageError("--embed is for the files of your own workloads. Name one with -w FILE or --command.")
    reads_data = any(isinstance(part, Reader | UsersRows) for part in parts)
    if files and not (reads_data or may_lack_reader):
        raise UsageError("--data is for your own workloads and for -w sparse. The chosen ones would not read it.")
    return Selection(parts, profile)


def selection_of(request: Request) -> Selection:
    work = request.workload, request.command, request.metric, request.metric_unit, request.data
    return select(*work, request.profile, may_lack_reader=request.test, embed=request.embed)


def _parts(typed: str, data: DataFiles | None, embed: Sequence[str]) -> Sequence[Part]:
    """A built-in name beats a folder of the same name, which ./NAME reaches."""
    try:
        return built_in(typed, data)
    except UsageError:
        name, _, pattern = typed.partition("::")
        name = os.path.expanduser(name)
        paths = [name] if os.path.exists(name) else sorted(glob.glob(name))
        if paths:
            return [part for path in paths for part in _users_parts(Path(path), pattern, data, embed)]
        if name.endswith(".py") or name.startswith((".", "/")):
            raise UsageError(f"There is no file or folder {name}. Check the path.") from None
        raise


def _users_parts(path: Path, pattern: str, data: DataFiles | None, embed: Sequence[str]) -> Iterator[Part]:
    if path.is_file():
        yield BenchFile(path, pattern, data, embed)
        return
    folder = benchmark_folder(path)
    texts = {file: file.read_bytes() for file in sorted(folder.glob("*.py")) if file.is_file()}
    bench_files = [file for file, text in texts.items() if _BENCH_FUNCTION.search(text) or _defines_benchmarks(file)]
    if bench_files and not any(map(_ASV_BENCHMARK.search, texts.values())):
        yield from (BenchFile(file, pattern, data, embed, is_folder_named=True) for file in bench_files)
    elif folder / "__init__.py" in texts or any(map(_ASV_BENCHMARK.search, texts.values())):
        yield AsvFolder(folder, pattern, data, embed)
    else:
        raise UsageError(f"{folder} holds neither {PREFIX}* functions nor asv benchmarks. Name the folder that does.")


def _defines_benchmarks(file: Path) -> bool:
    """In another way than by `def` at its top. One that it only imports is measured where it is defined."""
    tree = UserFiles().parsed(file)
    if not tree:
        return False
    tree.body = [node for node in tree.body if not isinstance(node, ast.ImportFrom)]
    return bool(bench_functions(tree) or any(out_of_reach(tree)))
