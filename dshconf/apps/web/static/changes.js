// Keeps the list of a session's changes up to date.

import { attempt, call } from "./api.js";
import { watch } from "./feed.js";
import { fill } from "./redraw.js";

const PAUSE = 1500; // ms between two readings, each of which scans the workspace

export function mountChanges(list, signal) {
  let reading = false;
  let behind = false;
  let shown;

  async function read() {
    behind = true;
    if (reading) return;
    reading = true;
    while (behind && !signal.aborted) {
      behind = false;
      await attempt(null, async () => {
        const html = await call(location.pathname.replace(/changes$/, "files"));
        if (html !== shown && !signal.aborted) fill(list, (shown = html));
      });
      await new Promise((done) => setTimeout(done, PAUSE));
    }
    reading = false;
  }

  watch((update, isNews) => isNews && read());
  addEventListener("changed", read, { signal });
  addEventListener("focus", read, { signal }); // the user may have edited, or rewound in a terminal
}
