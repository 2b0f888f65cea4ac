// Keeps a page fresh: it is fetched again, and each part marked `data-live` that has changed is replaced.
// Whenever that cannot be done, a banner says so.
import { holdNewControls, isSubmitting } from "./actions.js";
import { holdFocus } from "./focus.js";

const PERIOD_MS = 3000;
// An answer that takes longer counts as none, though it is still waited for.
const LATE_MS = 4000;
const GIVE_UP_MS = 30000;
const SILENT = "The coordinator does not answer";
const parts = (page) => [...page.querySelectorAll("[data-live]")];
const served = new Map(parts(document).map((part) => [part.id, part.outerHTML]));
const banner = document.getElementById("stale");
let currentAt = new Date();

// Without a cause, the page is up to date.
function showStale(cause) {
  if (!cause) currentAt = new Date();
  const text = cause ? `${cause}, so this page is as of ${currentAt.toISOString().slice(11, 19)} UTC.` : "";
  if (banner.textContent !== text) banner.textContent = text;
  banner.hidden = !cause;
}

// Why a part must stay as it is, if it must.
function whyKept(part) {
  const selection = getSelection();
  if (part.querySelector("input:checked")) return "Jobs are ticked";
  if (!selection.isCollapsed && selection.containsNode(part, true)) return "Text is selected";
  return undefined;
}

// The reader's place is kept: the focus, what is unfolded, and how far tables are scrolled.
function replace(old, fresh) {
  const all = (part, selector) => [...part.querySelectorAll(selector)];
  const restoreFocus = holdFocus(old);
  const kept = [["details", "open"], [".wide", "scrollLeft"]].map(([selector, property]) => (
    [selector, property, all(old, selector).map((element) => element[property])]
  ));
  old.replaceWith(fresh);
  for (const [selector, property, values] of kept) {
    all(fresh, selector).slice(0, values.length).forEach((element, index) => { element[property] = values[index]; });
  }
  restoreFocus(fresh);
}

async function fetchPage() {
  const late = setTimeout(showStale, LATE_MS, SILENT);
  try {
    const answer = await fetch(location.href, { signal: AbortSignal.timeout(GIVE_UP_MS) });
    return { status: answer.status, text: await answer.text() };
  } catch {
    return {};
  } finally {
    clearTimeout(late);
  }
}

async function fetchAndReplace() {
  const { status, text } = await fetchPage();
  if (isSubmitting() && status) return;
  if (status === 401 && parts(document).some(whyKept)) return showStale("Your sign-in has ended");
  if (status === 401 || status === 404) return location.reload();
  if (status !== 200) return showStale(status ? `The coordinator answers with the error ${status}` : SILENT);
  let cause;
  for (const fresh of parts(new DOMParser().parseFromString(text, "text/html"))) {
    const old = document.getElementById(fresh.id);
    if (!old || served.get(fresh.id) === fresh.outerHTML) continue;
    cause ??= whyKept(old);
    if (!whyKept(old) && !old.querySelector(":active")) {
      served.set(fresh.id, fresh.outerHTML);
      replace(old, fresh);
    }
  }
  showStale(cause);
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
  if (served.size > 0 && !document.hidden && (!banner.hidden || !document.querySelector("[data-settled]"))) refresh();
}

holdNewControls();
setInterval(poll, PERIOD_MS);
document.addEventListener("visibilitychange", poll);
document.addEventListener("change", ({ target }) => {
  if (target.id !== "all") return;
  for (const box of target.form.querySelectorAll("[name=job]")) box.checked = target.checked;
});
// A state's tab takes along what has been typed into the filters.
document.getElementById("states")?.addEventListener("click", ({ target }) => {
  if (!target.href) return;
  const wanted = new URLSearchParams(new FormData(document.getElementById("filters")));
  wanted.set("state", new URL(target.href).searchParams.get("state") ?? "");
  target.search = new URLSearchParams([...wanted].filter(([, value]) => value));
});
