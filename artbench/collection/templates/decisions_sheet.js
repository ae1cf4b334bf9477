// The sheet of decisions, which `artbench import --reviewed` merges and this page can load again.
const COLUMNS = ["id", "file", "label", "suggested", "label_source"];
const NEEDS_APOSTROPHE = new RegExp(data.needsApostrophe);

const suggestionFor = (object) => object.guesses[0]?.label ?? "";

function writeSheet(objects, labels) {
  const rows = objects.flatMap((object, place) =>
    labels.has(place)
      ? object.photographs.map(({ file }) => [object.id, file, labels.get(place), suggestionFor(object), "reviewer"])
      : [],
  );
  const cell = (text) => `"${NEEDS_APOSTROPHE.test(text) ? "'" : ""}${text.replaceAll('"', '""')}"`;
  const lines = [COLUMNS.join(","), ...rows.map((row) => row.map(cell).join(","))];
  // Without the byte-order mark, Excel takes the file for a Windows encoding.
  return `\ufeff${lines.join("\r\n")}\r\n`;
}

// The rows as objects, or null if this is no sheet of decisions. Excel may have saved it with semicolons or tabs.
function readSheet(bytes) {
  let text;
  try {
    text = new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    return null;
  }
  const separator = text.match(/[,;\t]/)?.[0] ?? ",";
  const cells = new RegExp(`(?:"([^"]*(?:""[^"]*)*)"|([^"${separator}\\r\\n]*))(${separator}|[\\r\\n]+|$)`, "gy");
  const rows = [[]];
  let read = 0;
  for (const [whole, quoted, bare, end] of text.matchAll(cells)) {
    const cell = quoted?.replaceAll('""', '"') ?? bare;
    rows.at(-1).push(cell.startsWith("'") && NEEDS_APOSTROPHE.test(cell) ? cell.slice(1) : cell);
    if (end !== separator) rows.push([]);
    read += whole.length;
  }
  const [header, ...body] = rows.filter((row) => row.some((cell) => cell.trim()));
  const names = header?.map((name) => name.trim().toLowerCase()) ?? [];
  if (read < text.length || !COLUMNS.every((name) => names.includes(name))) return null;
  if (body.some((row) => row.length !== names.length)) return null;
  return body.map((row) => Object.fromEntries(names.map((name, column) => [name, row[column]])));
}
