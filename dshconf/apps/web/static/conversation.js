// Keeps the conversation up to date, and follows its end until the reader scrolls away.

import { byId } from "./api.js";
import { stored } from "./drafts.js";
import { watch } from "./feed.js";
import { keeping, parsed } from "./redraw.js";
import { go } from "./router.js";

const indexOf = (id) => Number(id.slice(1));

/** What is typed in a question's card outlasts a reload, for as long as the card waits. */
function keepAnswers(asks, signal) {
  const kept = stored(localStorage, `answers:${byId("heading").dataset.session}`);
  const fields = () => [...asks.querySelectorAll("input[id]")];
  for (const field of fields()) field.value = kept.get()?.[field.id] ?? "";
  asks.oninput = ({ target }) => kept.set({ ...kept.get(), [target.id]: target.value });
  addEventListener("drawn", () => fields().length || kept.set(null), { signal });
}

export function mountConversation(root, signal) {
  const [log, blocks, latest] = ["log", "blocks", "latest"].map(byId);
  const drawn = new Map();
  let following = !location.hash;
  let lastTop = 0;

  function settle() {
    if (following) log.scrollTop = log.scrollHeight;
    lastTop = log.scrollTop;
    latest.hidden = following;
  }

  function follow() {
    following = true;
    settle();
  }

  function drawBlock(id, html) {
    if (drawn.get(id) === html) return;
    drawn.set(id, html);
    if (drawn.size > 8) drawn.delete(drawn.keys().next().value);
    if (byId(id)) return keeping(() => byId(id), () => byId(id).replaceWith(parsed(html)));
    const before = [...blocks.children].findLast((block) => block.id && indexOf(block.id) < indexOf(id));
    if (before) before.after(parsed(html));
    else if (!blocks.querySelector("[data-more]")) blocks.prepend(parsed(html));
  }

  keepAnswers(byId("asks"), signal);
  if (location.hash) {
    const target = byId(location.hash.slice(1));
    if (!target) return void go(`${location.pathname}/trajectory${location.hash}`, true);
    target.scrollIntoView();
  }
  log.onscroll = () => {
    const atEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 24;
    following = atEnd || (following && log.scrollTop >= lastTop);
    lastTop = log.scrollTop;
    latest.hidden = following;
  };
  latest.onclick = follow;
  addEventListener("sent", follow, { signal });
  const resized = new ResizeObserver(settle);
  for (const element of [log, log.firstElementChild]) resized.observe(element);
  signal.onabort = () => resized.disconnect();
  settle();
  watch((update) => {
    root.classList.toggle("busy", update.busy);
    for (const [id, html] of Object.entries(update.blocks)) drawBlock(id, html);
  });

  return (by) => {
    const edge = log.getBoundingClientRect().top;
    const steps = [...blocks.querySelectorAll("[data-step]")];
    const offset = (step) => step.getBoundingClientRect().top - edge;
    const next = by > 0 ? steps.find((step) => offset(step) > 2) : steps.findLast((step) => offset(step) < -2);
    if (next) log.scrollTop += offset(next);
  };
}
