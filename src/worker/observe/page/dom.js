// Everything reaches the page as text. Elements are changed in place, so that an update takes
// away no focus, selection or click.

export const byId = (id) => document.getElementById(id);

/** The elements under `root` that have a `data-part`, by that name. */
export function partsOf(root) {
  const parts = [...root.querySelectorAll("[data-part]")].map((part) => [part.dataset.part, part]);
  return { ...Object.fromEntries(parts), root };
}

export const copyOf = (template) => partsOf(byId(template).content.firstElementChild.cloneNode(true));

/** An element with no text is hidden. */
export function setText(element, text) {
  if (element.textContent !== (text ?? "")) element.textContent = text;
  element.hidden = !text;
}

/** A message, with what it has in backticks set as code. */
export function setMessage(element, message) {
  if (element.dataset.message === message) return;
  element.dataset.message = message;
  const wrap = (name, ...children) => {
    const wrapper = document.createElement(name);
    wrapper.append(...children);
    return wrapper;
  };
  // Each word is a box, so that no line ends within the hyphens of a flag.
  const word = (text) => (text === " " ? text : wrap("span", text));
  const piece = (text, index) => (index % 2 ? wrap("code", ...text.split(/( )/).map(word)) : text);
  element.replaceChildren(...message.split("`").map(piece));
}

const rowsOfLists = new WeakMap();

/** Gives `list` one copy of a template for each item, in order, and has `fill` write each. */
export function syncList(list, template, items, keyOf, fill) {
  const before = rowsOfLists.get(list) ?? new Map();
  const byKey = new Map(items.map((item) => [keyOf(item), item]));
  const rows = new Map([...byKey.keys()].map((key) => [key, before.get(key) ?? copyOf(template)]));
  before.forEach((row, key) => rows.has(key) || row.root.remove());
  [...rows].forEach(([key, row], index) => {
    if (list.children[index] !== row.root) list.insertBefore(row.root, list.children[index] ?? null);
    fill(row, byKey.get(key));
  });
  rowsOfLists.set(list, rows);
}

/** Unlike `disabled`, this lets a button keep the focus. */
export const setEnabled = (button, isEnabled) => (button.ariaDisabled = isEnabled ? null : "true");
export const isEnabled = (button) => button.ariaDisabled !== "true";

/** No button works while the page is disconnected. One whose text changes needs a `key`. */
export function syncButtons(list, buttons) {
  const isLive = !document.body.classList.contains("disconnected");
  syncList(list, "button", buttons, ({ key, text }) => key ?? text, ({ root }, button) => {
    setText(root, button.text);
    setEnabled(root, isLive && button.isEnabled !== false);
    root.ariaLabel = button.label ?? null;
    root.classList.toggle("primary", Boolean(button.isPrimary));
    root.onclick = () => isEnabled(root) && button.action();
  });
}

// The element that last had the focus outside a dialog, and then those around it that can take it.
let focusPath = [];
document.addEventListener("focusin", (event) => {
  if (!event.target.closest("dialog")) focusPath = event.composedPath().filter((it) => it === event.target || it.hasAttribute?.("tabindex"));
});
document.addEventListener("pointerdown", ({ target }) => target.closest("dialog") || (focusPath = []));

/** An element loses the focus when it is moved, hidden or removed. The nearest that is left gets it. */
export function rescueFocus() {
  const active = document.activeElement;
  if (document.querySelector("dialog[open]") || (active !== document.body && active.checkVisibility())) return;
  focusPath.find((element) => element.checkVisibility())?.focus({ preventScroll: true });
}

export function svg(name, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  Object.entries(attributes).forEach(([key, value]) => element.setAttribute(key, value));
  element.append(...children);
  return element;
}
