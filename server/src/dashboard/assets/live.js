// Keeps a page fresh: it is fetched again, and each part marked `data-live` that has changed is replaced.
import { holdNewControls, identity, isSubmitting } from "./actions.js";

const PERIOD_MS = 3000;
const FOCUSABLE = "a[href], button, input, summary";
const parts = (page) => [...page.querySelectorAll("[data-live]")];
const served = new Map(parts(document).map((part) => [part.id, part.outerHTML]));

function localise(root) {
  for (const element of root.querySelectorAll("time")) {
    const time = new Date(element.dateTime);
    const today = time.toDateString() === new Date().toDateString();
    element.title = time.toString();
    element.textContent = time.toLocaleString([], today ? { timeStyle: "medium" } : { dateStyle: "medium", timeStyle: "short" });
  }
}

function isInUse(part) {
  const selection = getSelection();
  return isSubmitting() || part.querySelector(":checked, :active") || (!selection.isCollapsed && selection.containsNode(part, true));
}

// The reader's place is kept: the focus, what is unfolded, and how far tables are scrolled.
function replace(old, fresh) {
  const all = (part, selector) => [...part.querySelectorAll(selector)];
  const focused = old.contains(document.activeElement) && identity(document.activeElement);
  const kept = [["details", "open"], [".wide", "scrollLeft"]].map(([selector, property]) => (
    [selector, property, all(old, selector).map((element) => element[property])]
  ));
  localise(fresh);
  old.replaceWith(fresh);
  for (const [selector, property, values] of kept) {
    all(fresh, selector).slice(0, values.length).forEach((element, index) => { element[property] = values[index]; });
  }
  all(fresh, FOCUSABLE).find((element) => identity(element) === focused)?.focus({ preventScroll: true });
}

async function fetchAndReplace() {
  const answer = await fetch(location.href).catch(() => null);
  if (answer?.status === 401 || answer?.status === 404) location.reload();
  const text = answer?.ok && (await answer.text().catch(() => null));
  document.getElementById("offline").hidden = Boolean(text);
  for (const fresh of parts(new DOMParser().parseFromString(text || "", "text/html"))) {
    const old = document.getElementById(fresh.id);
    if (old && served.get(fresh.id) !== fresh.outerHTML && !isInUse(old)) {
      served.set(fresh.id, fresh.outerHTML);
      replace(old, fresh);
    }
  }
  holdNewControls();
}

let running = false;
let wanted = false;

// Calls that come during one refresh make one more.
export async function refresh() {
  wanted = true;
  if (running) return;
  running = true;
  try {
    while (wanted) {
      wanted = false;
      await fetchAndReplace();
      await new Promise((resume) => setTimeout(resume, 200));
    }
  } finally {
    running = false;
  }
}

function poll() {
  if (served.size > 0 && !document.hidden && !document.querySelector("[data-settled]")) refresh();
}

localise(document);
holdNewControls();
setInterval(poll, PERIOD_MS);
document.addEventListener("visibilitychange", poll);
document.addEventListener("change", ({ target }) => {
  if (target.id !== "all") return;
  for (const box of target.form.querySelectorAll("[name=job]")) box.checked = target.checked;
});
