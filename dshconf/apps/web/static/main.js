// Starts the page, gives each screen its behaviour, and handles the keyboard.

import { byId } from "./api.js";
import { mountChanges } from "./changes.js";
import { mountComposer } from "./composer.js";
import { mountComposition } from "./composition.js";
import { watchMore } from "./controls.js";
import { mountConversation } from "./conversation.js";
import { mountPlan } from "./experiments.js";
import { watch } from "./feed.js";
import { mountReport } from "./report.js";
import { go, show } from "./router.js";
import { mountFollowing } from "./sweeps.js";
import { mountTrajectory } from "./trajectory.js";

const find = (selector) => document.querySelector(selector);
let screen;
let step;

addEventListener("shown", () => {
  screen?.abort();
  screen = new AbortController();
  const [conversation, trajectory, composer] = [".conversation", ".trajectory", "[data-composer]"].map(find);
  if (composer) mountComposer(composer, screen.signal);
  if (conversation) step = mountConversation(conversation, screen.signal);
  else step = trajectory ? mountTrajectory(trajectory, screen.signal) : watch();
  if (byId("files")) mountChanges(byId("files"), screen.signal);
  if (find("[data-composition]")) mountComposition(find("[data-composition]"), screen.signal);
  if (find("[data-plan]")) mountPlan(find("[data-plan]"), screen.signal);
  if (find("[data-follow]")) mountFollowing(find("[data-follow]"), screen.signal);
  if (find("#report iframe")) mountReport(find("#report iframe"), screen.signal);
  watchMore();
  find("#screen [autofocus]")?.focus();
});

const view = (index) => () => document.querySelectorAll(".bar .tabs > *")[index]?.click();
const keys = new Map([
  ["j", () => step?.(1)],
  ["k", () => step?.(-1)],
  ["n", () => go("/")],
  ["i", () => find("[data-composer] textarea")?.focus()],
  ["r", () => document.body.classList.toggle("hide-reasoning")],
  ["x", () => find("[aria-controls=raw][aria-selected=false], [aria-controls=happened][aria-selected=false]:has(~ [aria-controls=raw][aria-selected=true])")?.click()],
  ["?", () => byId("keys").togglePopover()],
  ["1", view(0)],
  ["2", view(1)],
  ["3", view(2)],
  ["4", view(3)],
]);

addEventListener("keydown", (event) => {
  if (event.key === "." && (event.ctrlKey || event.metaKey)) return find(".busy [data-stop]")?.click();
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, textarea, select, dialog")) return;
  if (event.key === "/") {
    const box = find("[type=search], [data-composer] textarea");
    box?.focus();
    if (box?.type === "textarea") return; // the slash is typed there
  } else if (keys.has(event.key)) keys.get(event.key)();
  else return;
  event.preventDefault();
});

const applyTheme = () => (document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "");
find("[data-theme-switch]").onclick = () => {
  if (localStorage.getItem("theme")) localStorage.removeItem("theme");
  else localStorage.setItem("theme", matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark");
  applyTheme();
};
addEventListener("storage", applyTheme);
applyTheme();

const given = find("meta[name=key]");
if (given) localStorage.setItem("key", given.content);
given?.remove();
if (new URLSearchParams(location.search).has("token")) history.replaceState(null, "", location.pathname + location.hash);
show();
