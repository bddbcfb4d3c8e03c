// The list of the server's models. Those that cannot chat are shown, but cannot be chosen.

import { byId, html } from "./dom.js";
import { storedRecord } from "./storage.js";

const canChat = (model) => model.capabilities.includes("chat");
const shortName = (model) => model.id.split("/").findLast(Boolean) ?? model.id;

/** Without its organization or folder, for which a phone has no room, unless that tells it apart. */
function optionOf(model, _index, all) {
  const isAlone = all.every((other) => other === model || shortName(other) !== shortName(model));
  const name = isAlone ? shortName(model) : model.id;
  if (canChat(model)) return html("option", { value: model.id }, name);
  const purpose = { completion: "no chat template", embedding: "embeddings only", score: "scores only" };
  return html("option", { value: model.id, disabled: "" }, `${name} (${purpose[model.capabilities[0]]})`);
}

export class ModelPicker {
  #select = byId("model");
  #last = storedRecord("localStorage", "troupe.model", ["id"]);
  #models = [];

  constructor(onChange) {
    this.#select.addEventListener("change", () => {
      this.#last.save({ id: this.#select.value });
      onChange();
    });
  }

  /** Undefined if no model can chat. */
  get chosen() {
    return this.#models.find((model) => model.id === this.#select.value && canChat(model));
  }

  show(models) {
    this.#models = models;
    this.#select.replaceChildren(...(models.length ? models.map(optionOf) : [html("option", {}, "No model")]));
    this.#select.disabled = !models.length;
    const fitting = models.filter(canChat);
    const chosen = fitting.find((model) => model.id === this.#last.values.id) ?? fitting[0];
    this.#select.selectedIndex = Math.max(0, models.indexOf(chosen));
  }
}
