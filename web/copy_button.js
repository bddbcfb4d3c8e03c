// A button that copies a text.

import { html, icon, iconButton } from "./dom.js";

/** Browsers offer `navigator.clipboard` only over TLS and on localhost. */
function copyBySelecting(text) {
  const focused = document.activeElement;
  const box = html("textarea", { class: "unseen", readonly: "" }, text);
  document.body.append(box);
  box.select();
  const hasCopied = document.execCommand("copy");
  box.remove();
  focused.focus();
  return hasCopied;
}

async function copy(text) {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    return copyBySelecting(text);
  }
}

export function copyButton(label, text) {
  const show = (name, title) => {
    button.replaceChildren(icon(name));
    button.title = title;
  };
  const button = iconButton("copy", label, async () => {
    if (await copy(text)) show("done", "Copied");
    else show("alert", "The browser does not allow copying");
    setTimeout(() => show("copy", label), 1500);
  });
  return button;
}
