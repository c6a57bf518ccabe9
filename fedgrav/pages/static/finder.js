// Shows the lanes and the incidents a page at a time, as the filters in the address say, so that
// whatever is shown has a link: #q=pump&state=open, #incident=7 or #view=NAME.
"use strict";

const FACETS = ["status", "state", "severity"];
const LONG_TABLE = 20; // rows; the search also applies to a table with more

const filters = document.getElementById("filters");
const view = document.getElementById("view");
const lists = { lanes: listIn("lanes", 12), incidents: listIn("incidents", 25) };
const contents = new Map(); // of each card and view that is at hand, by its row's id
const byName = new Intl.Collator("en", { numeric: true }).compare;

function listIn(id, pageSize) {
  const [box, pager] = document.querySelectorAll(`#${id} :is(.rows, .pager)`);
  const list = { box, pager, pageSize, rows: new Map(), first: 0 };
  const button = (words, step) => {
    const one = Object.assign(document.createElement("button"), { textContent: words });
    one.addEventListener("click", () => {
      if (one.ariaDisabled === "true") return;
      list.first += step * pageSize;
      show();
      if (box.getBoundingClientRect().top < 0) box.parentElement.scrollIntoView();
    });
    return one;
  };
  list.count = Object.assign(document.createElement("span"), { ariaLive: "polite" });
  list.buttons = [button("Sort again", 0), button("Previous", -1), button("Next", 1)];
  pager.append(list.count, ...list.buttons);
  return list;
}

// Takes in the rows and the contents that a page carries.
function take(page) {
  const { content, dataset } = page.getElementById("rows");
  const given = new Set([...content.children].map((row) => row.id));
  for (const { rows } of "whole" in dataset ? Object.values(lists) : []) {
    for (const id of rows.keys()) given.has(id) || rows.delete(id);
  }
  for (const row of [...content.children]) {
    const { rows } = row.id.startsWith("view-") ? lists.lanes : lists.incidents;
    if (row.matches("del")) rows.delete(row.id);
    else if (rows.get(row.id)?.isConnected) morph(rows.get(row.id), row);
    else rows.set(row.id, row);
  }
  for (const one of page.querySelectorAll("[data-for]"))
    contents.set(one.dataset.for, one.textContent);
}

function asked() {
  return new URLSearchParams(location.hash.slice(1));
}

// The name or the key that a row's id stands for.
function nameOf(id) {
  return decodeURIComponent(id.slice(id.indexOf("-") + 1));
}

function placeOf(text) {
  return filters.from.type === "number" ? Number(text) : Date.parse(`${text}Z`) / 1000;
}

function textOf(place) {
  if (filters.from.type === "number") return String(place);
  return new Date(place * 1000).toISOString().slice(0, 19);
}

function hasWords(element, wanted) {
  const words = (wanted.get("q") ?? "").toLowerCase().split(/\s+/).filter(Boolean);
  const text = words.length && element.textContent.toLowerCase();
  return words.every((word) => text.includes(word));
}

function isWanted(card, wanted) {
  const { state, lane, start, end } = card.dataset;
  const [from, to] = ["from", "to"].map((name) => wanted.get(name) && placeOf(wanted.get(name)));
  return (
    ["state", "severity"].every(
      (name) => !wanted.get(name) || wanted.get(name) === card.dataset[name],
    ) &&
    (!wanted.has("view") || nameOf(lane) === wanted.get("view")) &&
    (!wanted.has("incident") || nameOf(card.id) === wanted.get("incident")) &&
    (!wanted.get("from") || state === "open" || Number(end) >= from) &&
    (!wanted.get("to") || Number(start) <= to)
  );
}

// A filter of incidents leaves the lanes that have such incidents, and one of lanes their incidents.
function matching(wanted) {
  const status = wanted.get("status");
  const fits = (lane) => !status || lane?.dataset.status === status;
  const cards = [...lists.incidents.rows.values()].filter(
    (card) => isWanted(card, wanted) && fits(lists.lanes.rows.get(card.dataset.lane)),
  );
  const incidents = cards.filter((card) => hasWords(card.firstElementChild, wanted));
  const [troubled, found] = [cards, incidents].map(
    (some) => new Set(some.map((card) => card.dataset.lane)),
  );
  const isNarrowed = ["state", "severity", "from", "to", "incident"].some((name) =>
    wanted.get(name),
  );
  const lanes = [...lists.lanes.rows.values()].filter(
    (lane) =>
      fits(lane) &&
      (!isNarrowed || troubled.has(lane.id)) &&
      (found.has(lane.id) || hasWords(lane, wanted)),
  );
  return { lanes, incidents };
}

function ranked(rows) {
  const ranks = new Map(rows.map((row) => [row, Number(row.dataset.rank)]));
  return rows.sort((one, other) => ranks.get(other) - ranks.get(one) || byName(one.id, other.id));
}

