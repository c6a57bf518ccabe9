// Changes a part of the page into a newer version of it. Only what differs is touched, so that
// focus, typed text and zoom stay as they are. A node with `data-own` is the scripts' to fill.
"use strict";

function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  if (old.matches("[data-own]")) return;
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
  if (!old.matches("time")) morphChildren(old, fresh);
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
  arrange(old, children);
}

// Like replaceChildren, but leaves alone the nodes that are already in order.
function arrange(parent, children) {
  const wanted = new Set(children);
  [...parent.childNodes].forEach((node) => wanted.has(node) || node.remove());
  children.forEach((child, place) => {
    const present = parent.childNodes[place] ?? null;
    if (present !== child) parent.insertBefore(child, present);
  });
}
