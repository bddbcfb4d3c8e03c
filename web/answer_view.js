// Shows one answer while it grows: its reasoning, its text, and at the end its speed or its error.

import { copyButton } from "./copy_button.js";
import { byId, html, icon, iconButton, problem } from "./dom.js";
import { count, seconds } from "./format.js";
import { MarkdownView } from "./markdown_view.js";
import { keepingToEnd } from "./scroller.js";

const ENDINGS = { length: "Reached the limit of tokens", stopped: "Stopped" };

/** By the server's clock, so that the network does not count. */
function facts({ usage, timings, ending }) {
  const fact = (figure, words) => html("span", {}, html("b", {}, figure), ` ${words}`);
  const list = ending in ENDINGS ? [html("span", {}, ENDINGS[ending])] : [];
  if (!usage || !timings) return list;
  const tokens = usage.completion_tokens;
  const decodeSeconds = (timings.total_ms - timings.first_token_ms) / 1000;
  if (tokens > 1 && decodeSeconds > 0) list.push(fact(count((tokens - 1) / decodeSeconds), "tokens/s"));
  list.push(fact(seconds(timings.first_token_ms / 1000), "to first token"));
  list.push(fact(tokens.toLocaleString("en"), tokens === 1 ? "token" : "tokens"));
  const cached = usage.prompt_tokens_details.cached_tokens;
  if (cached > 0) list.push(fact(cached.toLocaleString("en"), `of ${usage.prompt_tokens.toLocaleString("en")} cached`));
  return list;
}

export class AnswerView {
  #answer;
  #onRetry;
  #thoughts = new Text();
  #reasoning = html(
    "details",
    { class: "reasoning", hidden: "" },
    html("summary", {}, "Reasoning", icon("down")),
    html("p", {}, this.#thoughts),
  );
  #markdown = new MarkdownView();
  #footer = html("footer");
  #timer = null;
  #restMs = 0;

  element = html(
    "article",
    { class: "answer", "aria-label": "Answer", "aria-busy": true },
    this.#reasoning,
    this.#markdown.element,
    this.#footer,
  );

  constructor(answer, onRetry) {
    this.#answer = answer;
    this.#onRetry = onRetry;
  }

  /** Drawing gets at most a fifth of the time, however long the answer is. */
  drawSoon() {
    this.#timer ??= setTimeout(() => {
      const start = performance.now();
      keepingToEnd(() => this.#draw());
      this.#restMs = Math.max(25, 4 * (performance.now() - start));
      this.#timer = null;
    }, this.#restMs);
  }

  finish() {
    clearTimeout(this.#timer);
    const { text, failure, ending } = this.#answer;
    keepingToEnd(() => {
      this.#draw();
      this.element.removeAttribute("aria-busy");
      if (failure) this.#footer.before(problem(failure.message, failure.remedy));
      if (text) this.#footer.append(copyButton("Copy the answer", text));
      this.#footer.append(iconButton("retry", "Retry", this.#onRetry));
      this.#footer.append(html("div", { class: "speed" }, facts(this.#answer)));
    });
    if (!failure) byId("announcer").textContent = ENDINGS[ending] ?? "The answer is complete";
  }

  #draw() {
    const { text, reasoning } = this.#answer;
    byId("announcer").textContent = "";
    this.#reasoning.hidden = !reasoning;
    this.#thoughts.appendData(reasoning.slice(this.#thoughts.length));
    this.#markdown.show(text);
  }
}
