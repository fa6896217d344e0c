// What got slower or faster. Each finding is a link to its evidence.

function findingItem(entry) {
  const href = `#${[panels[entry.panel].view, entry.panel, entry.row].filter((part) => part !== null).join("/")}`;
  const link = element("a", { href }, element("strong", {}, entry.change), " ", entry.case);
  // A link that is already the page's address changes no hash.
  link.addEventListener("click", () => location.hash === href && follow());
  return element(
    "li", { hidden: !entry.is_leading },
    ...(entry.certainty ? [element("span", { className: `certainty ${entry.certainty}` }, entry.certainty), " "] : []),
    link,
    element("p", {}, [entry.where, entry.basis].filter(Boolean).join(" — ")),
  );
}

function findingGroup({ outcome, title, entries }) {
  const items = entries.map(findingItem);
  const hidden = items.filter((item) => item.hidden);
  const list = element("ol");
  items.forEach((item) => list.append(item));
  const more = element("button", { className: "more" }, `Show all ${entries.length.toLocaleString("en")}`);
  more.onclick = () => {
    hidden.forEach((item) => (item.hidden = false));
    hidden[0].querySelector("a").focus();
    more.remove();
  };
  const heading = element("h3", {}, `${title} (${entries.length.toLocaleString("en")})`);
  return element("div", { className: outcome }, heading, list, ...(hidden.length ? [more] : []));
}

document.getElementById("findings").replaceChildren(...report.summary.map(findingGroup));
