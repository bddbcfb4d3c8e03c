// Builds nodes. A string always becomes a text node, so nothing is ever read as markup.

export const byId = (id) => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  // One by one, since a long list would overflow the stack as arguments.
  for (const child of children.flat()) node.append(child);
  return node;
}

export function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

export function icon(name) {
  return svg("svg", { class: "icon", "aria-hidden": true }, svg("use", { href: `#icon-${name}` }));
}

export function iconButton(name, label, onClick) {
  const attributes = { type: "button", class: `quiet small ${name}`, "aria-label": label, title: label };
  const button = html("button", attributes, icon(name));
  button.addEventListener("click", onClick);
  return button;
}

/** An error, with a button if there is a `remedy`: {label, act}. */
export function problem(message, remedy) {
  const box = html("div", { class: "problem", role: "alert" }, icon("alert"), html("span", {}, message));
  if (remedy) {
    const button = html("button", { type: "button", class: "plain" }, remedy.label);
    button.addEventListener("click", remedy.act);
    box.append(button);
  }
  return box;
}
