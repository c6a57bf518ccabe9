// Draws each chart when it comes into view, in the colours of the style sheet.
"use strict";

const PIXELS_PER_TICK = 95;

const drawnFrom = new WeakMap();
const watched = new Set();
const inView = new Set();

// Only a colour is looked up, so that a device may be called "var(--main)".
function coloured(key, value) {
  const style = getComputedStyle(document.documentElement);
  const looked = (colour) =>
    colour.replace(/^var\((.*)\)$/, (_, name) => style.getPropertyValue(name));
  if (key === "colorscale") return value.map(([place, colour]) => [place, looked(colour)]);
  return key.endsWith("color") && typeof value === "string" ? looked(value) : value;
}

function draw(chart) {
  const ink = getComputedStyle(chart).color;
  const source = `${ink} ${chart.clientWidth} ${chart.dataset.figure}`;
  if (drawnFrom.get(chart) === source || !chart.clientWidth) return;
  drawnFrom.set(chart, source);
  const { data, layout } = JSON.parse(chart.dataset.figure, (key, value) =>
    key.includes("color") ? coloured(key, value) : value,
  );
  if (matchMedia("(pointer: coarse)").matches) layout.dragmode = false; // a finger must scroll
  layout.width = chart.clientWidth;
  layout.xaxis = {
    nticks: Math.max(Math.floor(layout.width / PIXELS_PER_TICK), 3),
    ...layout.xaxis,
  };
  Plotly.react(chart, data, layout, { displayModeBar: false });
}

const watcher = new IntersectionObserver(
  (changes) => {
    for (const { target, isIntersecting } of changes) {
      isIntersecting ? inView.add(target) : inView.delete(target);
    }
    inView.forEach(draw);
  },
  { rootMargin: "600px" },
);

function drawCharts() {
  for (const chart of watched) {
    if (chart.isConnected) continue;
    watcher.unobserve(chart);
    [watched, inView, drawnFrom].forEach((charts) => charts.delete(chart));
    Plotly.purge(chart);
  }
  for (const chart of document.querySelectorAll(".chart")) {
    watched.add(chart);
    watcher.observe(chart);
  }
  inView.forEach(draw);
}

matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawCharts);
addEventListener("resize", drawCharts);
addEventListener("beforeprint", () => watched.forEach(draw));
