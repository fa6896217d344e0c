"""The workloads of a result, made again from what it holds."""

from pathlib import Path, PurePosixPath

from pinbench.results.run import CodeDefinition, Run, SourceFile
from pinbench.system.errors import UsageError
from pinbench.system.privacy import unscrub
from pinbench.workloads.catalog import built_in
from pinbench.workloads.own.asv_folder import AsvFolder
from pinbench.workloads.own.bench_file import BenchFile
from pinbench.workloads.own.command import Command
from pinbench.workloads.own.snapshot import DataFiles, Snapshot
from pinbench.workloads.selection import Part, Selection


def embedded_selection(run: Run, data: DataFiles | None) -> Selection:
    """It may hold more workloads than the run. Nothing of the run's is executed."""
    parts: dict[object, list[Part]] = {}
    for name, definition in run.definitions.items():
        wanted = getattr(definition, "data", None)
        if wanted and not data:
            raise UsageError(f"{name} read the data {wanted.name}, which a result does not hold. Give it with --data.")
        own = data if wanted else None
        if isinstance(definition, CodeDefinition):
            key = (
                definition.sources,
                definition.entry.partition("::")[0] if definition.kind == "asv" else definition.entry,
            )
            if key not in parts:
                parts[key] = [_own(definition, _folder(run.sources.get(definition.sources, {})), own)]
        else:
            parts["data" if own else name] = list(built_in("sparse/libsvm" if own else _glob_of(name), own))
    return Selection([part for listed in parts.values() for part in listed], [], profile=False)


def _glob_of(name: str) -> str:
    return name.replace("[", "[[]").replace("*", "[*]").replace("?", "[?]")


def _own(definition: CodeDefinition, folder: Path, data: DataFiles | None) -> Part:
    if definition.kind == "command":
        return Command(unscrub(definition.entry), definition.metric, definition.metric_unit, data, folder)
    file, _, function = definition.entry.partition("::")
    path = folder / _inside(file)
    if not path.exists():
        raise UsageError(f"The result names the workload {file}, and does not hold it.")
    return AsvFolder(path, "", data) if definition.kind == "asv" else BenchFile(path, function, data)


def _folder(files: dict[str, SourceFile]) -> Path:
    for path in (path for path, file in files.items() if file.text is None):
        raise UsageError(
            f"The workload's file {path} is not text, or is over 1 MB, so the result holds only its hash. "
            "Get the workload's files, and measure them with `pinbench run`."
        )
    return Snapshot({_inside(path): str(file.text).encode() for path, file in files.items()}, (), Path()).folder()


def _inside(path: str) -> str:
    if not path or "\0" in path or PurePosixPath(path).is_absolute() or ".." in PurePosixPath(path).parts:
        raise UsageError(f"The result names the file {path!r}, which lies outside its workload. Do not trust it.")
    return path
