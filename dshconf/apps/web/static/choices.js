// The folder, the pickers and the overrides of a new session.

import { call } from "./api.js";
import { fields } from "./controls.js";
import { stored } from "./drafts.js";

/**
 * The settings last until the session starts, and its folder as long as the tab. Those that came from the
 * composition screen belong to this one entry of the history. Returns what to call when the session has started.
 */
export function mountChoices(form) {
  const inHistory = { get: () => history.state.choices, set: (choices) => history.replaceState({ choices }, "") };
  const inTab = stored(sessionStorage, "choices");
  const kept = history.state?.choices ? inHistory : inTab;
  let loads = 0;

  function choices() {
    const { text, ...rest } = fields(form);
    return rest;
  }

  /** An empty picker names what the session would get, which the other fields and the folder's project can change. */
  async function nameDefaults() {
    const mine = ++loads;
    const names = await call("/defaults", choices()).catch(() => ({})); // sending says what is wrong
    if (mine !== loads) return;
    for (const select of form.querySelectorAll("select")) if (!select.value) select.options[0].text = names[select.name] || "default";
  }

  for (const [name, value] of Object.entries(kept.get() ?? {})) form.elements[name].value = value;
  if (kept.get()) nameDefaults();
  form.querySelector("details").open = Boolean(form.elements.overrides.value);
  form.oninput = ({ target }) => target.name in choices() && kept.set(choices());
  form.onchange = ({ target }) => target.name in choices() && nameDefaults();
  return () => inTab.set({ workspace: form.elements.workspace.value });
}
