// Shows Markdown as nodes. HTML in it stays text, and an image becomes a link, so nothing loads.

import { copyButton } from "./copy_button.js";
import { html } from "./dom.js";
import { parseBlocks } from "./markdown_blocks.js";
import { parseInline } from "./markdown_inline.js";

const SAFE_TARGET = /^(?:https?:\/\/|mailto:)./i;

function spanNodes(spans) {
  const nodes = [];
  for (const span of spans) {
    if (typeof span !== "string") nodes.push(spanNode(span));
    else if (typeof nodes.at(-1) === "string") nodes[nodes.length - 1] += span;
    else nodes.push(span);
  }
  return nodes;
}

function spanNode({ kind, target, children }) {
  if (target === undefined) return html(kind, {}, spanNodes(children));
  const label = spanNodes(kind === "image" ? ["[image: ", ...children, "]"] : children);
  if (!SAFE_TARGET.test(target)) return html("span", {}, label);
  return html("a", { href: target, title: target, target: "_blank", rel: "noopener noreferrer" }, label);
}

const inline = (text) => spanNodes(parseInline(text));

function tableNode({ alignments, head, rows }) {
  const row = (tag, cells) => html("tr", {}, cells.map((cell, at) => html(tag, { class: alignments[at] }, inline(cell))));
  const table = html("table", {}, html("thead", {}, row("th", head)), html("tbody", {}, rows.map((cells) => row("td", cells))));
  return html("div", { class: "table", tabindex: 0 }, table);
}

function listNode({ start, items }) {
  const nodes = items.map((blocks) => html("li", {}, blocks.map(blockNode)));
  return start === null ? html("ul", {}, nodes) : html("ol", { start }, nodes);
}

function codeNode({ language, text }) {
  const header = html("header", {}, html("span", {}, language || "text"), copyButton("Copy the code", text));
  return html("div", { class: "code" }, header, html("pre", { tabindex: 0 }, html("code", {}, text)));
}

const BUILDERS = {
  paragraph: ({ text }) => html("p", {}, inline(text)),
  // The page's own headings take the first two levels.
  heading: ({ level, text }) => html(`h${Math.min(level + 2, 6)}`, {}, inline(text)),
  rule: () => html("hr"),
  quote: ({ blocks }) => html("blockquote", {}, blocks.map(blockNode)),
  list: listNode,
  table: tableNode,
  code: codeNode,
};

function blockNode(block) {
  return BUILDERS[block.kind](block);
}

export class MarkdownView {
  element = html("div", { class: "markdown" });
  #sources = [];

  /** Blocks that have not changed keep their nodes, and so any selection in them. */
  show(text) {
    const blocks = parseBlocks(text);
    let kept = 0;
    while (kept < blocks.length && blocks[kept].source === this.#sources[kept]) kept += 1;
    for (let left = this.#sources.length; left > kept; left -= 1) this.element.lastChild.remove();
    for (const block of blocks.slice(kept)) this.element.append(blockNode(block));
    this.#sources = blocks.map((block) => block.source);
  }
}
