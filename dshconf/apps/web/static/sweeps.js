// The list of experiments and the page of one, which follow their folders.

import { byId, call } from "./api.js";
import { storedPlan } from "./experiments.js";
import { fill, parsed } from "./redraw.js";
import { go } from "./router.js";

const EVERY = 1000; // ms, or longer where the server would spend over a fifth of its time on it

/** The grid's rows are redrawn one by one, so that it keeps its scroll and the focus. */
function redraw(element, html) {
  const [old, fresh] = [element.querySelector("#run-table"), parsed(html)];
  const table = fresh.querySelector("#run-table");
  if (!(old && table)) return fill(element, html);
  fill(old, table.innerHTML);
  const focused = document.activeElement.id;
  for (const child of [...element.children]) if (child !== old) child.remove();
  const others = [...fresh.children];
  old.before(...others.slice(0, others.indexOf(table)));
  old.after(...others.slice(others.indexOf(table) + 1));
  byId(focused)?.focus({ preventScroll: true });
}

function showReport(address) {
  const frame = document.querySelector("#report iframe");
  if (!frame || (frame.getAttribute("src") ?? "") === address) return;
  frame.hidden = byId("download").hidden = !address;
  frame.src = byId("download").href = address;
}

export function mountFollowing(screen, signal) {
  const drawn = {};
  let page = 0;
  let loads = 0;
  let timer, pressed;

  async function update() {
    clearTimeout(timer);
    const [mine, began] = [++loads, performance.now()];
    const query = new URLSearchParams({ page, q: byId("run-filter")?.value ?? "" });
    const answer = document.hidden ? null : await call(`${screen.dataset.follow}?${query}`).catch((error) => error);
    if (mine !== loads || signal.aborted) return;
    timer = setTimeout(update, Math.max(EVERY, 4 * (performance.now() - began)));
    if (answer?.message?.startsWith("there is no sweep")) return dispatchEvent(new Event("stale"));
    if (!answer?.parts || pressed) return; // a click is lost if its element is replaced before its end
    for (const [id, html] of Object.entries(answer.parts)) if (drawn[id] !== html) redraw(byId(id), (drawn[id] = html));
    showReport(answer.report ?? "");
  }

  screen.onclick = ({ target }) => {
    const { dataset } = target.closest("[data-page], [data-suite]") ?? {};
    if (dataset?.page) (page = dataset.page), update();
    if (dataset?.suite) storedPlan("sweep").set({ ...storedPlan("sweep").get(), suite: dataset.suite }), go("/composition/sweep");
  };
  screen.oninput = ({ target }) => target.id === "run-filter" && ((page = 0), update());
  for (const name of ["pointerdown", "pointerup", "pointercancel", "contextmenu"]) addEventListener(name, () => (pressed = name === "pointerdown"), { signal });
  addEventListener("changed", update, { signal });
  document.addEventListener("visibilitychange", update, { signal });
  signal.addEventListener("abort", () => clearTimeout(timer));
  timer = setTimeout(update, EVERY);
}
