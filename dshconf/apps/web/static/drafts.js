// What the user has entered and not sent yet, kept across reloads.

/** The value of a name in localStorage or sessionStorage. An empty one is removed. */
export const stored = (storage, name) => ({
  get: () => JSON.parse(storage.getItem(name)),
  set: (value) => (value ? storage.setItem(name, JSON.stringify(value)) : storage.removeItem(name)),
});

const settled = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

let database;
async function table(mode) {
  const onupgradeneeded = ({ target }) => target.result.createObjectStore("images");
  database ??= settled(Object.assign(indexedDB.open("drafts"), { onupgradeneeded }));
  return (await database).transaction("images", mode).objectStore("images");
}

/** Images are too large for localStorage, which only tells the other tabs that they changed. */
export const storedImages = (name) => ({
  get: async () => (await settled((await table("readonly")).get(name))) ?? [],
  async set(images) {
    const rows = await table("readwrite");
    await settled(images.length ? rows.put(images, name) : rows.delete(name));
    stored(localStorage, `${name}:images`).set(images.length && Date.now());
  },
});
