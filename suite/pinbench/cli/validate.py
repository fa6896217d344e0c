"""`pinbench validate`."""

from collections.abc import Sequence
from pathlib import Path

from pinbench.measure.stored_audit import audit
from pinbench.report import terminal
from pinbench.results import store
from pinbench.system import progress
from pinbench.system.errors import InvalidDocumentError, UsageError

_INVALID = 1


def main(*, files: Sequence[Path], peak_gflops: float | None, strict: bool) -> int:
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
