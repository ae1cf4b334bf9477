// The open regime and tables, filters, sorting and the two rows that are compared. The address holds all of it:
// each control changes the address, and `show` draws the page from the address alone.
"use strict";

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const views = all(".view");
const fields = all(".filters [name]");
const tables = all("table:has(th[data-sort])");
const rowsAsBuilt = new Map(tables.map((table) => [table, [...table.tBodies[0].rows]]));
const rowsByKey = new Map(all("tr[data-key]").map((row) => [row.dataset.key, row]));
const panel = document.querySelector(".verdict");
const verdicts = {}; // filled by the files in verdicts/

const parameter = (name) => new URLSearchParams(location.search).get(name) ?? "";
const list = (name) => parameter(name).split(",").filter(Boolean);
const nameOf = (table) => table.closest("[id]").id;
const target = () => document.getElementById(location.hash.slice(1));
const currentView = () => target()?.closest(".view") ?? views.find((view) => "opened" in view.dataset) ?? views[0];

function change(parameters) {
  const address = new URL(location);
  address.hash ||= currentView().id; // the regime that opens first can change as the board grows
  for (const [name, value] of Object.entries(parameters)) {
    if (String(value)) address.searchParams.set(name, value);
    else address.searchParams.delete(name);
  }
  history.replaceState(null, "", address);
  show();
}

function show() {
  const filtered = showMatches();
  showViews(filtered);
  tables.forEach(showOrder);
  if (panel) showVerdict();
}

// "ResNet-50" finds resnet50.
const plain = (text) => text.toLowerCase().replace(/[-_./]/g, "");

function showMatches() {
  const words = plain(parameter("search")).split(/\s+/).filter(Boolean);
  const choices = fields.filter((field) => field.name !== "search" && parameter(field.name));
  const filtered = fields.length > 0 && words.length + choices.length > 0;
  for (const field of fields) if (field.value !== parameter(field.name)) field.value = parameter(field.name);
  const rows = all(".track tr[data-search]");
  for (const row of rows) {
    row.hidden = !words.every((word) => plain(row.dataset.search).includes(word)) ||
      !choices.every(({ name }) => row.dataset[name] === parameter(name));
  }
  for (const table of all(".fraction")) {
    const count = all("tbody tr:not([hidden])", table).length;
    table.hidden = count === 0;
    table.querySelector("summary span").textContent = `${count} ${count === 1 ? "row" : "rows"}`;
  }
  const matches = rows.filter((row) => !row.hidden).length;
  for (const status of all(".filters [role=status]")) {
    status.textContent = filtered
      ? `${matches} of ${rows.length} rows match, under all regimes. Ranks and ties are those of the whole table.`
      : "";
  }
  document.body.classList.toggle("filtered", filtered);
  return filtered;
}

function showViews(filtered) {
  const current = currentView();
  for (const view of views) {
    const shown = all(".fraction:not([hidden])", view);
    view.hidden = filtered ? shown.length === 0 : view !== current;
    for (const table of shown) {
      const usually = table === shown[0] || table === target();
      table.open = list("open").includes(table.id) || (usually && !list("closed").includes(table.id));
    }
  }
  for (const tab of all(".tabs a")) tab.ariaCurrent = tab.hash === `#${current.id}` ? "true" : null;
}

const columnName = (heading) => heading.textContent.toLowerCase().replace(/[^\p{L}\p{N}]+/gu, "-");

function showOrder(table) {
  const [, column, order] = list("sort").map((entry) => entry.split("~")).find(([name]) => name === nameOf(table)) ?? [];
  const headings = all("th[data-sort]", table);
  const heading = headings.find((each) => columnName(each) === column);
  const sign = order === "descending" ? -1 : 1;
  for (const each of headings) each.ariaSort = each !== heading ? null : sign < 0 ? "descending" : "ascending";
  const cell = (row) => row.cells[heading.cellIndex];
  const compare = heading?.dataset.sort === "text"
    ? (a, b) => cell(a).textContent.localeCompare(cell(b).textContent, "en", { numeric: true })
    : (a, b) => cell(a).dataset.value - cell(b).dataset.value;
  const rows = [...rowsAsBuilt.get(table)];
  if (heading) rows.sort((a, b) => sign * compare(a, b));
  // Moving a row takes the focus from it, so rows move only when they must.
  if (rows.some((row, place) => row !== table.tBodies[0].rows[place])) table.tBodies[0].append(...rows);
}

