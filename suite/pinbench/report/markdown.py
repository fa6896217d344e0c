"""The report as Markdown: a performance page, a pull request's comment, or for one bisection a bug report."""

import dataclasses
import itertools
import re
from collections.abc import Iterator, Sequence

from pinbench.report import VIEWS, Panel, Row, grouped
from pinbench.report.bug_report import bug_report
from pinbench.report.cells import batch_grid
from pinbench.report.collection import Collection
from pinbench.report.markup import code, table, text

# GitHub takes 65,536 characters in a comment, and 1 MiB in a step's summary.
COMMENT_BYTES, PAGE_BYTES = 65_000, 1_000_000
_SUMMARY_TIMES = 2
_MOST_ROWS, _MOST_HISTORY_ROWS = 300, 10
_BATCH = re.compile(r"(inference/\S+) batch=(\d+)")


def to_markdown(collection: Collection) -> str:
    room = (PAGE_BYTES if collection.figures else COMMENT_BYTES) - 200
    kept = []
    found = collection.bisection if collection.files == 1 and not collection.problems else None
    for line in bug_report(found) if found and found.culprits else _lines(collection):
        if (room := room - len(line.encode(errors="replace")) - 1) < 0:
            kept += ["", "**The rest does not fit GitHub's limit.** The HTML report has it all."]
            break
        kept.append(line)
    return "\n".join(kept) + "\n"


def _lines(collection: Collection) -> Iterator[str]:
    yield "## pinbench"
    yield from _summary(collection)
    if collection.problems:
        yield from ("", "**Missing from this report:**", "", *(f"- {text(each)}" for each in collection.problems[:50]))
    views = grouped(collection.panels, lambda panel: panel.view)
    # A list of every result, as a grid, says what the view of batch sizes does.
    for view in (view for view in views if view != "batch"):
        yield from ("", f"### {VIEWS[view]}") if len(views) > 1 else ()
        for panel in views[view]:
            yield from _panel(panel)


def _summary(collection: Collection) -> Iterator[str]:
    summary = collection.summary
    yield from ("", f"**{text(summary.headline)}** {summary.tally}".rstrip())
    for group in summary.groups:
        rows = []
        for entry in itertools.compress(group.entries, group.leading(_SUMMARY_TIMES)):
            found, view = entry.finding, VIEWS[collection.panels[entry.panel].view]
            rows.append(Row([found.change, entry.certainty, found.case, found.where, found.basis, view]))
        yield from table(Panel([group.title, "certainty", "case", "where", "why", "evidence under"], rows, 6))
        if left := len(group.entries) - len(rows):
            yield from ("", f"And {left:,} more.")
    yield from ("", summary.legend) if summary.legend else ()


def _panel(panel: Panel) -> Iterator[str]:
    rows = panel.rows[: _MOST_HISTORY_ROWS if panel.chart == "history" else _MOST_ROWS]
    yield from ("", f"#### {text(panel.title)}", *(("", text(panel.subtitle)) if panel.subtitle else ()))
    for line in (*panel.answers, *(f"Warning: {each}" for each in panel.warnings)):
        yield from ("", text(line))
    networks = [row for row in rows if panel.view == "results" and _BATCH.fullmatch(row.cells[0])]
    if networks:
        yield from ("", "Images a second (95% interval):", *_grid(networks))
    yield from table(dataclasses.replace(panel, rows=[row for row in rows if row not in networks]))
    remarks = grouped((row for row in rows if row.remark), lambda row: row.remark)
    notes = [
        *[f"And {len(panel.rows) - len(rows):,} more rows, which the HTML report has."] * (len(rows) < len(panel.rows)),
        *(
            f"{text(own[0].cells[0])}{f' and {len(own) - 1} more' * (len(own) > 1)}: {text(str(remark))}"
            for remark, own in remarks.items()
        ),
        *map(text, panel.notes),
        *(f"To reproduce: {code(command)}" for command in _commands(panel, rows)),
    ]
    yield from ("", *(f"- {note}" for note in notes)) if notes else ()


def _commands(panel: Panel, rows: Sequence[Row]) -> list[str]:
    """Once for each document, and not again under each of its other panels."""
    if panel.view == "results" or (panel.chart == "ratios" and not any(row.command for row in rows)):
        return list(dict.fromkeys(command for row in rows for origin in row.origins for command in origin.commands))
    is_first = panel.chart == "ratios" or (not panel.chart and panel.text_columns < len(panel.columns))
    return list(dict.fromkeys(row.command for row in rows if row.command and is_first))


def _grid(rows: Sequence[Row]) -> Iterator[str]:
    rates = {
        (match[1], int(match[2])): row.cells[2] or row.cells[1]
        for row in rows
        if (match := _BATCH.fullmatch(row.cells[0]))
    }
    return table(Panel.of_columns(batch_grid(rates), text_columns=0))
