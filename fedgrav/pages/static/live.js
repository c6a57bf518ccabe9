// Keeps the dashboard current. It fetches the page anew and changes only what differs, so that
// focus, typed text, zoom and the incidents that are expanded all stay as they are.
"use strict";

const PAUSE_MS = 2000;
const PATIENCE_MS = 40000;
const MESSAGE_MS = 8000;
const NO_ANSWER = "The dashboard does not answer. Check that it is still running.";

let latestRefresh = 0;
let nextRefresh, messageEnd;

function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  if (old.matches(".chart")) {
    old.dataset.figure = fresh.dataset.figure;
    old.style.height = fresh.style.height;
    old.ariaLabel = fresh.ariaLabel;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    value === null ? old.removeAttribute(name) : old.setAttribute(name, value);
  }
  morphChildren(old, fresh);
}

function morphChildren(old, fresh) {
  const kind = (node) => `${node.nodeName} ${node.id} ${node.matches?.(".chart")}`;
  const spare = [...old.childNodes];
  const children = [...fresh.childNodes].map((child) => {
    const place = spare.findIndex((node) => kind(node) === kind(child));
    if (place < 0) return child;
    const [kept] = spare.splice(place, 1);
    morph(kept, child);
    return kept;
  });
  spare.forEach((node) => node.remove());
  children.forEach((child, place) => {
    if (old.childNodes[place] !== child) old.insertBefore(child, old.childNodes[place] ?? null);
  });
}

function ask(path, options) {
  const address = new URL(path, location.origin + location.pathname); // without any password
  return fetch(address, { signal: AbortSignal.timeout(PATIENCE_MS), ...options });
}

async function fetchPage() {
  const expanded = [...document.querySelectorAll(".incident[open]")];
  const query = new URLSearchParams(expanded.map((card) => ["expanded", card.dataset.number]));
  const response = await ask(`?${query}`);
  return response.ok ? new DOMParser().parseFromString(await response.text(), "text/html") : null;
}

function show(page) {
  const [focused, charts] = [document.activeElement, document.querySelectorAll(".chart")];
  if (document.querySelector(".incident[open]")) {
    page.querySelector(".incident[open]")?.removeAttribute("open"); // or it would push that away
  }
  document.title = page.title;
  morph(document.querySelector("main"), page.querySelector("main"));
  charts.forEach((chart) => chart.isConnected || forgetChart(chart));
  if (focused !== document.activeElement) focused.focus({ preventScroll: true });
  drawCharts();
}

async function refresh() {
  clearTimeout(nextRefresh);
  const mine = ++latestRefresh;
  const page = await fetchPage().catch(() => null);
  if (mine !== latestRefresh) return;
  nextRefresh = setTimeout(refresh, PAUSE_MS);
  document.body.classList.toggle("stale", !page);
  document.getElementById("pulse").textContent = page ? "live" : "out of date";
  page ? show(page) : say(NO_ANSWER, 2 * PAUSE_MS);
}

function say(text, duration = MESSAGE_MS) {
  const message = document.getElementById("message");
  if (message.textContent !== text) message.textContent = text;
  clearTimeout(messageEnd);
  messageEnd = setTimeout(() => (message.textContent = ""), duration);
}

async function press(event) {
  event.preventDefault();
  const form = event.target;
  try {
    const response = await ask(form.getAttribute("action"), {
      method: "POST",
      headers: { "Content-Type": "application/json", "X-Fedgrav": "1" },
      body: JSON.stringify(Object.fromEntries(new FormData(form))),
    });
    say(await response.text());
    if (response.ok) form.reset();
  } catch {
    say(NO_ANSWER);
  }
  form.closest(".incident")?.querySelector("summary").focus();
  refresh();
}

document.addEventListener("submit", press);
document.addEventListener("toggle", (event) => event.target.open && refresh(), true);
nextRefresh = setTimeout(refresh, PAUSE_MS);
