"""The commands that measure, each a module with a `prepare`. No output of theirs replaces an input."""

import importlib
import os
import shutil
import stat
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from pinbench.build.listings import Listing
from pinbench.build.sources.repository import try_git
from pinbench.measure.side import PlannedSide
from pinbench.request import Request
from pinbench.results import store
from pinbench.results.store import Document
from pinbench.session import Job
from pinbench.system.errors import UsageError
from pinbench.workloads.user import walk
from pinbench.workloads.user.inputs import is_report


def prepare(request: Request) -> Job[Document]:
    check_output(request.output, request.files)
    job: Job[Document] = importlib.import_module(f"{__name__}.{request.name}").prepare(request)
    check_output(request.output, inputs_of(job.sides))
    return job


def check_output(output: Path | None, inputs: Iterable[Path | str | None] = ()) -> None:
    """For a result. `inputs` are files, or folders, in which an earlier result is no input."""
    if not output:
        return
    check_report(output, inputs)
    # A workload may read more than its code shows, and no result has another suffix by default.
    if _has_content(output) and not store.is_document(output) and output.resolve().suffix.lower() != ".json":
        raise _refusal(output, "is not a result of pinbench")


def check_report(output: Path, inputs: Iterable[Path | str | None] = ()) -> None:
    store.check_writable(output)
    if not output.exists():
        return
    # Replacing a file takes no permission on the file itself, and root needs none.
    if not output.stat().st_mode & stat.S_IWUSR or not os.access(output, os.W_OK):
        raise _refusal(output, "is read-only")
    is_earlier_output = store.is_document(output) or is_report(output)
    for path in (Path(os.path.expanduser(each)) for each in inputs if each):
        files = [path] if not os.path.isdir(path) else () if is_earlier_output else walk(path)
        if any(os.path.exists(file) and output.samefile(file) for file in files):
            raise _refusal(output, "is being read")
    if _has_content(output) and not is_earlier_output and _is_tracked(output.resolve()):
        raise _refusal(output, "git tracks")


def inputs_of(sides: Sequence[PlannedSide]) -> Iterator[Path | str | None]:
    for side in sides:
        options = side.resolved.setup.options
        yield from (*options.patch, options.targets)
        yield from side.resolved.origin.files if isinstance(side.resolved.origin, Listing) else ()
        for workload in {each.family: each for each in side.known_workloads}.values():
            yield from workload.originals


def _has_content(path: Path) -> bool:
    return path.exists() and path.stat().st_size > 0


def _is_tracked(file: Path) -> bool:
    return (
        bool(shutil.which("git"))
        and not try_git(file.parent, "ls-files", "--error-unmatch", f":(literal){file.name}")[0]
    )


def _refusal(output: Path, cause: str) -> UsageError:
    return UsageError(f"The output {output} would overwrite a file that {cause}. Choose another name with -o.")
