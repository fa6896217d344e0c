// Where a number comes from.

const report = JSON.parse(document.getElementById("report-data").textContent);

// Strings become text nodes, never markup.
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function factList(facts) {
  return element("dl", {}, ...facts.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]));
}

function showProvenance(panel, row) {
  const dialog = document.getElementById("provenance");
  const shared = (numbers) => numbers.map((number) => report.shared[number]);
  const origins = row.origins.map((number) => report.origins[number]);
  const cells = panel.columns.map((column, at) => [column, row.cells[at]]).filter(([, cell]) => cell);
  const commands = [row.command, ...origins.flatMap(([, , own]) => own)].filter(Boolean);
  dialog.replaceChildren(
    element("button", { className: "close", onclick: () => dialog.close() }, "Close"),
    element("h2", {}, panel.title),
    factList([...cells, ...shared(row.facts), ...(row.remark ? [["Note", row.remark]] : [])]),
    ...(commands.length ? [element("h3", {}, "To reproduce")] : []),
    ...commands.map((command) => element("pre", {}, command)),
    ...origins.flatMap(([title, facts]) => [element("h3", {}, title), factList(shared(facts))]),
  );
  dialog.showModal();
  dialog.scrollTop = 0;
}
