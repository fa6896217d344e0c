"""A Vega-Lite template for each kind of chart. The page fills in its rows, its titles and its colours.

Shapes, dashes and words tell marks apart, so that none depends on colour. Long names stand above their marks, where a
phone has room for them.

This is a hook of the package's build, so that an installed pinbench needs neither Altair nor vl-convert.
"""

import json
from pathlib import Path
from typing import Any

import altair as alt
import vl_convert
from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_ROWS = alt.NamedData("rows")
_X, _Y = "$x", "$y"
_INK, _PAPER, _ACCENT, _FAINT = (alt.expr(name) for name in ("ink", "paper", "accent", "faint"))
_LINE_HEIGHT = 44
_PLAIN = ",.9~g"
_SHAPES = ["circle", "square", "triangle-up", "diamond", "cross", "triangle-down"]
_DASHES = [[1, 0], [7, 3], [2, 2], [9, 3, 2, 3], [4, 5], [12, 2]]
_LEGEND = alt.Legend(
    orient="bottom",
    direction="vertical",
    title=None,
    labelLimit=300,
    symbolFillColor=alt.expr("scale('color', datum.value)"),
)
_VERDICTS = {"slower": "triangle-right", "faster": "triangle-left", "same": "circle", "undecided": "diamond"}
_EXTENT, _FROM_ZERO = alt.expr("extent"), alt.expr("[0, extent[1]]")
_TIP = alt.Tooltip("tip:N")


