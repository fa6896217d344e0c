// Filling a chart's template with a panel's rows, and with the page's colours.

const MOST_LISTED = 10;
const MOST_LISTED_ON_A_PHONE = 6;
const NAME_LINE_PIXELS = 14;
const CHART_FONT = "system-ui, sans-serif";
const MOST_SVG_POINTS = 1500;
const MOST_LABELLED_BREAKS = 6;
const PIXELS_FOR_A_REF = 34;
const COLOURS = ["ink", "paper", "accent", "faint", "quiet", "more", "less", "worse", "better"];

function cssValue(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

// Ratios are drawn on a logarithmic axis that has 1 in its middle.
function ratioAxis(points) {
  const ends = points.flatMap((point) => [point.value, point.low, point.high]).filter(Boolean);
  const reach = Math.exp(1.1 * Math.max(0.05, ...ends.map((ratio) => Math.abs(Math.log(ratio)))));
  const step = [1000, 100, 10, 5, 3, 2, 1.5, 1.2, 1.1, 1.05].find((each) => each <= reach);
  return { extent: [1 / reach, reach], ticks: [Number((1 / step).toPrecision(2)), 1, step] };
}

function refAxis(refs, width) {
  const positions = Object.keys(refs).map(Number);
  const stride = Math.ceil(positions.length / Math.max(2, (width - 60) / PIXELS_FOR_A_REF));
  return { refs, ticks: positions.filter((_, at) => (positions.length - 1 - at) % stride === 0) };
}

// Given outright, because Vega warns of each layer that has no rows to take it from.
function extentOf(points, fields) {
  const values = points.flatMap((point) => fields.map((field) => point[field])).filter(Number.isFinite);
  return [values.reduce((a, b) => Math.min(a, b)), values.reduce((a, b) => Math.max(a, b))];
}

function chartParameters(panel, points, width) {
  if (panel.chart === "ratios") return ratioAxis(points);
  if (panel.chart === "bars") return { extent: extentOf(points, ["value", "low", "high"]) };
  if (panel.chart === "curves") {
    const ticks = [...new Set(points.map((point) => point.x))].sort((a, b) => a - b);
    return { ticks, extent: extentOf([...points, ...(panel.axes.is_ratio ? [{ value: 1 }] : [])], ["value", "low", "high"]) };
  }
  if (panel.chart === "course") {
    return refAxis(Object.fromEntries(points.flatMap((each) => [[each.a, each.a_ref], [each.b, each.b_ref]])), width);
  }
  if (panel.chart !== "history") return {};
  const [changes, breaks] = ["change", "event"].map((name) => points.filter((point) => point[name]));
  for (const marked of [changes, breaks]) marked.forEach((point, at) => (point.tier = at % 3));
  return {
    ...refAxis(Object.fromEntries(points.map((point) => [point.x, point.ref])), width),
    x_extent: extentOf(points, ["x"]),
    extent: extentOf(points, ["value", "low", "high"]),
    few_events: breaks.length <= MOST_LABELLED_BREAKS,
    point_size: points.length > 100 ? 10 : 55,
  };
}

function chartTheme() {
  const [ink, quiet, faint] = ["ink", "quiet", "faint"].map(cssValue);
  const labels = { labelColor: quiet, titleColor: quiet, labelFontSize: 12, titleFontSize: 12, titleFontWeight: 400 };
  return {
    background: null,
    font: CHART_FONT,
    view: { stroke: null },
    text: { fontSize: 12 },
    axis: { ...labels, gridColor: faint, domainColor: faint, tickColor: faint },
    legend: { ...labels, labelColor: ink },
    range: { category: cssValue("series").split(" ") },
    aria: false, // the table below says the same
  };
}

const ruler = document.createElement("canvas").getContext("2d");

function textWidth(text, weight = "") {
  ruler.font = `${weight} 12px ${CHART_FONT}`;
  return ruler.measureText(text).width;
}

// Names often differ only in their last param, so none is cut. The last line leaves room for what is said of the row.
function nameLines({ name, shown }, width) {
  const lines = [""];
  for (const part of name.split(/(?<=[ /])/).flatMap((word) => (textWidth(word) > width ? [...word] : [word]))) {
    if (textWidth(lines.at(-1) + part) > width) lines.push("");
    lines[lines.length - 1] += part;
  }
  return textWidth(lines.at(-1)) + textWidth(shown, "bold") + 12 > width ? [...lines, ""] : lines;
}

const isList = (panel) => ["ratios", "bars", "operators"].includes(panel.chart);

// A long list would push its table out of sight, so the chart starts with its first rows, and says so.
function addChart(holder, panel, rows) {
  const marked = rows.filter((row) => row.point);
  const most = isList(panel) ? (innerWidth > 640 ? MOST_LISTED : MOST_LISTED_ON_A_PHONE) : Infinity;
  const at = charts.push(drawChart(holder, panel, marked.slice(0, most))) - 1;
  if (marked.length <= most) return;
  let isWhole = false;
  const said = element("span");
  const toggle = element("button", { className: "plain" });
  function describe() {
    said.textContent = `The chart shows ${isWhole ? "all" : `the first ${most} of`} ${marked.length}. `;
    toggle.textContent = isWhole ? `Chart the first ${most}` : `Chart all ${marked.length}`;
  }
  toggle.onclick = () => {
    isWhole = !isWhole;
    describe();
    charts[at] = charts[at].then((old) => {
      old.finalize();
      return drawChart(holder, panel, isWhole ? marked : marked.slice(0, most));
    });
  };
  describe();
  holder.before(element("p", { className: "subtitle" }, said, toggle));
}

async function drawChart(holder, panel, drawn) {
  const tip = (row) => row.cells.filter(Boolean).join(", ");
  const ofRows = drawn.map((row, order) => ({ ...row.point, order, ref: row.cells[0], tip: tip(row) }));
  if (isList(panel)) for (const point of ofRows) point.lines = nameLines(point, holder.clientWidth - 30);
  const moreLines = ofRows.reduce((most, point) => Math.max(most, (point.lines?.length ?? 1) - 1), 0);
  const points = [...ofRows, ...panel.points];
  if (!points.length) return null;
  const colours = Object.fromEntries(COLOURS.map((name) => [name, cssValue(name)]));
  const parameters = { ...colours, ...chartParameters(panel, points, holder.clientWidth) };
  const template = report.charts[panel.axes.is_ratio ? "ratio_curves" : panel.chart];
  const titled = (_, value) => (value === "$x" ? panel.axes.x : value === "$y" ? panel.axes.y : value);
  const lines = new Set(points.map((point) => point.step ?? point.order)).size;
  const specification = {
    ...JSON.parse(JSON.stringify(template), titled),
    width: holder.clientWidth,
    // Vega-Lite warns of a height in steps wherever the width is fitted.
    height: template.height.step ? (template.height.step + NAME_LINE_PIXELS * moreLines) * lines : template.height,
    autosize: { type: "fit-x", contains: "padding" },
    config: chartTheme(),
    datasets: { rows: points },
    params: Object.entries(parameters).map(([name, value]) => ({ name, value })),
  };
  const renderer = points.length > MOST_SVG_POINTS ? "canvas" : "svg";
  const tooltip = { theme: matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light" };
  const chart = await vegaEmbed(holder, specification, { actions: false, renderer, tooltip });
  chart.view.addEventListener("click", (_, item) => {
    if (drawn[item?.datum?.order]) showProvenance(panel, drawn[item.datum.order]);
  });
  return chart;
}
