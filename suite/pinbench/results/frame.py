"""Results as a tidy table: one row for each case."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from pinbench.results.bisection import Bisection, Culprit
from pinbench.results.comparison import ComparedCase, Comparison, Explanation
from pinbench.results.run import Case, Params, Run, runs_of
from pinbench.results.store import Document

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = (
    *("setup", "target", "variant", "version", "commit", "runtime", "cpu", "device", "threads", "started"),
    *("workload", "fingerprint", "status", "seconds", "seconds_low", "seconds_high"),
    *("replicates", "items", "throughput", "peak_memory_bytes"),
    *("gflops", "peak_share", "waiting_share", "scaling_efficiency", "compile_seconds", "figure", "unit"),
)


def to_frame(documents: Iterable[Document]) -> "pd.DataFrame":
    import pandas as pd  # it is slow to import, and large

    rows = [row for document in documents for row in rows_of(document)]
    return pd.DataFrame(rows) if rows else pd.DataFrame(columns=list(COLUMNS))


def rows_of(document: Document) -> list[dict[str, object]]:
    if isinstance(document, Comparison | Explanation):
        sides = {"a": document.a.setup, "b": document.b.setup}
        fields = {"workload", "measure", "verdict", "alarm", "accepted", "threshold", "a_seconds", "b_seconds"}
        return [_ratio_row(sides | case.model_dump(include=fields) | _measures(case), case) for case in document.cases]
    if isinstance(document, Bisection):
        ends = {"old": document.old, "new": document.new}
        fields = {"workload", "measure", "package", "candidates", "before", "probability"}
        return [_ratio_row(ends | culprit.model_dump(include=fields), culprit) for culprit in document.culprits]
    return [_row(run, case) for run in runs_of(document) for case in run.cases]


def _measures(case: ComparedCase) -> dict[str, object]:
    others = ((name.replace("-", "_"), each) for name, each in case.measures.items() if name != case.measure)
    return {f"{name}_{field}": getattr(each, field) for name, each in others for field in ("verdict", "ratio")}


def _ratio_row(fields: Mapping[str, object], case: ComparedCase | Culprit) -> dict[str, object]:
    low, high = case.interval or (None, None)
    return _with_params({**fields, "ratio": case.ratio, "ratio_low": low, "ratio_high": high}, case.params)


def _with_params(row: dict[str, object], params: Params) -> dict[str, object]:
    return row | {f"param_{name}" if name in row or name == "file" else name: value for name, value in params.items()}


def _row(run: Run, case: Case) -> dict[str, object]:
    build = run.build
    low, high = case.interval or (None, None)
    values = (
        *(run.setup, build.target, build.variant, build.version, build.commit, run.runtime.kind),
        *(run.hardware.cpu.model, run.settings.device, run.settings.threads, run.started),
        *(case.workload, case.fingerprint, case.status, case.seconds, low, high),
        *(len(case.replicates), case.items, case.throughput, case.peak_memory_bytes),
        *(case.gflops, case.peak_share, case.waiting_share, case.scaling_efficiency, case.compile_seconds),
        *(case.figure, case.unit),
    )
    return _with_params(dict(zip(COLUMNS, values, strict=True)), case.params)
