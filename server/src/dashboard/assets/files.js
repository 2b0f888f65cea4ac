// The files that each field of the form holds. An entry has a `name`, and a `file` that is yet to
// be uploaded or the `blob` of one that has been.
const held = new Map();

export const chosen = (name) => held.get(name) ?? [];

export function choose(name, entries) {
  held.set(name, entries);
  const list = document.getElementById(`${name}-files`);
  list.replaceChildren(...entries.map((entry) => {
    const [item, remove] = [document.createElement("li"), document.createElement("button")];
    Object.assign(remove, { type: "button", textContent: "Remove", ariaLabel: `Remove ${entry.name}` });
    remove.addEventListener("click", () => choose(name, chosen(name).filter((other) => other !== entry)));
    item.append(entry.name, remove);
    return item;
  }));
  list.dispatchEvent(new Event("input", { bubbles: true }));
}

for (const input of document.querySelectorAll("input[type=file]")) {
  const take = () => {
    const added = [...input.files].map((file) => ({ name: file.name, file }));
    if (added.length === 0) return;
    const kept = input.multiple ? chosen(input.name).filter(({ name }) => added.every((entry) => entry.name !== name)) : [];
    choose(input.name, [...kept, ...added]);
    input.value = "";
  };
  input.addEventListener("change", take);
  take();
}
