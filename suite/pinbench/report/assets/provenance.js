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

// Where the browser withholds its clipboard, the older way may still work. Failing that, the command stays selected.
async function copy(text) {
  try {
    await navigator.clipboard.writeText(text.textContent);
    return true;
  } catch {
    getSelection().selectAllChildren(text);
    return document.execCommand("copy");
  }
}

function commandBox(command) {
  const text = element("pre", { tabIndex: 0 }, command);
  const button = element("button", { className: "plain", ariaLive: "polite" }, "Copy");
  button.onclick = async () => (button.textContent = (await copy(text)) ? "Copied" : "Selected");
  button.onblur = () => (button.textContent = "Copy");
  return element("div", { className: "command" }, text, button);
}

function showProvenance(panel, row) {
  const dialog = document.getElementById("provenance");
  const shared = (numbers) => numbers.map((number) => report.shared[number]);
  const origins = row.origins.map((number) => report.origins[number]);
  const cells = panel.columns.map((column, at) => [column, row.cells[at]]).filter(([, cell]) => cell);
  const commands = [row.command, ...origins.flatMap(([, , own]) => own)].filter(Boolean);
  dialog.replaceChildren(
    element(
      "div", { className: "bar" },
      element("h2", {}, panel.title),
      element("button", { className: "plain", onclick: () => dialog.close() }, "Close"),
    ),
    factList([...cells, ...shared(row.facts), ...(row.remark ? [["Note", row.remark]] : [])]),
    ...(commands.length ? [element("h3", {}, "To reproduce")] : []),
    ...commands.map(commandBox),
    ...origins.flatMap(([title, facts]) => [element("h3", {}, title), factList(shared(facts))]),
  );
  dialog.showModal();
  dialog.scrollTop = 0;
}
