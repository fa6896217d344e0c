"""The report for other programs: spreadsheets, github-action-benchmark and Bencher."""

import csv
import io
import json
from collections.abc import Iterator

from pinbench.report.collection import Collection
from pinbench.report.figures import Figure, series_names, told_apart
from pinbench.system.units import significant

_FORMULA_STARTS = ("=", "+", "-", "@")


def to_csv(collection: Collection) -> str:
    columns = list(dict.fromkeys(name for row in collection.rows for name in row)) or ["file"]
    stream = io.StringIO()
    writer = csv.writer(stream)
    writer.writerow(map(_cell, columns))
    writer.writerows([_cell(row.get(name)) for name in columns] for row in collection.rows)
    return stream.getvalue()


def to_action_times(collection: Collection) -> str:
    """For customSmallerIsBetter."""
    entries = [
        _action_entry(name, each, "ms", 1e3 * (each.seconds or 0), [1e3 * end for end in each.interval or ()])
        for name, each in _named(collection)
    ]
    return json.dumps(entries, indent=1)


def to_action_rates(collection: Collection) -> str:
    """For customBiggerIsBetter."""
    entries = [
        _action_entry(name, each, "items/s", each.rate[0], list(filter(None, each.rate[1:])))
        for name, each in _named(collection)
        if each.rate
    ]
    return json.dumps(entries, indent=1)


def to_bencher(collection: Collection) -> str:
    """In version 1 of its metric format, which new projects require."""
    benchmarks = {}
    for name, figure in _named(collection):
        nanoseconds = [1e9 * (each or 0) for each in (figure.seconds, *(figure.interval or ()))]
        measures = {"latency": nanoseconds, "throughput": list(filter(None, figure.rate or ()))}
        metrics = {
            measure: dict(zip(("value", "lower_value", "upper_value"), values, strict=False))
            for measure, values in measures.items()
            if values
        }
        benchmarks[name] = [{"measures": metrics}]
    return json.dumps(benchmarks, indent=1)


def _named(collection: Collection) -> Iterator[tuple[str, Figure]]:
    """These tools follow a name over time, so it changes with the work and with the hardware, and not with the ref."""
    figures = list(collection.latest())
    series, facts = series_names(figure.summary for figure in figures), {}
    for number, figure in enumerate(figures):
        summary, work = figure.summary, f" [{figure.fingerprint[:8]}]" if figure.fingerprint else ""
        name = f"{figure.label}{work}, {series[summary.series]}, {summary.machine}"
        facts[number] = name, {"at": summary.ref}
    named = told_apart(facts)
    named = told_apart({number: (name, {"from": figures[number].summary.file}) for number, name in named.items()})
    return ((name, figures[number]) for number, name in named.items())


def _action_entry(name: str, figure: Figure, unit: str, value: float, interval: list[float]) -> dict[str, object]:
    origin = figure.summary.origin
    spread = {"range": "{} to {}".format(*map(significant, interval))} if interval else {}
    extra = "\n".join(filter(None, (origin.title, figure.remark, *origin.commands)))
    return {"name": name, "unit": unit, "value": value, **spread, "extra": extra}


def _cell(value: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    value = json.dumps(value) if isinstance(value, list | dict) else value
    is_formula = isinstance(value, str) and (value.lstrip().startswith(_FORMULA_STARTS) or value[:1] in ("\t", "\r"))
    return f"'{value}" if is_formula else value
