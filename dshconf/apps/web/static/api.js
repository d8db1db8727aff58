// Requests to the server. Each carries the key, which only this origin can read.

export const byId = (id) => document.getElementById(id);
export const key = () => localStorage.getItem("key") ?? "";

const RETRIES = [300, 1000]; // ms before each further attempt

export const newId = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/** The server does an action once for each id in `once`, so one with an id is repeated when no response comes. */
export async function fetched(path, body, once) {
  const post = body && { method: "POST", body: JSON.stringify(body) };
  const ask = () => fetch(`/api${path}`, { headers: { "x-key": key(), "x-once": once ?? "" }, ...post }).catch(() => null);
  let response = await ask();
  for (const wait of once ? RETRIES : []) response ??= await new Promise((done) => setTimeout(done, wait)).then(ask);
  if (!response) throw new Error("The server cannot be reached.");
  if (response.ok) return response;
  if (response.status === 401) byId("locked").hidden = false;
  const answer = await response.json().catch(() => ({}));
  throw new Error(answer.error ?? `The server answered ${response.status}; its terminal may say more.`);
}

/** A GET, or with a body a POST. Gives HTML as text, and JSON as an object. */
export async function call(path, body, once) {
  const response = await fetched(path, body, once);
  return response.headers.get("content-type").includes("json") ? response.json() : response.text();
}

let fading;
export function toast(text) {
  byId("toast").textContent = text;
  clearTimeout(fading);
  fading = setTimeout(() => (byId("toast").textContent = ""), 4000 + 40 * text.length);
}

/** Runs the work, and shows its failure in the element's form or else as a toast. */
export async function attempt(element, work) {
  const problem = element?.closest("form")?.querySelector(".problem[role=alert]");
  if (problem) problem.textContent = "";
  try {
    await work();
  } catch (error) {
    if (problem) problem.textContent = error.message;
    else toast(error.message);
  }
}
