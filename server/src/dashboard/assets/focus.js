// Keeps the keyboard's place when an action loads the page again, or a part of it is replaced.
// Controls that stand in for each other, as Pause and Resume do, have the same `data-focus`.
const FOCUSABLE = "a[href], button, input, select, summary, [data-focus]";

export const identity = (element) => [element.tagName, element.id, element.getAttribute("href"), element.name, element.value].join();
const role = (element) => element.dataset.focus ?? element.dataset.near ?? identity(element);
const find = (root, test) => [...root.querySelectorAll(FOCUSABLE)].find(test);

// Returns a function that puts the focus, if it is in `old`, in the same place of the part that replaces it.
export function holdFocus(old) {
  const focused = document.activeElement;
  if (!old.contains(focused)) return () => {};
  const [wanted, wantedRole] = [identity(focused), role(focused)];
  return (fresh) => {
    let target = find(fresh, (element) => identity(element) === wanted);
    if (!target) {
      // Not on what took its place, where the next Enter would do the opposite of what was meant.
      target = find(fresh, (element) => role(element) === wantedRole)?.parentElement ?? fresh;
      target.tabIndex = -1;
      target.dataset.near = wantedRole;
    }
    target.focus({ preventScroll: true });
  };
}

const remember = (element) => sessionStorage.setItem("focus", role(element));
document.addEventListener("submit", ({ target, submitter }) => {
  const used = target.contains(document.activeElement) ? document.activeElement : submitter;
  if (used) remember(used);
});
document.addEventListener("click", ({ target }) => target.matches("a[data-focus]") && remember(target));

const remembered = sessionStorage.getItem("focus");
sessionStorage.removeItem("focus");
const main = document.getElementById("content");
if (remembered && !document.querySelector("[autofocus]")) find(main, (element) => role(element) === remembered)?.focus();
