// Makes sure that an action is the one that the reader aimed at, and that it is sent once.
import { identity } from "./focus.js";

const CONTROLS = "main form[method=post] :is(button, [type=checkbox])";
// Longer than a double click, and than it takes to notice that a page has changed.
const HOLD_MS = 700;
// For what appears where the reader has just clicked, since a slow page invites another click.
const LONG_HOLD_MS = 2000;
// A navigation that the reader stops gives no event, so a form may be sent again after this.
const RESEND_MS = 10000;
let heldUntil = new Map();
let submittedAt = -Infinity;

export const isSubmitting = () => performance.now() - submittedAt < RESEND_MS;

function isUnderLastClick({ left, right, top, bottom }) {
  const { pageX, pageY, time } = JSON.parse(sessionStorage.getItem("click") ?? "{}");
  const [x, y] = [pageX - scrollX, pageY - scrollY];
  return Date.now() - time < RESEND_MS && left <= x && x <= right && top <= y && y <= bottom;
}

// A control that has just appeared or moved takes no clicks, which were meant for what was there before.
export function holdNewControls() {
  const now = performance.now();
  const earlier = heldUntil;
  heldUntil = new Map();
  // Until now the style sheet has held them all.
  document.documentElement.classList.add("scripted");
  const boxes = [...document.querySelectorAll(CONTROLS)].map((control) => [control, control.getBoundingClientRect()]);
  for (const [control, box] of boxes) {
    const place = `${identity(control)} ${Math.round(box.top + scrollY)}`;
    const until = earlier.get(place) ?? now + (isUnderLastClick(box) ? LONG_HOLD_MS : HOLD_MS);
    heldUntil.set(place, until);
    if (until > now) control.animate({ pointerEvents: ["none", "none"], opacity: [0.5, 0.5] }, until - now);
  }
}

document.addEventListener("click", (event) => {
  if (!event.target.closest("form button")) return;
  const { detail: clicks, pageX, pageY } = event;
  if (clicks > 1) event.preventDefault();
  sessionStorage.setItem("click", JSON.stringify({ pageX, pageY, time: Date.now() }));
});

// A browser would press the form's first button.
document.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && event.target.type === "checkbox") event.preventDefault();
  // After an action the focus is on its opposite, which a key that is still down must not press.
  if (event.repeat && event.key === "Enter" && event.target.type === "submit") event.preventDefault();
});

document.addEventListener("submit", (event) => {
  if (event.target.method !== "post" || event.submitter?.formMethod === "get") return;
  const isHeld = event.submitter?.dataset.focus && event.submitter.getAnimations().length > 0;
  if (isSubmitting() || isHeld) event.preventDefault();
  else submittedAt = performance.now();
});

// Back may bring a page out of memory, as it was left.
addEventListener("pageshow", ({ persisted }) => {
  if (!persisted) return;
  submittedAt = -Infinity;
  heldUntil.clear();
  holdNewControls();
});
