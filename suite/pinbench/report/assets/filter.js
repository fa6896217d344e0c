// Which panels and rows hold every word of the filter.

// These name a result, so they count as a part of its row.
const NAMING_FACTS = ["Setup", "Commit", "Fingerprint"];

const searchable = (texts) => `${texts.filter(Boolean).join("\n")}\n`.toLowerCase();

function remembered(compute) {
  const known = new Map();
  return (key) => known.get(key) ?? known.set(key, compute(key)).get(key);
}

const factsOf = (numbers) => numbers.map((number) => report.shared[number]);
const namesAmong = (numbers) => factsOf(numbers).filter(([name]) => NAMING_FACTS.includes(name)).map(([, value]) => value);
const originNames = remembered((number) => searchable(namesAmong(report.origins[number][1])));
const originDetails = remembered((number) => {
  const [title, facts, commands] = report.origins[number];
  return searchable([title, ...factsOf(facts).flat(), ...commands]);
});

function rowTexts(panel, row) {
  const param = panel.chart === "curves" && `${panel.columns[1]}=${row.cells[1]}`;
  return [searchable([...row.cells, param, row.remark, ...namesAmong(row.facts)]), ...row.origins.map(originNames)];
}

function rowDetails(row) {
  return [searchable([row.command, ...factsOf(row.facts).flat(), ...row.said]), ...row.origins.map(originDetails)];
}

// batch=1 is not batch=16, and resnet-50 may be typed in part.
function matcher(word) {
  const ends = [" ", ",", "\n", "'", ":"];
  return word.includes("=") && /\d$/.test(word)
    ? (text) => ends.some((end) => text.includes(word + end))
    : (text) => text.includes(word);
}

// Each gives the panel's rows that hold the word, or null.
function inSight(panel, matches) {
  if (matches(searchable([panel.title, panel.subtitle]))) return panel.rows;
  const rows = panel.rows.filter((row) => rowTexts(panel, row).some(matches));
  if (rows.length) return rows;
  return matches(searchable([...panel.answers, ...panel.warnings, ...panel.notes, ...panel.columns])) ? panel.rows : null;
}

function inDetails(panel, matches) {
  if (matches(searchable(panel.said))) return panel.rows;
  const rows = panel.rows.filter((row) => rowDetails(row).some(matches));
  return rows.length ? rows : null;
}

function anywhere(panel, matches) {
  const [shown, hidden] = [inSight(panel, matches), inDetails(panel, matches)];
  return shown && hidden ? [...shown, ...hidden] : shown ?? hidden;
}

// A command names every case of its document, so details are searched only if the panels themselves give nothing.
function filtered(typed) {
  const matchers = typed.toLowerCase().split(/\s+/).filter(Boolean).map(matcher);
  const found = holdingAll(matchers, inSight);
  return found.length ? found : holdingAll(matchers, anywhere);
}

function holdingAll(matchers, search) {
  let found = panels.map((panel) => ({ panel, rows: panel.rows }));
  for (const matches of matchers) {
    found = found.flatMap(({ panel, rows }) => {
      const holding = search(panel, matches);
      const kept = new Set(holding);
      const left = rows.filter((row) => kept.has(row));
      return holding && (left.length || !panel.rows.length) ? [{ panel, rows: left }] : [];
    });
  }
  return found;
}