// A list that is in use keeps its order, so that nothing else comes under the pointer.
function showList(list, rows, isNews) {
  const { box, pager, pageSize, count, buttons } = list;
  const lastPage = Math.max(Math.ceil(rows.length / pageSize) - 1, 0);
  list.first = Math.min(list.first, lastPage * pageSize);
  const due = ranked(rows).slice(list.first, list.first + pageSize);
  let shown = due;
  if (isNews && box.matches(":hover, :focus-within, :has([open])")) {
    const kept = [...box.children].filter((row) => list.rows.has(row.id));
    shown = [...new Set([...kept, ...due])].slice(0, pageSize);
  }
  [...box.children].forEach((row) => shown.includes(row) || row.removeAttribute("open"));
  arrange(box, shown);

  const [all, noun] = [list.rows.size, pager.dataset.noun];
  const figure = (number) => number.toLocaleString("en");
  const range =
    rows.length > pageSize
      ? `${figure(list.first + 1)} to ${figure(list.first + due.length)} of `
      : "";
  const rest = rows.length < all ? ` found, of ${figure(all)}` : "";
  const words = `${range}${figure(rows.length)} ${noun}${rows.length === 1 ? "" : "s"}${rest}`;
  if (count.textContent !== words) count.textContent = words;
  buttons[0].hidden =
    shown.length === due.length && shown.every((row, place) => row === due[place]);
  buttons[1].hidden = buttons[2].hidden = !lastPage;
  buttons[1].ariaDisabled = String(!list.first);
  buttons[2].ariaDisabled = String(list.first >= lastPage * pageSize);
  pager.toggleAttribute("data-empty", !all);
}

function showFilters(wanted) {
  const rows = Object.values(lists).flatMap((list) => [...list.rows.values()]);
  for (const name of FACETS) {
    const values = new Set(
      [...rows.map((row) => row.dataset[name]), wanted.get(name)].filter(Boolean),
    );
    const options = ["", ...[...values].sort()];
    if (String(options) !== String([...filters[name].options].map((option) => option.value))) {
      filters[name].replaceChildren(...options.map((value) => new Option(value || "any", value)));
    }
    filters[name].parentElement.hidden = !values.size || (name === "status" && wanted.has("view"));
  }
  for (const input of [filters.from, filters.to]) {
    const type = document.querySelector("main").dataset.clock;
    if (input.type !== type) input.type = type;
    input.parentElement.hidden = !lists.incidents.rows.size;
  }
  for (const input of filters.elements) {
    if (input !== document.activeElement) input.value = wanted.get(input.name) ?? "";
  }
  filters.hidden = !rows.length;
  const showAll = filters.querySelector("a");
  showAll.hidden = [...wanted.keys()].every((name) => name === "view");
  showAll.hash = wanted.has("view") ? new URLSearchParams({ view: wanted.get("view") }) : "#";
}

// Fills the open card and the view, whose contents a live page may still be fetching.
function showContents() {
  const name = asked().get("view");
  const card = lists.incidents.box.querySelector("[open]");
  const isNamed = (id) => id.startsWith("view-") && nameOf(id) === name;
  const lane =
    name === null ? null : [...lists.lanes.rows.keys(), ...contents.keys()].find(isNamed);
  view.hidden = name === null;
  for (const [id, box] of [
    [card?.id, card?.lastElementChild],
    [lane, view.lastElementChild],
  ]) {
    if (!box || id === null) continue;
    if (box.dataset.id !== id) box.replaceChildren(id ? "Loading…" : "There is none of that name.");
    box.dataset.id = id;
    if (contents.has(id))
      morphChildren(box, document.createRange().createContextualFragment(contents.get(id)));
  }
  drawCharts();
  document.dispatchEvent(new CustomEvent("shown", { detail: [card?.id, lane].filter(Boolean) }));
}

function show({ isNews = false } = {}) {
  const wanted = asked();
  showFilters(wanted);
  const found = matching(wanted);
  for (const [name, list] of Object.entries(lists)) showList(list, found[name], isNews);
  for (const body of document.querySelectorAll(".general tbody")) {
    const isLong = body.rows.length > LONG_TABLE;
    for (const row of body.rows) row.hidden = isLong && !hasWords(row, wanted);
  }
  if (wanted.has("incident") && found.incidents[0] && !lists.incidents.box.dataset.linked) {
    found.incidents[0].open = lists.incidents.box.dataset.linked = true;
  }
  showContents();
}

function follow() {
  Object.values(lists).forEach((list) => (list.first = 0));
  delete lists.incidents.box.dataset.linked;
  show();
}

function arrive() {
  follow();
  const linked = asked().has("incident") && lists.incidents.box.querySelector("summary");
  const target = linked || (!view.hidden && view);
  if (!target) return;
  target.focus({ preventScroll: true });
  target.scrollIntoView({ block: linked ? "center" : "nearest" });
}

function filter({ target }) {
  const wanted = asked();
  wanted.delete("incident");
  target.value ? wanted.set(target.name, target.value) : wanted.delete(target.name);
  history.replaceState(null, "", `#${wanted}`);
  follow();
}

// A place on a strip leads to the lane's view and, if it marks any, to the incidents of that time.
function choose({ target }) {
  const strip = target.closest(".strip");
  if (!strip) return;
  const wanted = new URLSearchParams({ view: nameOf(strip.parentElement.id) });
  const { start, end } = document.getElementById("lanes").dataset;
  if (target.matches(".hot, .silent") && lists.incidents.rows.size && start !== end) {
    const [whole, run] = [strip, target].map((one) => one.getBoundingClientRect());
    const placeAt = (x) => Number(start) + ((x - whole.left) / whole.width) * (end - start);
    wanted.set("from", textOf(Math.floor(placeAt(run.left - 1))));
    wanted.set("to", textOf(Math.ceil(placeAt(run.right + 1))));
  }
  location.hash = wanted;
}

function begin({ opensFirst }) {
  take(document);
  arrive();
  if (opensFirst && !location.hash) lists.incidents.box.firstElementChild?.setAttribute("open", "");
  addEventListener("hashchange", arrive);
  filters.addEventListener("input", filter);
  filters.addEventListener("submit", (event) => event.preventDefault());
  lists.lanes.box.addEventListener("click", choose);
  lists.incidents.box.addEventListener("toggle", showContents, true);
}
