// The user's settings, and the dialog that changes them.

import { byId } from "./dom.js";
import { storedRecord } from "./storage.js";

const NUMBERS = ["temperature", "top_p", "max_tokens", "seed"];

export class Settings {
  #choices = storedRecord("localStorage", "troupe.settings", ["system", ...NUMBERS]);
  // Whatever listens on this port next could read localStorage.
  #secret = storedRecord("sessionStorage", "troupe.key", ["key"]);
  #dialog = byId("settings");
  #form = this.#dialog.querySelector("form");

  constructor(onKeyChange) {
    byId("open-settings").addEventListener("click", () => this.open("system"));
    this.#form.elements.cancel.addEventListener("click", () => this.#dialog.close());
    this.#form.addEventListener("submit", () => {
      const entered = Object.fromEntries(new FormData(this.#form));
      const earlierKey = this.key;
      this.#choices.save(entered);
      this.#secret.save({ key: entered.key.trim() });
      if (this.key !== earlierKey) onKeyChange();
    });
  }

  get key() {
    return this.#secret.values.key;
  }

  get systemPrompt() {
    return this.#choices.values.system;
  }

  /** The fields of a request that are not left to the server. */
  get sampling() {
    const values = this.#choices.values;
    return Object.fromEntries(NUMBERS.filter((name) => values[name]).map((name) => [name, Number(values[name])]));
  }

  open(focusedField) {
    for (const [name, value] of Object.entries({ ...this.#choices.values, ...this.#secret.values })) {
      this.#form.elements[name].value = value;
    }
    this.#dialog.showModal();
    this.#form.elements[focusedField].focus();
  }
}
