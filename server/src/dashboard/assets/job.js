// Follows a job's events: its log grows, and each change refreshes the page.
import { refresh } from "./live.js";

const LINES_KEPT = 5000;
const ENDED = ["succeeded", "failed", "cancelled"];
const id = document.getElementById("status").dataset.job;
const log = document.getElementById("log");
let pending = [];
let after = "";
let attempt = 1;
let source;
let ended = false;

// As a terminal would leave it: without colours, titles and links, and with only the last state of a progress bar.
function plain(text) {
  // biome-ignore lint/suspicious/noControlCharactersInRegex: they are what is removed
  const codes = /\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(\x07|\x1b\\)?|[ -/]*[0-~])/g;
  const shown = text.replace(codes, "").split("\r").findLast((part) => part.trim()) ?? "";
  // biome-ignore lint/suspicious/noControlCharactersInRegex: they are what is removed
  return shown.replace(/[\x00-\x08\x0b-\x1f\x7f]/g, "");
}

function line(text, className) {
  return Object.assign(document.createElement("div"), { textContent: text, className });
}

function showPending() {
  const atEnd = log.scrollTop + log.clientHeight >= log.scrollHeight - 8;
  log.append(...pending.slice(-LINES_KEPT));
  log.classList.toggle("cut", log.classList.contains("cut") || pending.length > LINES_KEPT || log.childElementCount > LINES_KEPT);
  pending = [];
  while (log.childElementCount > LINES_KEPT) log.firstChild.remove();
  if (atEnd) log.scrollTop = log.scrollHeight;
}

function onLine({ data, lastEventId }) {
  const { position, level, text } = JSON.parse(data);
  if (pending.length === 0) setTimeout(showPending, 50);
  if (position.attempt !== attempt) pending.push(line(`attempt ${position.attempt}`, "divider"));
  pending.push(line(plain(text) || " ", level));
  attempt = position.attempt;
  after = lastEventId;
}

function onJob({ data }) {
  ended = ENDED.includes(JSON.parse(data).state);
  if (ended) source.close();
  if (!document.querySelector("[data-settled]")) refresh();
}

// A hidden tab holds no stream, since a browser allows a site only six connections.
function follow() {
  source?.close();
  if (ended || document.hidden) return;
  const opened = new EventSource(`/api/v1/jobs/${id}/events?after=${after}`);
  opened.addEventListener("log", onLine);
  opened.addEventListener("job", onJob);
  // The browser gives up by itself on any answer but a stream.
  opened.addEventListener("error", () => opened.readyState === EventSource.CLOSED && setTimeout(follow, 3000));
  source = opened;
}

follow();
document.addEventListener("visibilitychange", follow);
addEventListener("message", ({ source: sender, data }) => {
  const frame = document.querySelector("iframe");
  if (sender !== frame?.contentWindow) return;
  if (Number.isFinite(data?.height)) frame.style.height = `${Math.min(data.height + 2, 30000)}px`;
  if (/^\w[\w-]*\/\w[\w-]*\.html$/.test(data?.link)) location.assign(`/jobs/${id}/${data.link}`);
});
document.querySelector("iframe")?.contentWindow.postMessage("height", "*");
