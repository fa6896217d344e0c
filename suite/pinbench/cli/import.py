"""`pinbench import`."""

import hashlib
import sys
from collections.abc import Sequence
from pathlib import Path

from pinbench.builds.options import SetupOptions
from pinbench.builds.setup import parse_setups
from pinbench.cli.jobs import show
from pinbench.cli.output import default_output
from pinbench.fleet.overwriting import check_output
from pinbench.formats.importing import Supplied, imported_run
from pinbench.formats.reading import read_bounded, read_sheet
from pinbench.formats.sheet import Hints
from pinbench.measure.settings import asked_threads
from pinbench.measure.stored_audit import with_audit
from pinbench.report.run_tables import print_runs
from pinbench.results import store
from pinbench.results.run import Import, Params
from pinbench.system.errors import UsageError
from pinbench.system.privacy import scrub
from pinbench.workloads.params import parse_assignments


def main(
    *,
    file: str,
    setup: str | None,
    threads: str | None,
    labels: str | None,
    unit: str | None,
    params: Sequence[str],
    output: Path | None,
    as_json: bool,
    commit: str | None,
    cpu: str | None,
    gpu: str | None,
    peak_gflops: float | None,
    workload: str | None,
    only: str | None,
) -> int:
    stated = parse_setups([setup or "unnamed"], SetupOptions(threads=threads), commit)[0]
    facts = stated.ref, cpu, gpu, asked_threads(stated), peak_gflops
    supplied = Supplied(stated if setup else None, *facts, workload, _params(params), only)
    hints = Hints(tuple(filter(None, map(str.strip, (labels or "").split(",")))), unit)
    options = {"setup": setup and stated.recorded(), "commit": commit, "cpu": cpu, "gpu": gpu, "threads": threads}
    options |= {"workload": workload, "labels": labels, "unit": unit, "only": only}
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
    show(run, print_runs, output, as_json)
    return 0


def _params(assignments: Sequence[str]) -> Params:
    parsed = parse_assignments(assignments)
    for name in (name for name, values in parsed.items() if len(values) > 1):
        raise UsageError(f"--set {name} says what was measured, so it takes one value.")
    return {name: value for name, (value,) in parsed.items()}