const picked = () => [...new Set(list("compare"))].filter((key) => rowsByKey.has(key)).slice(-2);

function showVerdict() {
  const rows = picked().map((key) => rowsByKey.get(key));
  for (const row of rowsByKey.values()) row.querySelector("input").checked = rows.includes(row);
  panel.hidden = rows.length === 0;
  if (panel.hidden) return;
  const [heading, detail] = verdictOn(...rows.map((row) => row.dataset).sort((a, b) => a.position - b.position));
  panel.querySelector("b").textContent = heading;
  panel.querySelector("span").textContent = detail;
}

// The test ran when the site was built. This only words its outcome.
function verdictOn(ahead, behind) {
  if (!behind) return ["Tick a second row", `to compare it with ${ahead.name}.`];
  if (ahead.group !== behind.group) return ["Not comparable.", "Their test images, folds or protocols differ."];
  const file = `${ahead.group}-${ahead.position}`;
  if (!(file in verdicts)) {
    verdicts[file] = "Loading…";
    const script = Object.assign(document.createElement("script"), { src: `../verdicts/${file}.js` });
    script.onload = showVerdict;
    script.onerror = () => {
      verdicts[file] = "The verdict did not load. Reload the page.";
      showVerdict();
    };
    document.head.append(script);
  }
  if (!Array.isArray(verdicts[file])) return [verdicts[file], ""];
  const [isBetter, gap, low, high] = verdicts[file][behind.position - ahead.position - 1];
  const interval = low ? `95% interval ${low} to ${high}` : "they differ on too few images for an interval";
  const difference = `${gap} points (${interval}).`;
  return isBetter
    ? [`${ahead.name} is better`, `than ${behind.name}: ${difference} This tests one pair; ranks allow for all.`]
    : ["A tie.", `${ahead.name} minus ${behind.name}: ${difference} ` +
      `Better needs a gap that is beyond chance, and of ${panel.dataset.margin} or more.`];
}

for (const heading of all("th[data-sort]")) {
  const button = document.createElement("button");
  button.append(...heading.childNodes);
  heading.append(button);
  button.addEventListener("click", () => {
    const name = nameOf(heading);
    const first = heading.dataset.sort === "text" ? "ascending" : heading.dataset.sort;
    const order = { ascending: "descending", descending: "ascending" }[heading.ariaSort] ?? first;
    const others = list("sort").filter((entry) => !entry.startsWith(`${name}~`));
    change({ sort: [...others, [name, columnName(heading), order].join("~")] });
  });
}

for (const field of fields) field.addEventListener("input", () => change({ [field.name]: field.value }));

for (const table of all(".fraction")) {
  table.querySelector("summary").addEventListener("click", (event) => {
    event.preventDefault();
    const [open, closed] = ["open", "closed"].map((name) => list(name).filter((id) => id !== table.id));
    (table.open ? closed : open).push(table.id);
    change({ open, closed });
  });
}

for (const tab of all(".tabs a")) {
  tab.addEventListener("click", (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault(); // the page stays where it is
    history.pushState(null, "", tab.hash);
    show();
  });
}

for (const [key, row] of panel ? rowsByKey : []) {
  const box = Object.assign(document.createElement("input"), { type: "checkbox", autocomplete: "off" });
  box.ariaLabel = `Compare ${row.dataset.name}`;
  box.addEventListener("change", () => {
    const others = picked().filter((other) => other !== key);
    change({ compare: box.checked ? [...others.slice(0, 1), key] : others });
  });
  row.cells[0].prepend(box);
}
panel?.querySelector("button").addEventListener("click", () => change({ compare: "" }));

for (const filters of all(".filters")) filters.hidden = false;
document.body.classList.add("scripted");
addEventListener("popstate", show);
addEventListener("pageshow", show);
show();
