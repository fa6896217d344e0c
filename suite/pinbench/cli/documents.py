"""The commands that only read and write files: import, validate and report."""

import gc
import hashlib
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from pinbench.cli.measuring import default_output, show
from pinbench.commands import check_output, check_report
from pinbench.importers import Supplied, imported_run, read_bounded, read_sheet
from pinbench.importers.sheet import Hints
from pinbench.measure.audit import audit, with_audit
from pinbench.measure.settings import asked_threads
from pinbench.report import exports, terminal
from pinbench.report.collection import Collection
from pinbench.report.markdown import to_markdown
from pinbench.report.page import to_html
from pinbench.request.setup import SetupOptions, parse_setups
from pinbench.request.values import Thresholds, parse_assignments
from pinbench.results import store
from pinbench.results.run import Import, Params
from pinbench.system import progress
from pinbench.system.errors import InvalidDocumentError, UsageError
from pinbench.system.files import write_atomically
from pinbench.system.privacy import scrub
from pinbench.workloads.user.inputs import is_report

_INVALID = 1
# The options of `import` that take one text, in the order in which a result records them.
_TOLD = ("setup", "commit", "cpu", "gpu", "threads", "workload", "labels", "unit", "only")


def import_file(
    *,
    file: str,
    params: Sequence[str],
    peak_gflops: float | None,
    output: Path | None,
    as_json: bool,
    **told: str | None,
) -> int:
    setup = told["setup"]
    stated = parse_setups([setup or "unnamed"], SetupOptions.parse(threads=told["threads"]), told["commit"])[0]
    facts = stated.ref, told["cpu"], told["gpu"], asked_threads(stated), peak_gflops
    supplied = Supplied(stated if setup else None, *facts, told["workload"], _params(params), told["only"])
    hints = Hints(tuple(filter(None, map(str.strip, (told["labels"] or "").split(",")))), told["unit"])
    options = {name: told[name] for name in _TOLD} | {"setup": setup and stated.recorded()}
    typed = [*options.items(), ("peak-gflops", peak_gflops), *(("set", each) for each in params)]
    words = [scrub(f"--{option}={value}") for option, value in typed if value]
    name = None if file == "-" else Path(file).name
    output = output or default_output(f"import-{Path(name).stem if name else 'paste'}")
    check_output(output, [file if name else "/dev/stdin"])
    try:
        with open(file, "rb") if name else sys.stdin.buffer as stream:
            content = read_bounded(stream)
        sheet = read_sheet(content, hints)
        origin = Import(format=sheet.format, file=name, sha256=hashlib.sha256(content).hexdigest(), options=words)
        run = with_audit(imported_run(sheet, origin, supplied))
    except OSError as error:
        raise UsageError(f"Cannot read {file}: {error.strerror}. Give a file, or - for a paste.") from None
    except UsageError as error:
        raise UsageError(f"Cannot import {file if name else 'the paste'}: {error}") from None
    store.save(run, output)
    show(run, output, as_json)
    return 0


def _params(assignments: Sequence[str]) -> Params:
    parsed = parse_assignments(assignments)
    for name in (name for name, values in parsed.items() if len(values) > 1):
        raise UsageError(f"--set {name} says what was measured, so it takes one value.")
    return {name: value for name, (value,) in parsed.items()}


def validate(*, files: Sequence[Path], peak_gflops: float | None, strict: bool) -> int:
    return max(_validate(path, peak_gflops, strict) for path in files)


def _validate(path: Path, peak_gflops: float | None, strict: bool) -> int:
    try:
        document = store.load(path)
    except InvalidDocumentError as error:
        terminal.line(str(error), "red")
        return _INVALID
    except UsageError as error:
        progress.say(f"error: {error}")
        return error.exit_status
    terminal.line(f"{path} is a valid {document.kind} document.")
    findings = audit(document, peak_gflops)
    for finding in findings:
        terminal.line(f"  audit: {finding}", "yellow")
    return _INVALID if strict and findings else 0


_FORMATS: dict[str, Callable[[Collection], str]] = {
    ".html": to_html,
    ".md": to_markdown,
    ".csv": exports.to_csv,
    ".bencher.json": exports.to_bencher,
    ".throughput.json": exports.to_action_rates,
    ".json": exports.to_action_times,
}


def report(*, files: Sequence[Path], outputs: Sequence[Path], threshold: Sequence[str]) -> int:
    writers, thresholds = {output: _writer(output, files) for output in outputs}, Thresholds.parse(threshold)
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
        if number > 100:
            progress.now_and_then(f"Reading {number} of {len(distinct)}")
        yield path


def _add(collection: Collection, path: Path) -> int:
    try:
        collection.add(store.load(path), scrub(str(path)))
    except UsageError as error:
        progress.say(f"error: {error}")
        collection.problems.append(scrub(str(error)))
        return _INVALID if isinstance(error, InvalidDocumentError) else error.exit_status
    return 0
