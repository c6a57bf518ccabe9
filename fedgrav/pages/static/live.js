// Keeps the dashboard current, says so when it cannot, and sends what its buttons ask for.
"use strict";

const PAUSE_MS = 2000;
const STALE_MS = 8000; // with no answer for so long, the page stops vouching for what it shows
const PATIENCE_MS = 30000;
const MESSAGE_MS = 8000;
const SETTLE_MS = 1000; // after a press, so that a second click cannot land on the next button
const NO_TOKEN =
  "It needs its token, which may have changed. Open the link that “fedgrav dashboard” printed.";
const TOKEN_KEY = `token ${location.pathname}`;
const UNITS = [
  ["d", 86400],
  ["h", 3600],
  ["min", 60],
  ["s", 1],
];

const main = document.querySelector("main");
const outage = document.getElementById("outage");

let revision = document.getElementById("rows").dataset.revision;
let title = document.title;
let answeredAt = Date.now();
let clockLead = main.dataset.now * 1000 - answeredAt; // of the dashboard's clock over this one
let cause = ""; // of the last request's failure
let wantedIds = [];
let isPressing = false;
let request, nextRefresh, messageEnd;

// Not in a cookie, which the browser would also send to other users' ports on this machine.
function keepToken() {
  const address = new URL(location);
  if (!address.searchParams.has("token")) return;
  if (revision) localStorage.setItem(TOKEN_KEY, address.searchParams.get("token"));
  address.search = "";
  history.replaceState(null, "", address);
}

function ask(path, { headers, ...options }) {
  const token = localStorage.getItem(TOKEN_KEY);
  const login = token ? { Authorization: `Bearer ${encodeURIComponent(token)}` } : {};
  const address = new URL(path, location.origin + location.pathname); // without any password
  return fetch(address, { headers: { "X-Fedgrav": "1", ...login, ...headers }, ...options });
}

function ageOf(milliseconds) {
  const seconds = Math.max(Math.round(milliseconds / 1000), 0);
  const [unit, size] = UNITS.find(([, size]) => seconds >= 2 * size) ?? UNITS.at(-1);
  return `${Math.floor(seconds / size)} ${unit}`;
}

// Runs each second by itself, since a request whose packets are dropped neither ends nor fails.
function showAges() {
  for (const time of main.querySelectorAll("time")) {
    time.textContent = `${ageOf(Date.now() + clockLead - time.dataset.at * 1000)} ago`;
  }
  const waited = Date.now() - answeredAt;
  const isPrompting = !revision && !localStorage.getItem(TOKEN_KEY);
  outage.hidden = !cause && (waited < STALE_MS || isPrompting);
  const headline =
    cause === NO_TOKEN ? "The dashboard refuses this page" : "This page is out of date";
  const why =
    cause || "The dashboard does not answer: the link to it is down or slow, or it is hung.";
  const words = [headline, why + (revision ? ` What follows is ${ageOf(waited)} old.` : "")];
  [...outage.children].forEach(
    (line, k) => line.textContent === words[k] || (line.textContent = words[k]),
  );
  document.title = outage.hidden ? title : `${headline} · fedgrav`;
}

async function fetchPage(signal) {
  const query = new URLSearchParams(wantedIds.map((id) => [id.split("-")[0], nameOf(id)]));
  query.set("since", revision);
  const response = await ask(`?${query}`, { signal });
  if (response.status === 401) throw new Error(NO_TOKEN);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (response.ok && page.getElementById("rows")) return page;
  throw new Error(
    `The dashboard, or a proxy before it, answers with status ${response.status} and no page.`,
  );
}

function update(page) {
  const focused = document.activeElement;
  const anchor =
    main.querySelector(".incident[open]:hover, .rows > :hover") ?? focused.closest(".incident");
  const top = anchor?.getBoundingClientRect().top;
  const fresh = page.querySelector("main");
  [title, revision] = [page.title, page.getElementById("rows").dataset.revision];
  clockLead = fresh.dataset.now * 1000 - Date.now();
  contents.clear();
  take(page);
  morph(main, fresh);
  show({ isNews: true });
  if (focused !== document.activeElement) focused.focus({ preventScroll: true });
  if (anchor?.isConnected) scrollBy(0, anchor.getBoundingClientRect().top - top);
}

async function refresh() {
  clearTimeout(nextRefresh);
  request?.abort();
  const mine = (request = new AbortController());
  try {
    const page = await fetchPage(AbortSignal.any([mine.signal, AbortSignal.timeout(PATIENCE_MS)]));
    if (mine !== request) return;
    [answeredAt, cause] = [Date.now(), ""];
    update(page);
  } catch (error) {
    if (mine !== request) return;
    const causes = {
      TypeError: "The dashboard cannot be reached. Check that it is still running.",
      TimeoutError: "",
    };
    cause = causes[error.name] ?? error.message;
  }
  showAges();
  nextRefresh = setTimeout(refresh, PAUSE_MS);
}

function say(text, duration) {
  const message = document.getElementById("message");
  message.textContent = text;
  clearTimeout(messageEnd);
  if (duration) messageEnd = setTimeout(() => (message.textContent = ""), duration);
}

async function send(form) {
  const by = localStorage.getItem("by") ?? "";
  try {
    const response = await ask(form.getAttribute("action"), {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify({ ...Object.fromEntries(new FormData(form)), by }),
      signal: AbortSignal.timeout(PATIENCE_MS),
    });
    if (response.ok) form.reset();
    if (response.status === 401) return `Not done. ${NO_TOKEN}`;
    if (response.headers.get("Content-Type")?.startsWith("text/plain"))
      return await response.text();
  } catch {
    // Its answer was lost, and that is told below.
  }
  return "No answer came, so it may or may not have been done. The page will show which.";
}

async function press(event) {
  event.preventDefault();
  if (isPressing) return;
  const [form, card] = [event.target, event.target.closest(".incident")];
  isPressing = true;
  lists.incidents.box.ariaBusy = "true";
  say(`${form.querySelector("button").textContent}: waiting for the gateway…`);
  say(await send(form), MESSAGE_MS);
  card.querySelector("summary").focus({ preventScroll: true });
  await refresh();
  setTimeout(() => {
    isPressing = false;
    lists.incidents.box.ariaBusy = "false";
  }, SETTLE_MS);
}

function onShown({ detail: ids }) {
  const isNew = ids.some((id) => !wantedIds.includes(id));
  wantedIds = ids;
  for (const input of main.querySelectorAll("[name=by]"))
    input.value = localStorage.getItem("by") ?? "";
  showAges();
  if (isNew) setTimeout(refresh);
}

keepToken();
document.addEventListener("shown", onShown);
lists.incidents.box.addEventListener("submit", press);
main.addEventListener(
  "input",
  ({ target }) => target.name === "by" && localStorage.setItem("by", target.value),
);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
begin({ opensFirst: false });
setInterval(showAges, 1000);
if (!revision && localStorage.getItem(TOKEN_KEY)) {
  main.querySelector(".verdict:not(#outage)").replaceChildren("Loading…");
}
nextRefresh = setTimeout(refresh, revision ? PAUSE_MS : 0);
