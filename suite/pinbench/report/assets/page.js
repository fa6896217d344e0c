// The views, and each panel's table.

const PANELS_AT_ONCE = 10;
const ROWS_AT_FIRST = 12;
const ROWS_AT_ONCE = 200;
const MOST_COMMANDS_IN_SIGHT = 3;
const MOST_WARNINGS_IN_SIGHT = 6;

const panels = JSON.parse(document.getElementById("panel-data").textContent);
for (const panel of panels) {
  panel.rows = panel.rows.map(([cells, origins, facts, point, command, remark]) => (
    { cells, origins, facts, point, command: report.shared[command], remark: report.shared[remark], said: [] }
  ));
  panel.said = [];
}
for (const entry of report.summary.flatMap((group) => group.entries)) {
  const evidence = panels[entry.panel].rows[entry.row] ?? panels[entry.panel];
  evidence.said.push(entry.change, entry.case, entry.where, entry.basis, entry.certainty);
  evidence.outcome = entry.outcome;
}
const main = document.getElementById("panels");
const filter = document.getElementById("filter");
let chosen = {};
let charts = [];

function tableRows(panel, row, columns) {
  const hasNumber = row.cells.slice(panel.text_columns).some(Boolean);
  const cells = columns.map((at) => {
    const isNumber = at >= panel.text_columns;
    const isLink = row.cells[at] && (isNumber || !hasNumber);
    const content = isLink ? element("button", { onclick: () => showProvenance(panel, row) }, row.cells[at]) : row.cells[at];
    const cell = element("td", { className: isNumber ? "number" : "" }, ...(content ? [content] : []));
    if (row.outcome && row.cells[at].includes(row.said[0])) cell.classList.add("change");
    cell.dataset.column = panel.columns[at];
    return cell;
  });
  const remark = row.remark && element("tr", { className: "remark" }, element("td", { colSpan: cells.length }, `⚠ ${row.remark}`));
  const line = element("tr", { className: row.outcome ?? "", tabIndex: -1 }, ...cells);
  line.classList.toggle("evidence", row === chosen.row);
  return [line, ...(remark ? [remark] : [])];
}

// Adds the first items now, and a button for the rest. `add` gives the element that it made.
function appendInParts(items, first, each, add, buttonHolder) {
  const more = element("button", { className: "more", onclick: () => show(each)[0].focus() });
  let shown = 0;
  function show(count) {
    const added = items.slice(shown, (shown += count)).map(add);
    more.textContent = `Show more (${(items.length - shown).toLocaleString("en")} left)`;
    if (shown < items.length) buttonHolder.append(more);
    else more.remove();
    return added;
  }
  show(first);
}

// What a link leads to comes first, if it would lie too far down to be drawn.
function withinReach(items, at, reach) {
  return at < reach ? items : [items[at], ...items.filter((_, other) => other !== at)];
}

function table(panel, rows) {
  const columns = [...panel.columns.keys()].filter((at) => rows.some((row) => row.cells[at]));
  const heading = (at) => element("th", { className: at >= panel.text_columns ? "number" : "" }, panel.columns[at]);
  const body = element("tbody");
  const head = element("thead", {}, element("tr", {}, ...columns.map(heading)));
  const holder = element("div", { className: "table" }, element("table", {}, head, body));
  function add(row) {
    const lines = tableRows(panel, row, columns);
    body.append(...lines);
    return lines[0];
  }
  const ordered = withinReach(rows, rows.indexOf(chosen.row), ROWS_AT_ONCE);
  appendInParts(ordered, Math.max(ROWS_AT_FIRST, ordered.indexOf(chosen.row) + 1), ROWS_AT_ONCE, add, holder);
  return holder;
}

// Those of a document stand in sight. Many rows' commands are each behind their own numbers.
function commandsOf(panel, rows) {
  const commands = [...new Set(rows.map((row) => row.command).filter(Boolean))];
  const isMain = panel.chart === "ratios" || panel.chart === "history" || (!panel.chart && panel.view === "bisections");
  return isMain && commands.length <= MOST_COMMANDS_IN_SIGHT ? commands : [];
}

function note(text) {
  const isCommand = text.startsWith(report.pursue);
  return element("li", {}, ...(isCommand ? [report.pursue, commandBox(text.slice(report.pursue.length))] : [text]));
}

function addPanel({ panel, rows }) {
  const chart = element("div", { className: "chart" });
  const list = (className, texts) => element("ul", { className }, ...texts.map((text) => element("li", {}, text)));
  const warnings = list("warnings", panel.warnings.map((warning) => `⚠ ${warning}`));
  const folded = () => element("details", {}, element("summary", {}, `⚠ ${panel.warnings.length} warnings`), warnings);
  const section = element(
    "section", { tabIndex: -1, className: panel === chosen.panel && !chosen.row ? "evidence" : "" },
    element("h2", {}, panel.title),
    element("p", { className: "subtitle" }, panel.subtitle),
    list("answers", panel.answers),
    panel.warnings.length > MOST_WARNINGS_IN_SIGHT ? folded() : warnings,
    chart,
    table(panel, rows),
    ...commandsOf(panel, rows).map(commandBox),
    element("ul", { className: "notes" }, ...panel.notes.map(note)),
  );
  main.append(section);
  if (panel.chart) addChart(chart, panel, rows);
  return section;
}

// Made once, so that the keyboard keeps its place.
const viewButtons = Object.keys(report.views)
  .filter((view) => panels.some((panel) => panel.view === view))
  .map((view) => element("button", { value: view, onclick: () => (location.hash = view) }));
document.getElementById("views").append(...viewButtons);

function show() {
  const found = filtered(filter.value);
  const ofView = (view) => found.filter(({ panel }) => panel.view === view);
  const view = ofView(chosen.view).length ? chosen.view : found[0]?.panel.view;
  for (const button of viewButtons) {
    const count = ofView(button.value).length;
    button.textContent = `${report.views[button.value]} (${count.toLocaleString("en")})`;
    button.ariaPressed = String(button.value === view);
    button.disabled = !count;
  }
  charts.forEach(async (chart) => (await chart)?.finalize());
  charts = [];
  main.replaceChildren(...(view ? [] : [element("p", {}, filter.value.trim() ? "Nothing matches the filter." : "There are no figures.")]));
  const shown = withinReach(ofView(view), ofView(view).findIndex(({ panel }) => panel === chosen.panel), PANELS_AT_ONCE);
  appendInParts(shown, PANELS_AT_ONCE, PANELS_AT_ONCE, addPanel, main);
}

// The address is a view, or a view, a panel and perhaps a row.
async function follow() {
  const [view, panel, row] = location.hash.slice(1).split("/");
  chosen = { view, panel: panels[panel], row: panels[panel]?.rows?.[row] };
  if (chosen.panel) filter.value = "";
  show();
  await Promise.all(charts);
  const evidence = main.querySelector(".evidence");
  evidence?.focus({ preventScroll: true });
  evidence?.closest("section").scrollIntoView();
  if (chosen.row) evidence?.scrollIntoView({ block: "nearest" });
}

let pending;
function showSoon() {
  clearTimeout(pending);
  pending = setTimeout(show, 150);
}

let width = innerWidth;
addEventListener("resize", () => width !== (width = innerWidth) && showSoon());
addEventListener("hashchange", follow);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", show);
filter.addEventListener("input", showSoon);
follow();
