// The views, the filter, and each panel's table.

const PANELS_AT_ONCE = 10;
const ROWS_AT_FIRST = 12;
const ROWS_AT_ONCE = 200;

const panels = JSON.parse(document.getElementById("panel-data").textContent);
for (const panel of panels) {
  panel.rows = panel.rows.map(([cells, origins, facts, point, command, remark]) => (
    { cells, origins, facts, point, command: report.shared[command], remark: report.shared[remark] }
  ));
}
const main = document.getElementById("panels");
const filter = document.getElementById("filter");
let chosenView = location.hash.slice(1);
let charts = [];

// batch=1 is not batch=16, and resnet-50 may be typed in part.
function matcher(word) {
  const ends = [" ", ",", "\n"];
  return word.includes("=") && /\d$/.test(word)
    ? (text) => ends.some((end) => text.includes(word + end))
    : (text) => text.includes(word);
}

// Every word must be in a row, or in its panel's titles.
function matching(panel, matchers) {
  const titles = `${panel.title}\n${panel.subtitle}\n`.toLowerCase();
  const left = matchers.filter((matches) => !matches(titles));
  const text = (row) => `${row.cells.join("\n")}\n${panel.chart === "curves" ? `${panel.columns[1]}=${row.cells[1]}\n` : ""}`;
  const rows = left.length ? panel.rows.filter((row) => left.every((matches) => matches(text(row).toLowerCase()))) : panel.rows;
  return rows.length || !left.length ? [{ panel, rows }] : [];
}

function tableRows(panel, row, columns) {
  const cells = columns.map((at) => {
    const isNumber = at >= panel.text_columns;
    const isLink = row.cells[at] && (isNumber || panel.text_columns === panel.columns.length);
    const content = isLink ? element("button", { onclick: () => showProvenance(panel, row) }, row.cells[at]) : row.cells[at];
    const cell = element("td", { className: isNumber ? "number" : "" }, ...(content ? [content] : []));
    cell.dataset.column = panel.columns[at];
    return cell;
  });
  const remark = row.remark && element("tr", { className: "remark" }, element("td", { colSpan: cells.length }, `⚠ ${row.remark}`));
  return [element("tr", {}, ...cells), ...(remark ? [remark] : [])];
}

// Adds the first items now, and a button for the rest.
function appendInParts(items, first, each, add, buttonHolder) {
  const more = element("button", { className: "more", onclick: () => show(each) });
  let shown = 0;
  function show(count) {
    items.slice(shown, (shown += count)).forEach(add);
    more.textContent = `Show more (${(items.length - shown).toLocaleString("en")} left)`;
    if (shown < items.length) buttonHolder.append(more);
    else more.remove();
  }
  show(first);
}

function table(panel, rows) {
  const columns = [...panel.columns.keys()].filter((at) => rows.some((row) => row.cells[at]));
  const heading = (at) => element("th", { className: at >= panel.text_columns ? "number" : "" }, panel.columns[at]);
  const body = element("tbody");
  const head = element("thead", {}, element("tr", {}, ...columns.map(heading)));
  const holder = element("div", { className: "table" }, element("table", {}, head, body));
  appendInParts(rows, ROWS_AT_FIRST, ROWS_AT_ONCE, (row) => body.append(...tableRows(panel, row, columns)), holder);
  return holder;
}

function addPanel({ panel, rows }) {
  const chart = element("div", { className: "chart" });
  main.append(element(
    "section", {},
    element("h2", {}, panel.title),
    element("p", { className: "subtitle" }, panel.subtitle),
    chart,
    table(panel, rows),
    element("ul", { className: "notes" }, ...panel.notes.map((note) => element("li", {}, note))),
  ));
  if (panel.chart) charts.push(drawChart(chart, panel, rows));
}

function show() {
  const matchers = filter.value.toLowerCase().split(/\s+/).filter(Boolean).map(matcher);
  const found = panels.flatMap((panel) => matching(panel, matchers));
  const ofView = (view) => found.filter(({ panel }) => panel.view === view);
  const views = Object.keys(report.views).filter((view) => panels.some((panel) => panel.view === view));
  const view = ofView(chosenView).length ? chosenView : found[0]?.panel.view;
  document.getElementById("views").replaceChildren(...views.map((each) => element(
    "button",
    { ariaPressed: String(each === view), disabled: !ofView(each).length, onclick: () => (location.hash = each) },
    `${report.views[each]} (${ofView(each).length.toLocaleString("en")})`,
  )));
  charts.forEach(async (chart) => (await chart)?.finalize());
  charts = [];
  main.replaceChildren(...(view ? [] : [element("p", {}, matchers.length ? "Nothing matches the filter." : "There are no figures.")]));
  appendInParts(ofView(view), PANELS_AT_ONCE, PANELS_AT_ONCE, addPanel, main);
}

let pending;
function showSoon() {
  clearTimeout(pending);
  pending = setTimeout(show, 150);
}

let width = innerWidth;
addEventListener("resize", () => width !== (width = innerWidth) && showSoon());
addEventListener("hashchange", () => {
  chosenView = location.hash.slice(1);
  show();
});
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", show);
filter.addEventListener("input", showSoon);
show();
