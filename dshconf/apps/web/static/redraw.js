// Redrawing a part of the page without losing what the user typed or chose in it.

import { byId } from "./api.js";

export const parsed = (html) => Object.assign(document.createElement("template"), { innerHTML: html }).content;

const isEdited = (field) =>
  field.options ? field.selectedIndex > 0 && !field.selectedOptions[0].defaultSelected : field.value !== field.defaultValue;
const folds = (element) => [...element.querySelectorAll("details")].map((fold, index) => [fold.id || index, fold]);

/** Does the work of redrawing inside an element, and keeps its typed text, folds, tab and focus. */
export function keeping(find, redraw) {
  const chosen = new Map(folds(find()).map(([name, fold]) => [name, fold.dataset.chosen]));
  const typed = [...find().querySelectorAll(":is(input:not([type=checkbox]), textarea, select)[id]")].filter(isEdited);
  const tab = find().querySelector("[role=tab][aria-selected=true]")?.getAttribute("aria-controls");
  const focused = find().contains(document.activeElement) && document.activeElement.id;
  redraw();
  for (const [name, fold] of folds(find())) {
    if (chosen.get(name)) fold.open = (fold.dataset.chosen = chosen.get(name)) === "open";
  }
  for (const { id, value } of typed) if (byId(id) && byId(id).value !== value) byId(id).value = value;
  find().querySelector(`[role=tab][aria-controls="${tab}"]`)?.click();
  if (focused) byId(focused)?.focus({ preventScroll: true });
}

const sources = new WeakMap(); // the HTML that each child was drawn from

/** Replaces an element's content. A child with an id that has not changed is not touched, so typing goes on in it. */
export function fill(element, html) {
  const fresh = parsed(html);
  const same = new Map();
  for (const child of fresh.children) {
    sources.set(child, child.outerHTML);
    const old = child.id && [...element.children].find(({ id }) => id === child.id);
    if (old && (sources.get(old) ?? old.outerHTML) === child.outerHTML) same.set(child, old);
  }
  const kept = new Set(same.values());
  keeping(() => element, () => {
    for (const node of [...element.childNodes]) if (!kept.has(node)) node.remove();
    let next = element.firstChild;
    for (const node of [...fresh.childNodes]) {
      if (same.has(node)) next = same.get(node).nextSibling;
      else element.insertBefore(node, next);
    }
  });
}
