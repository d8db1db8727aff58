// The message box: its draft, its images and its commands.

import { attempt, byId, call, newId } from "./api.js";
import { mountChoices } from "./choices.js";
import { fields, obey } from "./controls.js";
import { stored, storedImages } from "./drafts.js";

export function mountComposer(form, signal) {
  const box = form.elements.text;
  const picker = form.querySelector("[type=file]");
  const slot = `draft:${form.dataset.draft}`;
  const [draft, draftImages] = [stored(localStorage, slot), storedImages(slot)];
  const unconfirmed = stored(localStorage, `sent:${form.dataset.draft}`); // a message that may have arrived, with its id
  const commands = form.dataset.commands && commandMenu(form, box, changed);
  const forgetChoices = form.elements.workspace && mountChoices(form);
  const question = () => document.querySelector("[data-question]")?.dataset.question;
  const usualPlaceholder = box.placeholder;
  const complain = (text) => (form.querySelector(".problem").textContent = text);
  const cannotKeep = () => complain("This browser has no room for the draft, so a reload would lose it.");
  let images = [];

  function fit() {
    box.style.height = "auto";
    box.style.height = `${box.scrollHeight}px`;
  }

  function changed() {
    fit();
    try {
      draft.set(box.value);
    } catch {
      cannotKeep();
    }
  }

  function drawImages() {
    const buttons = images.map((image) => {
      const button = Object.assign(document.createElement("button"), { type: "button", ariaLabel: "Remove this image" });
      button.append(Object.assign(new Image(), { alt: "", src: `data:${image.media_type};base64,${image.data}` }));
      button.onclick = () => setImages(images.filter((other) => other !== image));
      return button;
    });
    form.querySelector(".pictures").replaceChildren(...buttons);
  }

  function setImages(next) {
    draftImages.set((images = next)).catch(cannotKeep);
    drawImages();
  }

  async function restore() {
    box.value = draft.get() ?? "";
    fit();
    const before = images;
    const kept = await draftImages.get().catch(() => images);
    if (images === before) images = kept;
    drawImages();
  }

  function attach(files, event) {
    if (files.length) event?.preventDefault();
    const fits = (file) => picker.accept.split(",").includes(file.type);
    const refused = [...files].filter((file) => !fits(file)).map((file) => file.name).join(", ");
    complain(refused && `Not attached: ${refused}. Only PNG, JPEG, GIF and WebP images can be; put other files in the project folder, and name them.`);
    for (const file of [...files].filter(fits)) {
      const reader = new FileReader();
      reader.onload = () => setImages([...images, { media_type: file.type, data: reader.result.split(",")[1] }]);
      reader.onerror = () => complain(`${file.name} cannot be read.`);
      reader.readAsDataURL(file);
    }
  }

  // The box empties at once, so that the next message can be typed, and gets the text back if it is refused.
  async function send(more) {
    const message = { ...fields(form), images, answers: question(), ...more };
    if (!message.text.trim() && !images.length) return;
    const gist = JSON.stringify([message.text.length, message.text.slice(0, 1000), images.map(({ data }) => data.length)]);
    const id = unconfirmed.get()?.gist === gist ? unconfirmed.get().id : newId();
    box.value = "";
    setImages([]);
    changed();
    if (byId("output")) byId("output").hidden = true;
    dispatchEvent(new Event("sent"));
    const answer = await call(form.dataset.composer, message, id).catch((error) => {
      box.value = [message.text, box.value].filter(Boolean).join("\n");
      setImages([...message.images, ...images]);
      changed();
      unconfirmed.set({ gist, id });
      throw error;
    });
    unconfirmed.set(null);
    if (forgetChoices) forgetChoices();
    await obey(answer);
  }

  form.querySelector("[data-attach]").onclick = () => picker.click();
  picker.onchange = () => (attach(picker.files), (picker.value = ""));
  box.onpaste = (event) => event.clipboardData.getData("text/plain") || attach(event.clipboardData.files, event);
  form.ondragover = (event) => event.preventDefault();
  form.ondrop = (event) => attach(event.dataTransfer.files, event);
  form.onsubmit = ({ submitter }) => attempt(form, () => send({ queue: submitter?.name === "queue" }));
  box.addEventListener("input", changed);
  box.onkeydown = (event) => {
    if (event.isComposing || event.keyCode === 229) return; // the key belongs to an input method
    if (commands?.(event)) return event.preventDefault();
    if (event.key === "Escape") box.blur();
    if (event.key !== "Enter" || event.shiftKey) return;
    event.preventDefault();
    attempt(form, () => send({ queue: event.altKey }));
  };
  addEventListener("storage", (event) => event.key?.startsWith(slot) && restore(), { signal });
  addEventListener("drawn", () => (box.placeholder = question() ? "Your answer" : usualPlaceholder), { signal });
  restore();
  if (matchMedia("(hover: hover)").matches) box.focus();
}

/** Lists the commands that begin with what is typed. Returns a key handler, which says whether it took the key. */
function commandMenu(form, box, changed) {
  const menu = form.querySelector(".commands");
  const offered = () => [...menu.children].filter((option) => !option.hidden);
  let chosen = 0;
  let isNaming = false;

  function draw() {
    for (const option of menu.children) option.hidden = !option.dataset.command.startsWith(box.value);
    menu.hidden = !box.value || !offered().length;
    offered().forEach((option, index) => (option.ariaSelected = String(index === chosen)));
    offered()[chosen]?.scrollIntoView({ block: "nearest" });
    box.setAttribute("aria-activedescendant", menu.hidden ? "" : offered()[chosen].id);
  }

  function take(option) {
    box.value = `${option.dataset.command} `;
    box.focus();
    changed();
    draw();
  }

  box.addEventListener("input", () =>
    attempt(form, async () => {
      const isNew = !isNaming; // each command asks afresh, since files and servers add to the list
      isNaming = /^\/[\w:-]*$/.test(box.value);
      if (isNaming && (isNew || box.value === "/")) {
        menu.innerHTML = await call(form.dataset.commands);
      }
      chosen = 0;
      draw();
    }),
  );
  menu.onclick = ({ target }) => target.closest("[role=option]") && take(target.closest("[role=option]"));
  return ({ key }) => {
    if (menu.hidden) return false;
    const [options, move] = [offered(), { ArrowDown: 1, ArrowUp: -1 }[key]];
    if (move) {
      chosen = (chosen + move + options.length) % options.length;
      draw();
    } else if (key === "Tab" || (key === "Enter" && options[chosen].dataset.command !== box.value)) take(options[chosen]);
    else {
      menu.hidden = key === "Escape" || key === "Enter";
      return key === "Escape";
    }
    return true;
  };
}
