// What the data- attributes of buttons and forms do.

import { attempt, byId, call, fetched, newId, toast } from "./api.js";
import { fill, parsed } from "./redraw.js";
import { go } from "./router.js";

/** Does what the server's answer to an action asks for. */
export async function obey(answer) {
  if (answer.notice) toast(answer.notice);
  if (answer.changed) dispatchEvent(new Event("changed"));
  if (answer.go) await go(answer.go);
  if (answer.output && byId("output")) {
    byId("output").hidden = false;
    byId("output").firstElementChild.textContent = answer.output;
  }
}

export const fields = (form, submitter) => Object.fromEntries(new FormData(form, submitter));

async function post(element, body) {
  element.ariaBusy = "true";
  try {
    const answer = await call(element.dataset.post, body, newId());
    if (element.dataset.into) return fill(byId(element.dataset.into), answer);
    element.reset?.();
    if (!answer.go) element.closest("dialog")?.close(); // else once the next screen is there, so that no click goes to the old one
    await obey(answer);
  } finally {
    element.ariaBusy = null;
  }
}

/** Puts earlier rows in the button's place, and keeps still what the reader is looking at. */
async function more(button) {
  if (button.disabled) return;
  button.disabled = true;
  const html = await call(button.dataset.more).finally(() => (button.disabled = false));
  const [scroller, next] = [button.closest(".scroll"), button.nextElementSibling];
  if (!button.isConnected) return;
  const before = next.getBoundingClientRect().top;
  const rows = Object.assign(document.createElement("div"), { className: "earlier", innerHTML: html });
  button.replaceWith(...rows.querySelectorAll("[data-more]"), rows);
  scroller.scrollTop += next.getBoundingClientRect().top - before;
  watchMore();
}

/** Puts what follows in the button's place. */
export async function later(button) {
  if (button.disabled) return;
  button.disabled = true;
  button.replaceWith(parsed(await call(button.dataset.later).finally(() => (button.disabled = false))));
}

/** A dialog opens at its top, wherever its first button is. */
async function openDialog({ dataset }) {
  const dialog = byId("dialog");
  const query = dataset.with ? `?${new URLSearchParams({ [dataset.with]: byId(dataset.with).value })}` : "";
  const html = await call(dataset.dialog + query);
  const top = dialog.open ? dialog.scrollTop : 0;
  dialog.innerHTML = html;
  const first = dialog.querySelector("[autofocus]") ?? Object.assign(byId("dialog-title"), { tabIndex: -1 });
  if (!dialog.open) dialog.showModal();
  first.focus();
  first.select?.();
  dialog.scrollTop = top;
}

export async function copy(element) {
  getSelection().selectAllChildren(element);
  await navigator.clipboard?.writeText(element.textContent);
  toast(navigator.clipboard ? "Copied." : "Selected: copy it with Ctrl+C.");
}

const nearTop = (entries) => entries.forEach(({ target, isIntersecting }) => isIntersecting && target.click());
let observer;
export function watchMore() {
  observer?.disconnect();
  const button = document.querySelector("[data-more]");
  if (!button) return;
  observer = new IntersectionObserver(nearTop, { root: button.closest(".scroll"), rootMargin: "1200px" });
  observer.observe(button);
}

const clicks = {
  // The second half of a double click could land on the next approval.
  "button[data-post]": (button, event) =>
    button.ariaBusy || event.detail > 1 || post(button, button.dataset.into && button.form ? fields(button.form) : {}),
  "[data-more]": more,
  "[data-later]": later,
  "[data-reveal]": ({ dataset }) => byId(dataset.reveal).scrollIntoView(),
  "[data-close]": () => byId("dialog").close(),
  "[data-sidebar]": () => document.body.classList.toggle("sidebar-open"),
  "#output button": () => (byId("output").hidden = true),
  "summary": (summary, { target }) => target.closest("button") || (summary.parentElement.dataset.chosen = summary.parentElement.open ? "shut" : "open"),
  "[data-dialog]": openDialog,
  "[data-fill]"(button) {
    byId(button.dataset.fill).value = button.value;
    for (const name of ["input", "change"]) byId(button.dataset.fill).dispatchEvent(new Event(name, { bubbles: true }));
    byId("dialog").close();
  },
  async "[data-download]"({ dataset }) {
    const href = URL.createObjectURL(await (await fetched(dataset.download)).blob());
    Object.assign(document.createElement("a"), { href, download: dataset.name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60000);
  },
  "[data-copy]": ({ dataset }) => copy(byId(dataset.copy)),
  async "[role=tab]"(tab) {
    const panel = (one) => byId(one.getAttribute("aria-controls"));
    for (const other of tab.parentElement.children) {
      other.ariaSelected = String(other === tab);
      panel(other).hidden = other !== tab;
    }
    const mine = panel(tab);
    if (tab.dataset.load && !mine.firstChild) mine.innerHTML = await call(tab.dataset.load);
  },
};

addEventListener("click", (event) => {
  const { target } = event;
  target.closest(".menu")?.hidePopover();
  for (const [selector, act] of Object.entries(clicks)) {
    const element = target.closest(selector);
    if (element) attempt(element, () => act(element, event));
  }
});

function submit(form) {
  if (form.dataset.go) return go(`${form.dataset.go}?${new URLSearchParams(fields(form))}`);
  if (form.dataset.post && !form.ariaBusy) return attempt(form, () => post(form, fields(form)));
}

addEventListener("submit", (event) => {
  event.preventDefault();
  submit(event.target);
});
byId("dialog").onclose = ({ target }) => target.open || target.replaceChildren();
