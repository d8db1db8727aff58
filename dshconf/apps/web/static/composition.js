// The composition screen. Its fields and switches are the state, and all else is drawn from them.

import { attempt, byId, call } from "./api.js";
import { copy, fields } from "./controls.js";
import { stored } from "./drafts.js";
import { fill } from "./redraw.js";
import { go } from "./router.js";

export function mountComposition(form, signal) {
  const saved = stored(sessionStorage, form.dataset.composition);
  const result = byId("result");
  const { overrides } = form.elements;
  let { switched = {}, ...values } = saved.get() ?? {};
  let asked; // the state of the newest request
  let drawing;

  function save() {
    const state = { ...fields(form), switched };
    saved.set(state);
    return state;
  }

  async function draw(state) {
    const isNewest = () => asked === JSON.stringify(state) && !signal.aborted;
    form.ariaBusy = "true";
    const html = await call(form.dataset.composition, state).catch((error) => error);
    if (!isNewest()) return;
    const failed = html instanceof Error;
    form.ariaBusy = null;
    form.querySelector(":scope > .problem").textContent = failed ? html.message : "";
    result.classList.toggle("outdated", failed);
    if (failed) asked = undefined;
    else fill(result, html);
    byId("command").textContent = outcome()?.command ?? "";
  }

  const outcome = () => result.querySelector(":not(.outdated) > [data-command]")?.dataset;

  /** Resolves when the page shows what the form now holds. */
  async function update() {
    const state = structuredClone(save());
    if (asked !== JSON.stringify(state)) {
      asked = JSON.stringify(state);
      drawing = draw(state);
    }
    for (let awaited; awaited !== drawing; ) await (awaited = drawing);
  }

  for (const [name, value] of Object.entries(values)) form.elements[name].value = value;
  form.oninput = ({ target }) => {
    if (target.dataset.switch) switched[target.dataset.switch] = target.checked;
    save();
  };
  form.onchange = update;
  overrides.addEventListener("keydown", (event) => event.key === "Enter" && update());
  form.onclick = ({ target: { name, dataset } }) =>
    attempt(null, async () => {
      if (dataset.override) overrides.value = `${overrides.value} ${dataset.override}`.trim();
      else if (dataset.unswitch) delete switched[dataset.unswitch];
      else if (name === "reset-all") (switched = {}), form.reset();
      else if (name !== "copy" && name !== "start") return;
      await update();
      if (name === "copy" && outcome()) await copy(byId("command"));
      if (name === "start" && outcome()) await go("/", false, { choices: JSON.parse(outcome().choices) });
    });
  update();
}
