// Divides Markdown into blocks. Each level of nesting reads each character a few times, and no
// pattern backtracks over more than a few, so the time is linear in the text.

// Deeper quotes and lists, and wider tables, stay plain text.
const MAX_DEPTH = 12;
const MAX_COLUMNS = 64;

const FENCE = /^ *(`{3,}|~{3,})/;
const HEADING = /^ {0,3}(#{1,6}) /;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^( *)([-*+]|\d{1,9}[.)])(?: {1,4}|$)/;

const indentOf = (line) => line.search(/[^ ]|$/);
const isBlank = (line) => line.trim() === "";
const outdented = (line, columns) => line.slice(Math.min(columns, indentOf(line)));

function isRule(line) {
  const marks = line.replaceAll(" ", "");
  return marks.length >= 3 && /^(?:-+|\*+|_+)$/.test(marks);
}

function fenceOf(line) {
  const match = FENCE.exec(line);
  const info = match && line.slice(match[0].length).trim();
  return match && !info.includes("`") ? { marks: match[1], info } : null;
}

function cellsOf(line) {
  const cells = line.trim().split(/(?<!\\)\|/);
  if (cells[0] === "") cells.shift();
  if (cells.at(-1) === "") cells.pop();
  return cells.map((cell) => cell.trim().replaceAll("\\|", "|"));
}

function startsTable(lines, at) {
  if (!lines[at].includes("|") || !lines[at + 1]?.includes("|")) return false;
  const dashes = cellsOf(lines[at + 1]);
  const fits = dashes.length > 0 && dashes.length <= MAX_COLUMNS && dashes.length === cellsOf(lines[at]).length;
  return fits && dashes.every((cell) => /^:?-+:?$/.test(cell));
}

function startsBlock(lines, at, depth) {
  const line = lines[at];
  const nests = depth < MAX_DEPTH && (QUOTE.test(line) || ITEM.test(line));
  return nests || fenceOf(line) || HEADING.test(line) || isRule(line) || startsTable(lines, at);
}

/** The first line from `start` on for which `holds` does not. */
function endOfRun(lines, start, holds) {
  let end = start;
  while (end < lines.length && holds(lines[end], end)) end += 1;
  return end;
}

// Each reader gives a block with the `end` of its lines, or null if another kind starts at `at`.

function readCode(lines, at) {
  const fence = fenceOf(lines[at]);
  if (!fence) return null;
  const closes = (other) => other?.info === "" && other.marks.startsWith(fence.marks);
  const last = endOfRun(lines, at + 1, (line) => !closes(fenceOf(line)));
  const indent = indentOf(lines[at]);
  const text = lines.slice(at + 1, last).map((line) => outdented(line, indent)).join("\n");
  return { kind: "code", language: fence.info.split(" ", 1)[0].slice(0, 32), text, end: last + 1 };
}

function readHeading(lines, at) {
  const match = HEADING.exec(lines[at]);
  return match && { kind: "heading", level: match[1].length, text: lines[at].slice(match[0].length), end: at + 1 };
}

function readRule(lines, at) {
  return isRule(lines[at]) ? { kind: "rule", end: at + 1 } : null;
}

function readQuote(lines, at, depth) {
  if (depth >= MAX_DEPTH || !QUOTE.test(lines[at])) return null;
  const end = endOfRun(lines, at, (line) => QUOTE.test(line));
  const inner = lines.slice(at, end).map((line) => line.replace(QUOTE, ""));
  return { kind: "quote", blocks: readBlocks(inner, depth + 1), end };
}

function readList(lines, at, depth) {
  const first = ITEM.exec(lines[at]);
  if (depth >= MAX_DEPTH || !first) return null;
  const items = [];
  let end = at;
  for (let item = first; item?.[2].at(-1) === first[2].at(-1) && !isRule(lines[end]); ) {
    const start = end;
    // Models indent by two under "1." as well, which is less than CommonMark asks.
    const isInside = (line, index) =>
      isBlank(line) ||
      indentOf(line) >= item[1].length + 2 ||
      (!isBlank(lines[index - 1]) && !startsBlock(lines, index, depth));
    end = endOfRun(lines, start + 1, isInside);
    const rest = lines.slice(start + 1, end).map((line) => outdented(line, item[0].length));
    items.push(readBlocks([lines[start].slice(item[0].length), ...rest], depth + 1));
    item = ITEM.exec(lines[end] ?? "");
  }
  return { kind: "list", start: /\d/.test(first[2]) ? parseInt(first[2], 10) : null, items, end };
}

function readTable(lines, at) {
  if (!startsTable(lines, at)) return null;
  const alignmentOf = (cell) => (!cell.endsWith(":") ? "left" : cell.startsWith(":") ? "center" : "right");
  const alignments = cellsOf(lines[at + 1]).map(alignmentOf);
  const end = endOfRun(lines, at + 2, (line) => line.includes("|"));
  const rows = lines.slice(at + 2, end).map((line) => cellsOf(line).slice(0, alignments.length));
  return { kind: "table", alignments, head: cellsOf(lines[at]), rows, end };
}

function readParagraph(lines, at, depth) {
  const end = endOfRun(lines, at + 1, (line, index) => !isBlank(line) && !startsBlock(lines, index, depth));
  return { kind: "paragraph", text: lines.slice(at, end).map((line) => line.trim()).join("\n"), end };
}

const READERS = [readCode, readHeading, readRule, readQuote, readList, readTable, readParagraph];

function readBlocks(lines, depth) {
  const blocks = [];
  for (let at = endOfRun(lines, 0, isBlank); at < lines.length; ) {
    const block = READERS.reduce((found, read) => found ?? read(lines, at, depth), null);
    if (depth === 0) block.source = lines.slice(at, block.end).join("\n");
    blocks.push(block);
    at = endOfRun(lines, block.end, isBlank);
  }
  return blocks;
}

/** A block that has not ended yet, as while an answer streams, reaches to the end of the text. */
export function parseBlocks(text) {
  return readBlocks(text.split(/\r?\n/), 0);
}
