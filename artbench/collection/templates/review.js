// Only this many objects are in the document at a time, however many the page holds.
const PER_PAGE = 50;

const { objects, examples, terms } = data;
const byId = (id) => document.getElementById(id);
const fromTemplate = (id) => byId(id).content.firstElementChild.cloneNode(true);
const number = (value) => value.toLocaleString("en");
const tidy = (text) => text.normalize("NFC").replace(/\s+/g, " ").trim();
const withoutAccents = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();

const decisions = new Decisions(data.key, objects.length, showDecisions);
const { labels } = decisions;
const knownTerms = new Set(terms);
// Suggestions such as "Other", which stand for several terms.
const notTerms = new Set(objects.flatMap((object) => object.guesses.map(({ label }) => label)).filter((label) => !knownTerms.has(label)));
const searchTexts = objects.map((object) =>
  withoutAccents([object.id, ...object.photographs.map(({ file }) => file), suggestionFor(object), object.reason ?? ""].join("\n")),
);
const FILTERS = {
  all: () => true,
  sample: (place) => objects[place].inSample,
  open: (place) => objects[place].toReview && !labels.has(place),
  decided: (place) => labels.has(place),
  corrected: (place) => labels.has(place) && labels.get(place) !== suggestionFor(objects[place]),
  unmarked: (place) => !objects[place].toReview,
};

// The places of the objects that the filters found. A decision does not change them, so nothing moves under the hand.
let found = [];
let pageNumber = 0;
const articles = new Map();

// Finding objects

function filter() {
  const words = withoutAccents(byId("search").value).split(/\s+/);
  const term = byId("term").value;
  found = [...objects.keys()].filter(FILTERS[byId("show").value]).filter((place) => {
    const text = `${searchTexts[place]}\n${withoutAccents(labels.get(place) ?? "")}`;
    const label = labels.get(place) ?? suggestionFor(objects[place]);
    return (!term || label === term) && words.every((word) => text.includes(word));
  });
  byId("found").textContent = `${number(found.length)} of ${number(objects.length)} objects shown`;
  showPage(0);
}

function showPage(wanted) {
  const pages = Math.ceil(found.length / PER_PAGE);
  pageNumber = wanted;
  articles.clear();
  for (const place of found.slice(wanted * PER_PAGE, (wanted + 1) * PER_PAGE)) articles.set(place, makeArticle(place));
  byId("objects").replaceChildren(...articles.values());
  byId("pages").hidden = pages < 2;
  byId("page-number").textContent = `Page ${wanted + 1} of ${pages}`;
  byId("earlier").disabled = wanted === 0;
  byId("later").disabled = wanted >= pages - 1;
  showDecisions();
}

// False if the filters found no object at that position.
function goTo(position) {
  if (!(position in found)) return false;
  if (!articles.has(found[position])) showPage(Math.floor(position / PER_PAGE));
  const article = articles.get(found[position]);
  article.focus({ preventScroll: true });
  article.scrollIntoView({ block: "nearest" });
  return true;
}

const step = (place, by) => goTo(found.indexOf(place) + by);

// Showing them

function makeFigure(picture, name, caption, note) {
  const figure = fromTemplate("figure");
  if (picture) Object.assign(figure.querySelector("img"), { src: picture, alt: name });
  figure.querySelector(picture ? ".blank" : ".picture").remove();
  const [first, second] = figure.querySelectorAll("figcaption span");
  first.textContent = caption;
  second.textContent = note;
  return figure;
}

function makeGuess(place, { label, confidence }, rank) {
  const button = fromTemplate("guess");
  button.value = label;
  button.disabled = notTerms.has(label);
  button.querySelector("kbd").textContent = rank + 1;
  button.querySelector(".label").textContent = button.disabled ? `${label} (type the term)` : label;
  // Rounded down, so that nothing looks certain.
  button.querySelector(".confidence").textContent = `${Math.min(99, Math.floor(100 * confidence + 1e-6))}%`;
  button.onclick = () => decide(place, label);
  return button;
}

function makeArticle(place) {
  const object = objects[place];
  const article = fromTemplate("object");
  const part = (selector) => article.querySelector(selector);
  article.ariaLabel = part("h2").textContent = object.id;
  const reason = object.reason ?? (object.toReview ? "Needs review" : "Not marked for review");
  part(".reason").textContent = object.inSample ? ["In the random sample", object.reason].filter(Boolean).join(" · ") : reason;
  part(".reason").classList.add(object.toReview ? "flag" : "quiet");
  for (const { file, picture } of object.photographs) {
    part(".photographs").append(makeFigure(picture, file, "", file === object.id ? "" : file));
  }
  part(".guesses").append(...object.guesses.map((guess, rank) => makeGuess(place, guess, rank)));
  for (const { id, label, picture } of object.similar.map((example) => examples[example])) {
    part(".similar > div").append(makeFigure(picture, `${id}, catalogued as ${label}`, label, id));
  }
  part(".similar").hidden = !object.similar.length;
  part(".decision button").onclick = () => {
    decide(place, null);
    article.focus();
  };
  const input = part("input");
  // Leaving the field decides too, or what was typed would look saved and be lost.
  input.onchange = () => decideTyped(place, input);
  input.oninput = () => input.setCustomValidity("");
  article.onkeydown = (event) => (event.target === input ? onTypingKey(event, place) : onObjectKey(event, place));
  return article;
}

