// Finds the code, emphasis and links in a block's text, in one pass and in linear time.
// A span is a string, or {kind, children}; a link or an image also has a `target`.

// Marks that are open at once. Further ones stay text, which also bounds the nesting.
const MAX_OPEN = 32;
// A search for a target's end gives up at this depth, so few searches cross any one character.
const MAX_PARENTHESES = 4;

const MARK = /\\[!-/:-@[-`{-~]|`+|\*+|_+|~+|!?\[|\]|<?\bhttps?:\/\//g;
const ADDRESS = /[^\s<>`*]*/y;
const TITLE = / "[^"\n]{0,256}"(?=\))/y;
const EMPHASES = { 1: ["em"], 2: ["strong"], 3: ["strong", "em"] };

const isSpace = (character = " ") => /\s/.test(character);
const isWordy = (character = " ") => /[\p{L}\p{N}]/u.test(character);

function matchAt(pattern, text, at) {
  pattern.lastIndex = at;
  return pattern.exec(text);
}

/** By length, where the runs of backticks start, the last one first. */
function backtickRuns(text) {
  const runs = new Map();
  for (const run of text.matchAll(/`+/g)) {
    if (!runs.has(run[0].length)) runs.set(run[0].length, []);
    runs.get(run[0].length).push(run.index);
  }
  runs.forEach((starts) => starts.reverse());
  return runs;
}

/** Reads "(target)" at `at`. */
function readTarget(text, at) {
  if (text[at] !== "(") return null;
  for (let end = at + 1, depth = 1; end < text.length && depth <= MAX_PARENTHESES; end += 1) {
    if (isSpace(text[end])) {
      const title = matchAt(TITLE, text, end);
      return title && { target: text.slice(at + 1, end), end: end + title[0].length + 1 };
    }
    depth += (text[end] === "(") - (text[end] === ")");
    if (depth === 0) return { target: text.slice(at + 1, end), end: end + 1 };
  }
  return null;
}

class InlineReader {
  #text;
  #at = 0;
  #backticks;
  #spans = [];
  #open = []; // Each is a mark, and its index in `#spans`, where it stands as text for now.

  constructor(text) {
    this.#text = text;
    this.#backticks = backtickRuns(text);
  }

  read() {
    for (let found; (found = matchAt(MARK, this.#text, this.#at)); ) {
      const [mark] = found;
      this.#spans.push(this.#text.slice(this.#at, found.index));
      this.#at = found.index + mark.length;
      if (mark[0] === "\\") this.#spans.push(mark[1]);
      else if (mark[0] === "`") this.#readCode(mark);
      else if (mark.endsWith("[")) this.#begin(mark);
      else if (mark === "]") this.#endLink();
      else if (mark.endsWith("/")) this.#readAddress(mark);
      else this.#readEmphasis(mark, this.#text[found.index - 1], this.#text[this.#at]);
    }
    this.#spans.push(this.#text.slice(this.#at));
    return this.#spans;
  }

  #begin(mark) {
    if (this.#open.length < MAX_OPEN) this.#open.push({ mark, index: this.#spans.length });
    this.#spans.push(mark);
  }

  /** Takes out what follows an open mark. Those that were opened since stay text. */
  #takeSince(place) {
    const [{ index }] = this.#open.splice(place);
    return this.#spans.splice(index).slice(1);
  }

  #readCode(mark) {
    const starts = this.#backticks.get(mark.length) ?? [];
    while (starts.at(-1) < this.#at) starts.pop();
    if (starts.length === 0) {
      this.#spans.push(mark);
      return;
    }
    this.#spans.push({ kind: "code", children: [this.#text.slice(this.#at, starts.at(-1)).trim()] });
    this.#at = starts.at(-1) + mark.length;
  }

  #readEmphasis(mark, before, after) {
    const kinds = mark[0] === "~" ? mark === "~~" && ["del"] : EMPHASES[mark.length];
    // snake_case and 2*3*4 are not emphasis.
    const isInWord = (mark[0] === "_" || mark === "*") && isWordy(before) && isWordy(after);
    const place = this.#open.findLastIndex((open) => open.mark === mark);
    if (!kinds || isInWord) {
      this.#spans.push(mark);
    } else if (place >= 0 && !isSpace(before)) {
      const wrap = (children, kind) => [{ kind, children }];
      const [span] = kinds.reduce(wrap, this.#takeSince(place));
      this.#spans.push(span);
    } else if (mark.length === 3 && this.#open.at(-1)?.mark[0] === mark[0] && !isSpace(before)) {
      // It ends two marks, as in "**bold and *italic***". The second is read anew.
      const inner = this.#open.at(-1).mark;
      this.#at -= mark.length - inner.length;
      this.#readEmphasis(inner, before, undefined);
    } else if (isSpace(after)) {
      this.#spans.push(mark);
    } else {
      this.#begin(mark);
    }
  }

  get #bracket() {
    return this.#open.findLastIndex((open) => open.mark.endsWith("["));
  }

  #endLink() {
    const place = this.#bracket;
    const found = place >= 0 && readTarget(this.#text, this.#at);
    if (!found) {
      if (place >= 0) this.#open.splice(place, 1);
      this.#spans.push("]");
      return;
    }
    const kind = this.#open[place].mark === "[" ? "link" : "image";
    const children = this.#takeSince(place);
    this.#spans.push({ kind, target: found.target, children });
    // Links do not nest.
    this.#open = this.#open.filter((open) => !open.mark.endsWith("["));
    this.#at = found.end;
  }

  #readAddress(mark) {
    if (this.#bracket >= 0) {
      this.#spans.push(mark);
      return;
    }
    const rest = matchAt(ADDRESS, this.#text, this.#at)[0];
    const isEnclosed = mark[0] === "<" && this.#text[this.#at + rest.length] === ">";
    const punctuation = rest.includes("(") ? ".,:;!?'\"" : ".,:;!?'\")";
    let length = rest.length;
    while (!isEnclosed && length > 0 && punctuation.includes(rest[length - 1])) length -= 1;
    const target = mark.replace("<", "") + rest.slice(0, length);
    if (mark[0] === "<" && !isEnclosed) this.#spans.push("<");
    this.#spans.push({ kind: "link", target, children: [target] });
    this.#at += length + isEnclosed;
  }
}

export function parseInline(text) {
  return new InlineReader(text).read();
}
