// Keeps the parts marked data-live up to date, and shows times in the reader's zone. The pages work without it.
"use strict";

const here = document.body.dataset.here;
const pause = document.body.classList.contains("inbox") ? 700 : 2000;
const formats = {
  full: new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" }),
  hour: new Intl.DateTimeFormat(undefined, { timeStyle: "short", hourCycle: "h23" }),
};

function localize(root) {
  for (const time of root.querySelectorAll("time")) {
    const date = new Date(time.dateTime);
    if (time.dataset.show) time.textContent = formats[time.dataset.show].format(date);
    else time.title = formats.full.format(date);
  }
}

// Changes only what differs, so that focus, selection, scrolling and open details survive.
function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeName !== fresh.nodeName || old.dataset?.key !== fresh.dataset?.key) return old.replaceWith(fresh);
  if (old.nodeType !== Node.ELEMENT_NODE) return void (old.nodeValue = fresh.nodeValue);
  if (old.nodeName === "IFRAME") return old.replaceWith(fresh); // a new src would add to the history
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  const olds = [...old.childNodes];
  for (const child of [...fresh.childNodes]) {
    if (olds.length) patch(olds.shift(), child);
    else old.append(child);
  }
  for (const child of olds) child.remove();
}

async function refresh() {
  const response = await fetch(here, { headers: { "X-Mailq-Live": "1" }, signal: AbortSignal.timeout(30000) });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!page.querySelector("[data-live]")) return page.getElementById("problem")?.textContent ?? "Reload it to sign in.";
  if (document.querySelector(":popover-open")) return ""; // a question must not change while it is being read
  localize(page);
  for (const part of document.querySelectorAll("[data-live]")) patch(part, page.getElementById(part.id));
  return "";
}

async function watch() {
  if (!document.hidden) {
    const problem = await refresh().catch(() => "mailq does not answer.");
    const stale = document.getElementById("stale");
    stale.hidden = !problem;
    stale.textContent = problem && `This page is out of date. ${problem}`;
  }
  plan();
}

function plan() {
  setTimeout(watch, document.querySelector(".outdated") ? 300 : pause); // new counts are on their way
}

localize(document);
if (document.querySelector("[data-live]")) {
  history.replaceState(null, "", here + location.hash); // so that a reload does not repeat the notice
  plan();
}
