// The images of the message that is being written: picked, pasted or dropped.

import { byId, html, iconButton } from "./dom.js";

const TYPES = ["image/png", "image/jpeg", "image/webp"];
const MAX_IMAGES = 16;
// In base64 they grow by a third, and the server takes a body of 16 MiB.
const MAX_MEBIBYTES = 10;

function dataUrl(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(new Error(`${file.name} cannot be read.`));
    reader.readAsDataURL(file);
  });
}

export class Attachments {
  #images = [];
  #areAllowed = false;
  #onChange;
  #onProblem;

  constructor(onChange, onProblem) {
    this.#onChange = onChange;
    this.#onProblem = onProblem;
    const input = byId("files");
    byId("attach").addEventListener("click", () => input.click());
    input.addEventListener("change", () => {
      this.#add([...input.files]);
      input.value = "";
    });
    byId("message").addEventListener("paste", (event) => {
      // Office programs copy a picture of the text beside the text.
      if (event.clipboardData.files.length && !event.clipboardData.types.includes("text/rtf")) {
        event.preventDefault();
        this.#add([...event.clipboardData.files]);
      }
    });
    this.#watchDrops();
  }

  get isEmpty() {
    return this.#images.length === 0;
  }

  allow(areAllowed) {
    this.#areAllowed = areAllowed;
    byId("attach").hidden = !areAllowed;
    if (!areAllowed) this.#show([]);
  }

  /** Each is {name, url}. None is left. */
  take() {
    const taken = this.#images;
    this.#show([]);
    return taken;
  }

  #watchDrops() {
    const mark = (isOver) => byId("composer").classList.toggle("awaits-drop", isOver);
    for (const type of ["dragover", "dragleave", "drop"]) {
      document.addEventListener(type, (event) => {
        if (!event.dataTransfer.types.includes("Files")) return;
        // Or the browser would leave the page for the file.
        event.preventDefault();
        mark(type === "dragover");
        if (type === "drop") this.#add([...event.dataTransfer.files]);
      });
    }
  }

  async #add(files) {
    this.#onProblem(null);
    for (const file of files) {
      try {
        this.#check(file);
        const url = await dataUrl(file);
        // Others may have come meanwhile.
        this.#check(file);
        this.#show([...this.#images, { name: file.name, size: file.size, url }]);
      } catch (failure) {
        this.#onProblem(failure.message);
      }
    }
  }

  #check(file) {
    if (!this.#areAllowed) throw new Error("This model takes no images.");
    if (!TYPES.includes(file.type)) throw new Error(`${file.name} is not a PNG, JPEG or WebP image.`);
    const bytes = this.#images.reduce((sum, image) => sum + image.size, file.size);
    if (this.#images.length === MAX_IMAGES || bytes > MAX_MEBIBYTES * 2 ** 20) {
      throw new Error(`${file.name} does not fit: a message takes ${MAX_IMAGES} images, of ${MAX_MEBIBYTES} MiB in all.`);
    }
  }

  #show(images) {
    this.#images = images;
    const itemOf = (image) => {
      const remove = iconButton("close", `Remove ${image.name}`, () => {
        this.#show(this.#images.filter((other) => other !== image));
        byId("message").focus();
      });
      return html("li", {}, html("img", { src: image.url, alt: image.name }), remove);
    };
    byId("attachments").replaceChildren(...images.map(itemOf));
    this.#onChange();
  }
}
