// Shows the screen that the address names.

import { byId, call } from "./api.js";
import { keeping } from "./redraw.js";

const place = () => location.pathname + location.search;
let shown;
let drawnPath;
let loads = 0;
let isLeaving = false;

export async function show() {
  const mine = ++loads;
  const screen = byId("screen");
  shown = place();
  const html = await call(`/screen${shown}`).catch((error) => error);
  if (mine !== loads) return;
  const isSame = drawnPath === location.pathname;
  drawnPath = location.pathname;
  if (isLeaving || !isSame) byId("dialog").close();
  isLeaving = false;
  document.body.classList.remove("sidebar-open");
  if (html instanceof Error) {
    screen.innerHTML = '<div class="empty"><p role="alert"></p><a href="/">New session</a></div>';
    screen.querySelector("p").textContent = html.message;
  } else if (isSame && drawnPath === "/settings") keeping(() => screen, () => (screen.innerHTML = html));
  else screen.innerHTML = html;
  dispatchEvent(new Event("shown"));
  dispatchEvent(new Event("drawn"));
}

export function go(address, replace = false, state = null) {
  history[replace ? "replaceState" : "pushState"](state, "", address);
  isLeaving = true;
  return show();
}

function markPlace() {
  const here = `${location.pathname}/`;
  for (const link of document.querySelectorAll("#sidebar a")) {
    link.ariaCurrent = (link.pathname === "/" ? here === "//" : here.startsWith(`${link.pathname}/`)) ? "page" : null;
  }
  const needed = document.querySelector('#sessions [data-state="waiting"]') ? "● " : "";
  document.title = `${needed}${document.querySelector("#screen h1")?.textContent ?? "Web"} · dshconf`;
}

addEventListener("drawn", markPlace);
addEventListener("stale", show);
addEventListener("popstate", () => place() !== shown && show());
addEventListener("click", (event) => {
  const link = event.target.closest('a[href^="/"]:not([download])');
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  go(link.href);
});
