// This tab's end of the stream.

import { byId, key } from "./api.js";
import { fill } from "./redraw.js";

const script = new URL("worker.js", import.meta.url);
const port = window.SharedWorker ? new SharedWorker(script).port : new Worker(script);
const drawn = new WeakMap();
let watched = {};

const subscribe = () => port.postMessage({ key: key(), session: watched.session, seen: watched.seen });

/** Follow the session that the screen shows, if any, from the event at which it was drawn. */
export function watch(onUpdate) {
  const { session, seen } = byId("heading")?.dataset ?? {};
  watched = { session, seen: Number(seen), onUpdate };
  subscribe();
}

function drawParts(parts) {
  for (const [id, html] of Object.entries(parts)) {
    const element = byId(id);
    if (!element || drawn.get(element) === html) continue;
    drawn.set(element, html);
    fill(element, html);
  }
  dispatchEvent(new Event("drawn"));
}

port.onmessage = ({ data }) => {
  if (data.state) {
    const wasLocked = !byId("locked").hidden;
    byId("offline").hidden = data.state !== "offline";
    if (data.state !== "offline") byId("locked").hidden = data.state === "online";
    if (wasLocked && data.state === "online") dispatchEvent(new Event("stale"));
  } else if (!data.session) drawParts(data.parts ?? {});
  else if (data.session !== watched.session) return;
  else if (data.stale) dispatchEvent(new Event("stale"));
  else {
    const isNews = data.seen !== watched.seen || data.busy !== (watched.busy ?? data.busy);
    Object.assign(watched, { seen: data.seen, busy: data.busy });
    watched.onUpdate?.(data, isNews);
    drawParts(data.parts);
  }
};

addEventListener("storage", (event) => event.key === "key" && subscribe());
addEventListener("pagehide", () => port.postMessage(null));
addEventListener("pageshow", (event) => event.persisted && subscribe());
