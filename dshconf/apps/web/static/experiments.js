// The form of a new experiment. Start runs the very command that the page shows.

import { attempt, byId, call, newId } from "./api.js";
import { copy, fields, obey } from "./controls.js";
import { stored } from "./drafts.js";

const PAUSE = 200; // ms after a key, before the command is asked for

export const storedPlan = (kind) => stored(sessionStorage, `plan:${kind}`);

export function mountPlan(page, signal) {
  const [own, agent, launch] = page.querySelectorAll("form");
  const [saved, composition] = [storedPlan(page.dataset.plan), stored(sessionStorage, "/composition")];
  const [command, lacking, estimate] = ["command", "lacking", "estimate"].map(byId);
  const problem = launch.querySelector(".problem");
  let entered; // the agent's fields, once the user has left them: composing may run what a half-typed override names
  let isEntered; // false while a field is being typed in
  let refusal; // why there is no command
  let asked, drawing, typing, estimated, estimating;

  function addPair([key, values] = ["", ""]) {
    const pair = byId("pair").content.firstElementChild.cloneNode(true);
    const [first, second] = pair.querySelectorAll("input");
    [first.value, second.value] = [key, values];
    first.oninput = () => (second.placeholder = [...first.list.options].find(({ value }) => value === first.value)?.dataset.values || "a,b");
    byId("varied").append(pair);
    first.oninput();
    return first;
  }

  function save() {
    const varied = [...own.querySelectorAll(".pair")].map((pair) => [...pair.querySelectorAll("input")].map(({ value }) => value));
    saved.set({ ...fields(own), varied });
    composition.set({ ...composition.get(), ...fields(agent) });
  }

  async function draw(state) {
    const answer = await call("/experiments/command", JSON.parse(state)).catch((error) => error);
    if (asked !== state || signal.aborted) return;
    if (answer instanceof Error) asked = undefined;
    problem.textContent = answer.message ?? "";
    refusal = answer.message ?? answer.lacking;
    command.textContent = answer.command ?? "";
    lacking.textContent = answer.lacking ?? "";
    estimate.classList.toggle("outdated", estimated !== command.textContent);
  }

  /** Resolves when the page shows the command for what the form now holds. */
  async function update() {
    clearTimeout(typing);
    const state = JSON.stringify({ ...saved.get(), composition: entered, kind: page.dataset.plan, fresh: page.dataset.fresh });
    if (asked !== state) drawing = draw((asked = state));
    for (let awaited; awaited !== drawing; ) await (awaited = drawing);
  }

  /** One at a time, and only that of the shown command is kept. */
  async function updateEstimate() {
    if (estimating) return;
    estimating = true;
    while (!signal.aborted && estimated !== command.textContent) {
      const wanted = command.textContent;
      estimate.textContent = wanted && "Estimating…";
      estimate.className = "quiet";
      const answer = wanted && (await call("/experiments/estimate", { command: wanted }).catch((error) => error));
      estimated = wanted;
      estimate.className = answer instanceof Error ? "problem" : "";
      if (answer instanceof Error) estimate.textContent = answer.message;
      else estimate.innerHTML = answer;
      estimate.classList.toggle("outdated", wanted !== command.textContent);
      if (!isEntered) break;
    }
    estimating = false;
  }

  async function enter() {
    save();
    [entered, isEntered] = [composition.get(), true];
    await update();
  }

  async function start(button) {
    if (button.ariaBusy) return;
    if (!command.textContent) throw new Error(refusal);
    button.ariaBusy = "true";
    const answer = await call("/experiments/start", { command: command.textContent }, newId()).finally(() => (button.ariaBusy = null));
    if (!signal.aborted) await obey(answer);
  }

  const { varied, ...values } = saved.get() ?? {};
  for (const [form, given] of [[own, values], [agent, composition.get() ?? {}]]) {
    for (const field of form.querySelectorAll("input[name], select")) {
      if (field.type === "checkbox") field.checked = field.name in given;
      else field.value = given[field.name] ?? field.value;
    }
  }
  if (byId("varied")) for (const pair of varied?.length ? varied : [undefined]) addPair(pair);
  page.oninput = () => {
    save();
    isEntered = false;
    clearTimeout(typing);
    typing = setTimeout(update, PAUSE);
  };
  page.onchange = () => enter().then(updateEstimate);
  page.onkeydown = ({ key, target }) => key === "Enter" && target.matches("input") && page.onchange();
  page.onclick = async ({ target }) => {
    const button = target.closest("button");
    if (button?.name === "pair") return addPair().focus();
    if (button?.name === "drop") button.closest(".pair").remove();
    if (!button) return;
    await enter();
    if (button.name === "start") return attempt(button, () => start(button));
    if (button.name === "copy" && command.textContent) return attempt(null, () => copy(command));
    if (button.name === "estimate") estimated = undefined;
    updateEstimate();
  };
  signal.addEventListener("abort", () => clearTimeout(typing));
  page.onchange();
}
