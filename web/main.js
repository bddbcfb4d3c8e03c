// Joins the parts of the page.

import { listModels } from "./api.js";
import { Composer } from "./composer.js";
import { Conversation } from "./conversation.js";
import { byId, problem } from "./dom.js";
import { ModelPicker } from "./model_picker.js";
import { Monitor } from "./monitor.js";
import { Settings } from "./settings.js";

const monitor = new Monitor();
const settings = new Settings(loadModels);
const picker = new ModelPicker(useModel);

const conversation = new Conversation({
  settings,
  remedyFor,
  model: () => picker.chosen,
  onBusy: (isBusy) => (composer.isBusy = isBusy),
  focus: () => composer.focus(),
});

const composer = new Composer({ onSend: ask, onStop: () => conversation.stop(), onProblem: notify });

function ask(question) {
  notify(null);
  conversation.ask(question);
}

function notify(message, remedy) {
  byId("notice").replaceChildren(...(message ? [problem(message, remedy)] : []));
}

function remedyFor(failure) {
  return failure.needsKey ? { label: "Enter a key", act: () => settings.open("key") } : undefined;
}

function useModel() {
  const model = picker.chosen;
  composer.model = model;
  byId("starters").hidden = !model;
  const context = model?.max_model_len.toLocaleString("en");
  byId("about-model").textContent = model ? `${model.id}, with a context of ${context} tokens` : "";
}

async function loadModels() {
  try {
    picker.show(await listModels(settings.key));
    notify(picker.chosen ? null : "None of this server's models can chat. The plots still show its work.");
  } catch (failure) {
    picker.show([]);
    notify(failure.message, remedyFor(failure) ?? { label: "Try again", act: loadModels });
  }
  useModel();
}

byId("new-chat").addEventListener("click", () => {
  conversation.clear();
  monitor.makeWay();
  composer.focus();
});

for (const starter of byId("starters").children) {
  starter.addEventListener("click", () => {
    ask({ text: starter.textContent, images: [] });
    composer.focus();
  });
}

loadModels();
