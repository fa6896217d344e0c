"""`pinbench report`."""

import gc
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from pinbench.fleet.overwriting import check_report
from pinbench.investigate.thresholds import Thresholds
from pinbench.report.pages import exports
from pinbench.report.pages.collection import Collection
from pinbench.report.pages.markdown import to_markdown
from pinbench.results import store
from pinbench.system import progress
from pinbench.system.errors import InvalidDocumentError, UsageError
from pinbench.system.files import write_atomically
from pinbench.system.privacy import scrub
from pinbench.workloads.own.inputs import is_report

_INVALID = 1


def _to_html(collection: Collection) -> str:
    from pinbench.report.pages.html import to_html  # its libraries are slow to load

    return to_html(collection)


_FORMATS: dict[str, Callable[[Collection], str]] = {
    ".html": _to_html,
    ".md": to_markdown,
    ".csv": exports.to_csv,
    ".bencher.json": exports.to_bencher,
    ".throughput.json": exports.to_action_rates,
    ".json": exports.to_action_times,
}


def main(*, files: Sequence[Path], outputs: Sequence[Path], threshold: Sequence[str]) -> int:
    writers, thresholds = {output: _writer(output, files) for output in outputs}, Thresholds(threshold)
    collection = Collection(thresholds.of, keeps_rows=exports.to_csv in writers.values())
    gc.set_threshold(100_000)  # or it goes through every figure again and again
    status = max((_add(collection, path) for path in _documents(files, outputs)), default=0)
    if not collection.files:
        raise UsageError("There is no result to report. Give result files, or folders that hold them.")
    thresholds.check(figure.workload for figure in collection.figures)
    for output, write in writers.items():
        write_atomically(output, write(collection))
        progress.say(f"Report: {output}")
    return status


def _writer(output: Path, files: Sequence[Path]) -> Callable[[Collection], str]:
    check_report(output)
    if store.is_document(output) or (not is_report(output) and _is_read(output, files)):
        raise UsageError(
            f"{output} is a result or is being read, and the report would overwrite it. Choose another name."
        )
    for suffix, write in _FORMATS.items():
        if f".{output.name.lower()}".endswith(suffix):
            return write
    raise UsageError(f"The suffix of {output} chooses the format. End it in one of {', '.join(_FORMATS)}.")


def _is_read(output: Path, files: Sequence[Path]) -> bool:
    if any(path.exists() and output.exists() and path.samefile(output) for path in files):
        return output.stat().st_size > 2  # an export with no figures is {} or []
    try:
        store.load(output)  # another program may have reformatted it
    except UsageError:
        return False
    return True


def _documents(files: Sequence[Path], outputs: Sequence[Path]) -> Iterator[Path]:
    written = {output.resolve() for output in outputs}
    for path in (path for path in files if path.resolve() in written and path.suffix != ".json"):
        raise UsageError(f"The output {path} would overwrite a file that is being read. Choose another name.")
    paths = (each for path in files for each in (sorted(path.rglob("*.json")) if path.is_dir() else [path]))
    distinct = {path.resolve(): path for path in paths}
    for number, path in enumerate((path for place, path in distinct.items() if place not in written), 1):
        progress.now_and_then(f"Reading {number} of {len(distinct)}") if number > 100 else None
        yield path


def _add(collection: Collection, path: Path) -> int:
    try:
        collection.add(store.load(path), scrub(str(path)))
    except UsageError as error:
        progress.say(f"error: {error}")
        collection.problems.append(scrub(str(error)))
        return _INVALID if isinstance(error, InvalidDocumentError) else error.exit_status
    return 0