function showDecisions() {
  for (const [place, article] of articles) {
    const label = labels.get(place);
    for (const button of article.querySelectorAll(".guesses button")) button.ariaPressed = button.value === label;
    article.querySelector(".decision span").textContent = label ? `✓ ${label}${knownTerms.has(label) ? "" : " (a new term)"}` : "";
    article.querySelector(".decision button").hidden = !label;
  }
  const open = [...objects.keys()].filter(FILTERS.open);
  const sampleLeft = open.filter(FILTERS.sample).length;
  const ofSample = sampleLeft ? ` (${number(sampleLeft)} in the sample)` : "";
  byId("counts").textContent = `${number(open.length)} of ${number(objects.length)} to review${ofSample}, ${number(labels.size)} done`;
  byId("download-state").textContent = !labels.size ? "" : decisions.downloaded ? "Downloaded" : "Not downloaded yet";
  byId("download").disabled = !labels.size;
  byId("start").disabled = found.every((place) => labels.has(place));
  byId("not-kept").hidden = decisions.kept;
}

// Deciding

function decide(place, label) {
  articles.get(place).querySelector("input").value = "";
  decisions.set([[place, label]]);
}

// The spelling that is in use for this label, if it differs only in case and spacing.
function usualSpelling(text, candidates) {
  const label = tidy(text);
  return candidates.find((each) => each === label) ?? candidates.find((each) => tidy(each).toLowerCase() === label.toLowerCase()) ?? label;
}

function decideTyped(place, input) {
  const others = [...labels].filter(([each]) => each !== place).map(([, label]) => label);
  const label = usualSpelling(input.value, [...terms, ...notTerms, ...others]);
  if (!label) return false;
  if (notTerms.has(label)) {
    input.setCustomValidity(`“${label}” stands for several terms. Type this object’s own.`);
    return input.reportValidity();
  }
  decisions.set([[place, label]]);
  return true;
}

function goOn(place) {
  if (!step(place, 1)) articles.get(place).focus();
}

function onTypingKey(event, place) {
  if (event.isComposing) return;
  if (event.key === "Enter" && decideTyped(place, event.target)) goOn(place);
  if (event.key === "Escape") {
    event.target.value = "";
    articles.get(place).focus();
  }
}

function onObjectKey(event, place) {
  const article = articles.get(place);
  const choose = (rank) => {
    const button = article.querySelectorAll(".guesses button")[rank];
    // A key that is held down must not accept objects that nobody has looked at.
    if (event.repeat || !button || button.disabled) return;
    button.click();
    goOn(place);
  };
  const actions = {
    enter: () => (labels.has(place) ? goOn(place) : choose(0)),
    1: () => choose(0),
    2: () => choose(1),
    3: () => choose(2),
    t: () => article.querySelector("input").select(),
    arrowdown: () => step(place, 1),
    arrowup: () => step(place, -1),
    j: () => step(place, 1),
    k: () => step(place, -1),
    u: () => labels.has(place) && article.querySelector(".decision button").click(),
    e: () => article.querySelector(".photographs .picture")?.click(),
    "/": () => byId("search").select(),
  };
  const action = actions[event.key.toLowerCase()];
  const pressesAButton = event.key === "Enter" && event.target !== article;
  if (!action || pressesAButton || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
}

// Taking decisions away, and bringing them back

function download() {
  const sheet = new Blob([writeSheet(objects, labels)], { type: "text/csv" });
  Object.assign(document.createElement("a"), { href: URL.createObjectURL(sheet), download: data.download }).click();
  decisions.markDownloaded();
}

// Returns what to tell the reviewer.
function load(rows) {
  if (!rows) {
    return `Nothing was loaded. Choose a whole sheet of decisions, saved as CSV UTF-8, whose first row is ${COLUMNS.join(", ")}.`;
  }
  // With the suggestion, since another page may ask something else about the same objects.
  const identity = (id, suggested) => JSON.stringify([tidy(id), tidy(suggested)]);
  const places = new Map(objects.map((object, place) => [identity(object.id, suggestionFor(object)), place]));
  const added = new Map();
  let foreign = 0;
  let conflicting = 0;
  for (const row of rows.filter(({ label }) => tidy(label))) {
    const place = places.get(identity(row.id, row.suggested));
    const label = usualSpelling(row.label, terms);
    const earlier = labels.get(place) ?? added.get(place);
    if (place === undefined) foreign++;
    else if (earlier === undefined) added.set(place, label);
    else if (earlier !== label) conflicting++;
  }
  if (added.size) decisions.set(added);
  const notes = [`Decisions loaded: ${number(added.size)}.`];
  if (foreign) notes.push(`Rows passed over because they come from another page: ${number(foreign)}.`);
  if (conflicting) notes.push(`Rows passed over because the object has another decision already: ${number(conflicting)}.`);
  return notes.join(" ");
}

for (const term of [...terms, ...notTerms].sort((a, b) => a.localeCompare(b))) {
  byId("term").append(new Option(term, term));
  if (knownTerms.has(term)) byId("terms").append(new Option("", term));
}
for (const id of ["search", "show", "term"]) byId(id).oninput = filter;
byId("search").onkeydown = (event) => {
  if (event.key === "Enter") goTo(0);
};
byId("start").onclick = () => goTo(found.findIndex((place) => !labels.has(place)));
byId("earlier").onclick = () => goTo((pageNumber - 1) * PER_PAGE);
byId("later").onclick = () => goTo((pageNumber + 1) * PER_PAGE);
byId("download").onclick = download;
byId("load").onchange = async ({ target }) => {
  byId("loaded").textContent = load(readSheet(await target.files[0].arrayBuffer()));
  target.value = "";
};
filter();
