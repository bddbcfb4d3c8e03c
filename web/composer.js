// The box in which a message is written, with its buttons and keys.

import { Attachments } from "./attachments.js";
import { byId } from "./dom.js";

// A phone's keyboard has no Shift+Enter, so there Enter adds a line.
const TOUCH = matchMedia("(pointer: coarse)");

export class Composer {
  #box = byId("message");
  #attachments;
  #hasModel = false;
  #isBusy = false;

  /** `onSend` gets a question: {text, images}. */
  constructor({ onSend, onStop, onProblem }) {
    this.#attachments = new Attachments(() => this.#update(), onProblem);
    const form = byId("composer");
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      if (!this.#canSend) return;
      const text = this.#box.value.trim();
      this.#box.value = "";
      onSend({ text, images: this.#attachments.take() });
    });
    this.#box.addEventListener("input", () => this.#update());
    this.#box.addEventListener("keydown", (event) => {
      if (event.key === "Enter" && !event.shiftKey && !event.isComposing && !TOUCH.matches) {
        event.preventDefault();
        form.requestSubmit();
      }
    });
    byId("stop").addEventListener("click", onStop);
    document.addEventListener("keydown", (event) => {
      if (event.key === "Escape" && !event.isComposing && !event.target.closest("dialog")) onStop();
    });
  }

  /** Undefined if there is none. */
  set model(model) {
    this.#hasModel = Boolean(model);
    this.#attachments.allow(Boolean(model?.capabilities.includes("vision")));
    this.#update();
  }

  set isBusy(isBusy) {
    this.#isBusy = isBusy;
    // The button that has the focus is about to vanish.
    if (document.activeElement.matches("#send, #stop")) this.focus();
    this.#update();
  }

  focus() {
    // On a phone it would bring up the keyboard over the answer.
    if (!TOUCH.matches) this.#box.focus();
  }

  get #canSend() {
    return this.#hasModel && !this.#isBusy && (this.#box.value.trim() !== "" || !this.#attachments.isEmpty);
  }

  #update() {
    byId("send").disabled = !this.#canSend;
    byId("send").hidden = this.#isBusy;
    byId("stop").hidden = !this.#isBusy;
    this.#box.style.height = "";
    if (this.#box.value) this.#box.style.height = `${this.#box.scrollHeight}px`;
  }
}
