// The transcript viewer. Its state is the address, #read?task=NAME&variant=NAME&trial=N with one or two variants and
// perhaps &step=N, so a link to a view outlasts new tasks and variants.
// In a frame, the page around it holds the address and picks the theme.
const data = JSON.parse(document.getElementById("data").textContent);
const dialog = document.querySelector("dialog");
const panes = [...dialog.querySelectorAll(".pane")];
const [taskMenu, compare] = ["task", "compare"].map((id) => document.getElementById(id));
let task = 0;
let picks = []; // [variant, trial, step] for each open pane

const element = (tag, properties) => Object.assign(document.createElement(tag), properties);
const trialsOf = (variant) => data.cells[variant]?.[task] ?? [];

async function inflate(base64) {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
}

async function fill(pane, pick) {
  const trials = trialsOf(pick[0]);
  const [number, outcome, session, facts, tags = []] = trials.find((trial) => trial[0] === pick[1]) ?? trials[0] ?? [];
  pick[1] = number ?? 1;
  pane.querySelector("select").value = pick[0];
  const focused = pane.querySelector(".trials :focus");
  pane.querySelector(".trials").replaceChildren(
    ...trials.map(([each, outcome]) => {
      const properties = { textContent: each, className: outcome, title: `Trial ${each}: ${outcome}` };
      const onclick = () => (pick.splice(1, 2, each), draw());
      return element("button", { ...properties, ariaPressed: String(each === number), onclick });
    }),
  );
  if (focused) pane.querySelector(".trials [aria-pressed=true]")?.focus();
  const about = [`Trial ${number}: ${outcome}`, facts, session && `sessions/${session}.jsonl`];
  pane.querySelector("p").textContent = number ? about.filter(Boolean).join(" · ") : "";
  pane.querySelector(".steps").replaceChildren(
    ...tags.map(([tag, step]) => {
      const onclick = () => ((pick[2] = step), draw());
      return element("button", { textContent: `${data.tags[tag]}${step ? `, step ${step}` : ""}`, onclick });
    }),
  );

  const reading = pane.querySelector(".reading");
  const key = [task, pick[0], pick[1]].join();
  if (pane.shown === key) return mark(reading, pick[2]);
  pane.shown = key;
  if (Object.hasOwn(data.transcripts, session)) {
    const html = await inflate(data.transcripts[session]);
    if (pane.shown === key) reading.innerHTML = html;
  } else {
    const absent = `This transcript is not in the report. In the sweep's folder, run: dshconf show sessions/${session}.jsonl`;
    const textContent = session ? absent : number ? "No session began." : "This variant has not run this task.";
    reading.replaceChildren(element("p", { className: "quiet", textContent }));
  }
  reading.scrollTop = 0;
  mark(reading, pick[2]);
}

function mark(reading, step) {
  reading.querySelector(".marked")?.classList.remove("marked");
  const block = step && reading.querySelector(`[data-step="${step}"]`);
  if (!block) return;
  for (let fold = block.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
  block.classList.add("marked");
  block.scrollIntoView();
}

function setAddress(hash) {
  history.replaceState(null, "", hash);
  if (parent !== window) parent.postMessage({ hash, path: location.pathname }, "*");
}

function draw() {
  if (!taskMenu.length) {
    for (const [index, name] of data.tasks.entries()) taskMenu.add(new Option(name, index));
    for (const menu of dialog.querySelectorAll(".pane select"))
      for (const [index, title] of data.titles.entries()) menu.add(new Option(`${index + 1}. ${title}`, index));
  }
  taskMenu.value = task;
  compare.ariaPressed = String(picks.length > 1);
  panes.forEach((pane, index) => {
    pane.hidden = !picks[index];
    if (picks[index]) fill(pane, picks[index]);
  });
  const names = picks.flatMap(([variant, trial]) => [["variant", data.variants[variant]], ["trial", trial]]);
  if (picks[0][2]) names.push(["step", picks[0][2]]);
  setAddress(`#read?${new URLSearchParams([["task", data.tasks[task]], ...names])}`);
  if (!dialog.open) dialog.showModal();
}

// A trial with the other outcome, in another variant if there is one. An error is no outcome.
function rival([variant, number]) {
  const passed = trialsOf(variant).find((trial) => trial[0] === number)?.[1] === "passed";
  const order = new Set([data.baselines[variant] ?? 0, ...data.variants.keys()].filter((other) => other !== variant));
  const others = [...order, variant].flatMap((other) =>
    trialsOf(other).filter(([each]) => other !== variant || each !== number).map(([each, outcome]) => [other, each, outcome]),
  );
  const opposite = others.find(([, , outcome]) => (passed ? ["failed", "partial"] : ["passed"]).includes(outcome));
  return (opposite ?? others.find(([, , outcome]) => outcome !== "error") ?? others[0] ?? [variant, number]).slice(0, 2);
}

function follow() {
  const missing = document.getElementById("missing");
  missing.hidden = true;
  if (!location.hash.startsWith("#read?")) return;
  const names = new URLSearchParams(location.hash.slice("#read?".length));
  const place = data.tasks.indexOf(names.get("task"));
  const named = names.getAll("variant").slice(0, 2).map((name, index) => [data.variants.indexOf(name), Number(names.getAll("trial")[index])]);
  missing.hidden = place >= 0 && named.length > 0 && named.every(([variant]) => variant >= 0);
  if (!missing.hidden) return dialog.close();
  named[0][2] = Number(names.get("step"));
  [task, picks] = [place, named];
  draw();
}

document.querySelector(".grid").addEventListener("click", ({ target }) => {
  const cell = target.closest("button")?.parentElement;
  if (!cell) return;
  [task, picks] = [cell.parentElement.sectionRowIndex, [[cell.cellIndex - 1]]];
  draw();
});
panes.forEach((pane, index) => {
  pane.querySelector("select").onchange = ({ target }) => ((picks[index] = [Number(target.value), picks[index][1]]), draw());
});
taskMenu.onchange = () => ((task = Number(taskMenu.value)), picks.forEach((pick) => pick.splice(2)), draw());
compare.onclick = () => ((picks = picks.length > 1 ? [picks[0]] : [picks[0], rival(picks[0])]), draw());
document.getElementById("close").onclick = () => dialog.close();
dialog.addEventListener("click", ({ target }) => target === dialog && dialog.close());
dialog.onclose = () => dialog.open || setAddress("#tasks");
addEventListener("hashchange", follow);
addEventListener("message", ({ source, data: { theme, hash } }) => {
  if (source !== parent) return;
  if (theme !== undefined) document.documentElement.style.colorScheme = theme;
  if (hash && hash !== location.hash) location.replace(hash);
});
follow();