class DrawingTools(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        folder = Path(self.root, "suite/pinbench/report/generated")
        folder.mkdir(exist_ok=True)
        (folder / "charts.json").write_text(json.dumps(chart_templates()))
        vega_lite = ".".join(alt.VEGALITE_VERSION.split(".")[:2])
        bundle = vl_convert.javascript_bundle(vl_version=vega_lite)  # type: ignore[call-arg]
        (folder / "vega.js").write_text(bundle, encoding="utf-8")


def chart_templates() -> dict[str, Any]:
    charts = {
        "ratios": _ratios(),
        "operators": _operators(),
        "course": _course(),
        "bars": _bars(),
        "curves": _curves(is_ratio=False),
        "ratio_curves": _curves(is_ratio=True),
        "history": _history(),
        "flame": _flame(),
    }
    return {name: chart.properties(width="container").to_dict() for name, chart in charts.items()}


def _list_chart() -> Any:
    """A line for each row, under its name."""
    return alt.Chart(_ROWS).encode(y=alt.Y("order:O").axis(None))


def _names() -> Any:
    """What is said of a row has the right end of the line above its mark. The page breaks a long name into lines."""
    base = _list_chart()
    rise = alt.expr("-14 * length(datum.lines)")
    return alt.layer(
        base.mark_text(align="left", dy=rise, lineHeight=14, color=_INK).encode(
            x=alt.value(0), text=alt.value(alt.expr("datum.lines"))
        ),
        base.mark_text(align="right", dy=-14, color=_INK, fontWeight="bold").encode(
            x=alt.value("width"), text="shown:N"
        ),
    )


def _ratios() -> Any:
    base = _list_chart()
    scale = alt.Scale(type="log", nice=False, domain=_EXTENT)
    x = alt.X("value:Q").scale(scale).axis(title=_X, values=alt.expr("ticks"), format=_PLAIN, grid=False)
    shape = alt.Shape("verdict:N").scale(domain=list(_VERDICTS), range=list(_VERDICTS.values())).legend(None)
    colour = alt.expr("datum.verdict == 'slower' ? worse : datum.verdict == 'faster' ? better : quiet")
    return alt.layer(
        base.mark_rule(color=_FAINT).encode(x=alt.value(0), x2=alt.value("width")),
        base.mark_tick(color=_INK, size=16, thickness=1).encode(x=alt.datum(1)),
        base.mark_rule(color=colour, strokeWidth=3).encode(x="low:Q", x2="high:Q"),
        base.mark_point(filled=True, size=130, opacity=1, color=colour).encode(x=x, shape=shape, tooltip=_TIP),
        _names(),
    ).properties(height=alt.Step(_LINE_HEIGHT))


def _bars() -> Any:
    base = _list_chart()
    return alt.layer(
        base.mark_bar(size=12, color=_ACCENT, opacity=0.65).encode(
            x=alt.X("value:Q").scale(domain=_FROM_ZERO).axis(title=_X, grid=False, tickCount=5), tooltip=_TIP
        ),
        base.mark_rule(color=_INK, strokeWidth=1.5).encode(x="low:Q", x2="high:Q"),
        _names(),
    ).properties(height=alt.Step(_LINE_HEIGHT))


def _operators() -> Any:
    base = _list_chart()
    shape = alt.Shape("key:N").scale(range=["circle", "square"]).legend(orient="bottom", title=None)
    fill = alt.Fill("key:N").scale(range=[_PAPER, _ACCENT]).legend(orient="bottom", title=None)
    sides = base.transform_fold(["A", "B"]).mark_point(size=90, opacity=1, stroke=_ACCENT)
    return alt.layer(
        base.mark_rule(color=_ACCENT, strokeWidth=2).encode(x="A:Q", x2="B:Q"),
        sides.encode(x=alt.X("value:Q").axis(title=_X, grid=False, tickCount=5), shape=shape, fill=fill, tooltip=_TIP),
        _names(),
    ).properties(height=alt.Step(_LINE_HEIGHT))


def _flame() -> Any:
    axis = alt.Axis(title=_X, labels=False, ticks=False, grid=False, domain=False)
    base = alt.Chart(_ROWS).encode(
        x=alt.X("start:Q").scale(domain=[0, 1]).axis(axis), y=alt.Y("step:O").axis(None), tooltip=_TIP
    )
    colour = alt.value(alt.expr("datum.change > 0 ? more : datum.change < 0 ? less : faint"))
    strength = alt.value(alt.expr("datum.change ? 0.4 + 0.6 * abs(datum.change) : 0.7"))
    room = "(datum.end - datum.start) * width - 6"
    labelled = base.transform_filter(f"{room} > 14")
    return alt.layer(
        base.mark_rect(stroke=_PAPER, strokeWidth=1).encode(x2="end:Q", fill=colour, fillOpacity=strength),
        labelled.mark_text(align="left", dx=3, color=_INK, limit=alt.expr(room)).encode(text="name:N"),
    ).properties(height=alt.Step(22))


def _curves(is_ratio: bool) -> Any:
    x = alt.X("x:Q").scale(type="log", nice=False, padding=12, domain=alt.expr("[ticks[0], peek(ticks)]"))
    x = x.axis(title=_X, values=alt.expr("ticks"), format=_PLAIN)
    scale = alt.Scale(type="log", domain=_EXTENT, padding=12) if is_ratio else alt.Scale(domain=_FROM_ZERO, nice=True)
    y = alt.Y("value:Q").scale(scale).axis(title=_Y, tickCount=5, format=_PLAIN)
    colour = alt.Color("name:N").sort(None).legend(None)
    base = alt.Chart(_ROWS).encode(x=x, color=colour)
    shape = alt.Shape("name:N").sort(None).scale(range=_SHAPES).legend(_LEGEND)
    dash = alt.StrokeDash("name:N").sort(None).scale(range=_DASHES).legend(None)
    even = alt.Chart(_ROWS).mark_rule(color=_INK, strokeWidth=1).encode(y=alt.datum(1))
    return alt.layer(
        *([even] if is_ratio else []),
        base.mark_line().encode(y=y, strokeDash=dash),
        base.mark_rule().encode(y="low:Q", y2="high:Q"),
        base.mark_point(filled=True, size=80, opacity=1).encode(y=y, shape=shape, tooltip=_TIP),
    ).properties(height=240)


def _ref_axis() -> Any:
    return alt.Axis(
        title=_X, values=alt.expr("ticks"), labelExpr="refs[datum.value]", labelAngle=-40, grid=False, labelLimit=90
    )


def _history() -> Any:
    x = alt.X("x:Q").scale(nice=False, zero=False, padding=14, domain=alt.expr("x_extent")).axis(_ref_axis())
    y = alt.Y("value:Q").scale(zero=False, padding=24, domain=_EXTENT).axis(title=_Y, tickCount=5)
    base = alt.Chart(_ROWS).encode(x=x)
    changes, breaks = base.transform_filter("datum.change"), base.transform_filter("datum.event && few_events")
    side = alt.expr("scale('x', datum.x) > 0.6 * width ? 'right' : 'left'")
    words: dict[str, Any] = {"align": side, "dx": alt.expr("scale('x', datum.x) > 0.6 * width ? -4 : 4"), "color": _INK}
    return alt.layer(
        base.mark_rule(color=_ACCENT, opacity=0.35).encode(y="low:Q", y2="high:Q"),
        base.mark_line(color=_ACCENT, strokeWidth=1.5).encode(y=y, detail="line:N"),
        changes.mark_rule(color=_INK),
        changes.mark_text(fontWeight="bold", **words).encode(
            y=alt.value(alt.expr("8 + 13 * datum.tier")), text="change:N"
        ),
        breaks.mark_rule(color=_INK, strokeDash=[2, 3]),
        breaks.mark_text(**words).encode(y=alt.value(alt.expr("height - 8 - 13 * datum.tier")), text="event:N"),
        base.mark_point(filled=True, size=alt.expr("point_size"), opacity=1, color=_ACCENT).encode(y=y, tooltip=_TIP),
    ).properties(height=240)


def _course() -> Any:
    base = alt.Chart(_ROWS).encode(y=alt.Y("step:O").axis(title=_Y, ticks=False, domain=False))
    x = alt.X("a:Q").scale(nice=False, zero=False, padding=14).axis(_ref_axis())
    dash = (
        alt.StrokeDash("kind:N")
        .scale(domain=["flat", "change", "culprit"], range=[[3, 3], [1, 0], [1, 0]])
        .legend(None)
    )
    width = alt.value(alt.expr("{flat: 1, change: 2, culprit: 6}[datum.kind]"))
    ends = base.transform_fold(["a", "b"]).mark_point(filled=True, opacity=1, color=_ACCENT)
    middle = base.transform_calculate(middle="(datum.a + datum.b) / 2")
    return alt.layer(
        base.mark_rule(color=_ACCENT).encode(x=x, x2="b:Q", strokeDash=dash, strokeWidth=width, tooltip=_TIP),
        ends.encode(x="value:Q", tooltip=_TIP),
        middle.mark_text(dy=-10, color=_INK).encode(x="middle:Q", text="shown:N"),
    ).properties(height=alt.Step(28))
