"""The report as one page that needs no network. Users' text reaches it only as JSON, and the page sets it as text."""

import dataclasses
import json
from collections.abc import Hashable
from pathlib import Path

import jinja2

from pinbench.report import VIEWS, Facts, Panel, Provenance, Row
from pinbench.report.cells import PURSUE
from pinbench.report.collection import Collection
from pinbench.report.summary import Group

_ASSETS = Path(__file__).with_name("assets")
# Written when the package is built, by suite/generate/charts.py.
_GENERATED = Path(__file__).with_name("generated")


class _Numbering(dict[Hashable, int]):
    """What many rows share is stored once."""

    def __missing__(self, key: Hashable) -> int:
        self[key] = len(self)
        return self[key]


def to_html(collection: Collection) -> str:
    shared, origins = _Numbering(), _Numbering()

    def numbers(facts: Facts) -> list[int]:
        return [shared[fact] for fact in facts]

    def row_data(row: Row) -> list[object]:
        texts = [None if text is None else shared[text] for text in (row.command, row.remark)]
        return [row.cells, [origins[origin] for origin in row.origins], numbers(row.facts), row.point, *texts]

    def panel_data(panel: Panel) -> str:
        return _script_json(vars(panel) | {"rows": list(map(row_data, panel.rows)), "findings": None})

    panels = ",".join(map(panel_data, collection.panels))
    listed = [[each.title, numbers(each.facts), each.commands] for each in origins if isinstance(each, Provenance)]
    charts = json.loads((_GENERATED / "charts.json").read_bytes())
    summary = collection.summary
    rest = {
        "summary": list(map(_group_data, summary.groups)),
        "views": VIEWS,
        "pursue": PURSUE,
        "origins": listed,
        "shared": list(shared),
        "charts": charts,
    }
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(_ASSETS), autoescape=True)
    return environment.get_template("page.html").render(
        files=collection.files,
        summary=summary,
        problems=collection.problems,
        panels=f"[{panels}]",
        report=_script_json(rest),
        vega=(_GENERATED / "vega.js").read_text(encoding="utf-8"),
        assets={path.name: path.read_text(encoding="utf-8") for path in _ASSETS.iterdir()},
    )


def _group_data(group: Group) -> dict[str, object]:
    entries = [
        dataclasses.asdict(entry.finding)
        | {"certainty": entry.certainty, "panel": entry.panel, "row": entry.row, "is_leading": is_leading}
        for entry, is_leading in zip(group.entries, group.leading(), strict=True)
    ]
    return {"outcome": group.outcome, "title": group.title, "entries": entries}


def _script_json(value: object) -> str:
    """With no < in it, nothing can end the script element."""
    return json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")
