// The list of steps, and the inspector of the one that the address names.

import { attempt, byId, call } from "./api.js";
import { later, watchMore } from "./controls.js";
import { watch } from "./feed.js";
import { fill } from "./redraw.js";

export function mountTrajectory(root, signal) {
  const [rows, search, inspector] = ["rows", "search", "inspector"].map(byId);
  const base = `/s/${byId("heading").dataset.session}`;
  const selected = () => inspector.querySelector("[data-block]")?.dataset.block;
  const all = () => [...rows.querySelectorAll("a")];
  const currentRow = () =>
    all().find((row) => row.hash === location.hash) ?? rows.querySelector(`[data-block="${selected()}"]:not([href^="#e"])`);
  const laterButton = () => rows.querySelector("[data-later]");
  const atEnd = () => rows.scrollHeight - rows.scrollTop - rows.clientHeight < 40;
  let following = !location.hash && matchMedia("(min-width: 1001px)").matches; // the newest step, until the user picks one
  let behind = false;
  let listed = ""; // the search that the rows are for
  let steps = 0; // as the stream last told, which may be newer than a response
  let inspecting;
  let moving = Promise.resolve();
  let timer;

  function mark() {
    rows.querySelector("[aria-current]")?.removeAttribute("aria-current");
    currentRow()?.setAttribute("aria-current", "true");
  }

  async function draw(reveal) {
    const at = location.hash;
    root.classList.toggle("inspecting", Boolean(at));
    if (!at) return;
    const html = await call(`${base}/inspect?at=${encodeURIComponent(at.slice(1))}`);
    if (at !== location.hash || signal.aborted) return;
    inspector.querySelectorAll("[role=tabpanel]").forEach((panel) => panel.remove()); // another step's look the same
    fill(inspector, html);
    if (steps > Number(byId("step-count")?.textContent)) byId("step-count").textContent = steps;
    mark();
    if (!reveal) return;
    if (at.startsWith("#request-")) inspector.querySelector("[aria-controls=whole]").click();
    const target = at.startsWith("#e") && byId(at.slice(1));
    if (target) target.classList.add("targeted"), target.scrollIntoView({ block: "nearest" });
    if (!currentRow() && !search.value) await list(selected());
    currentRow()?.scrollIntoView({ block: "nearest" });
  }

  const inspect = (reveal) => (inspecting = attempt(null, () => draw(reveal)));

  /** The rows around a block, or else the newest. */
  async function list(around) {
    const query = search.value;
    const html = await call(`${base}/rows?${new URLSearchParams({ q: query, ...(around && { around }) })}`);
    if (query !== search.value || signal.aborted) return;
    rows.innerHTML = html;
    listed = query;
    rows.scrollTop = rows.scrollHeight;
    mark();
    if (around) currentRow()?.scrollIntoView({ block: "center" });
    watchMore();
    followNewest();
  }

  function followNewest() {
    const newest = following && all().findLast((row) => row.hash.startsWith("#step"))?.hash;
    if (!newest || newest === location.hash) return;
    history.replaceState(null, "", newest);
    inspect(false);
  }

  function listSoon(around) {
    behind = false;
    timer ??= setTimeout(() => ((timer = null), attempt(null, () => list(around?.()))), 120);
  }

  async function move(by) {
    const isBeyond = (row) => (row.dataset.block - selected()) * by > 0;
    const next = () =>
      currentRow() ? all()[all().indexOf(currentRow()) + by] : by > 0 ? all().find(isBeyond) : all().findLast(isBeyond);
    if (!all().some((row) => row.hash === location.hash)) await inspecting;
    const isAtEdge = !next() && rows.querySelector(by > 0 ? "[data-later]" : "[data-more]");
    if (isAtEdge || !currentRow() || listed !== search.value) await list(currentRow()?.dataset.block ?? selected());
    const row = location.hash ? next() : all().at(-1);
    if (row) location.replace(row.hash);
  }

  rows.scrollTop = rows.scrollHeight;
  rows.onscroll = () => {
    if (atEnd() && laterButton()) attempt(null, () => later(laterButton()));
    else if (atEnd() && behind) listSoon();
  };
  search.oninput = () => ((following = false), listSoon(() => !search.value && selected()));
  inspector.onclick = ({ target }) => target.closest("[data-deselect]") && (location.hash = "");
  addEventListener("hashchange", () => ((following = false), inspect(true)), { signal });
  if (location.hash) inspect(true);
  followNewest();
  watch((update, isNews) => {
    steps = Number(update.parts["step-count"] ?? steps);
    if (!isNews) return;
    if (`b${selected()}` in update.blocks) inspect(false);
    behind = true;
    if (atEnd() && !laterButton()) listSoon();
  });

  return (by) => (moving = moving.then(() => attempt(null, () => move(by))));
}
