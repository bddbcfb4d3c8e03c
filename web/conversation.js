// The turns of the chat. It asks the server for each answer, one at a time.

import { AnswerView } from "./answer_view.js";
import { streamChat } from "./api.js";
import { byId, html } from "./dom.js";
import { scrollToEnd } from "./scroller.js";

function questionView({ text, images }) {
  const pictures = images.map((image) => html("img", { src: image.url, alt: image.name }));
  const words = text ? html("div", {}, html("p", {}, text)) : [];
  return html("article", { class: "question", "aria-label": "You" }, pictures, words);
}

/** Earlier images are left out once the user has changed to a model that takes none. */
function userMessage({ text, images }, takesImages) {
  const parts = (takesImages ? images : []).map(({ url }) => ({ type: "image_url", image_url: { url } }));
  return { role: "user", content: parts.length ? [...parts, { type: "text", text }] : text };
}

function takeChunk(answer, chunk) {
  const [choice] = chunk.choices;
  answer.text += choice?.delta.content ?? "";
  answer.reasoning += choice?.delta.reasoning ?? "";
  answer.ending = choice?.finish_reason ?? answer.ending;
  answer.usage = chunk.usage ?? answer.usage;
  answer.timings = chunk.timings ?? answer.timings;
}

export class Conversation {
  #turns = [];
  #running = null;
  #page;

  /** `page` has `settings`, `model()`, `onBusy(isBusy)`, `remedyFor(failure)` and `focus()`. */
  constructor(page) {
    this.#page = page;
  }

  ask(question) {
    this.#turns.push({ question });
    byId("turns").append(questionView(question));
    this.#answerLast();
  }

  stop() {
    this.#running?.abort();
  }

  clear() {
    this.stop();
    this.#turns = [];
    byId("turns").replaceChildren();
  }

  #retry() {
    if (this.#running) return;
    byId("turns").lastElementChild.remove();
    this.#page.focus();
    this.#answerLast();
  }

  /** A question that got no answer is left out: what the server refused once, it would again. */
  #request() {
    const { settings } = this.#page;
    const model = this.#page.model();
    const takesImages = model?.capabilities.includes("vision");
    const messages = settings.systemPrompt ? [{ role: "system", content: settings.systemPrompt }] : [];
    for (const { question, answer } of this.#turns.slice(0, -1)) {
      if (!answer.text) continue;
      messages.push(userMessage(question, takesImages), { role: "assistant", content: answer.text });
    }
    messages.push(userMessage(this.#turns.at(-1).question, takesImages));
    return { model: model?.id, messages, ...settings.sampling };
  }

  async #answerLast() {
    const answer = { text: "", reasoning: "" };
    this.#turns.at(-1).answer = answer;
    const view = new AnswerView(answer, () => this.#retry());
    byId("turns").append(view.element);
    scrollToEnd();
    const running = (this.#running = new AbortController());
    this.#page.onBusy(true);
    try {
      for await (const chunk of streamChat(this.#request(), this.#page.settings.key, running.signal)) {
        takeChunk(answer, chunk);
        view.drawSoon();
      }
    } catch (failure) {
      if (running.signal.aborted) answer.ending = "stopped";
      else answer.failure = { message: failure.message, remedy: this.#page.remedyFor(failure) };
    }
    view.finish();
    if (this.#running === running) {
      this.#running = null;
      this.#page.onBusy(false);
    }
  }
}
