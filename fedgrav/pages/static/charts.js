// Draws each chart when it comes into view, in the colours of the style sheet.
"use strict";

const drawnFrom = new WeakMap();
const inView = new Set();

function draw(chart) {
  const style = getComputedStyle(document.documentElement);
  const source = chart.dataset.figure.replace(
    /"var\((--[a-z]+)\)"/g,
    (text, name) => JSON.stringify(style.getPropertyValue(name).trim()),
  );
  if (drawnFrom.get(chart) === source) return;
  drawnFrom.set(chart, source);
  const { data, layout } = JSON.parse(source);
  if (matchMedia("(pointer: coarse)").matches) layout.dragmode = false; // a finger must scroll
  Plotly.react(chart, data, layout, { displayModeBar: false, responsive: true });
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
  document.querySelectorAll(".chart").forEach((chart) => watcher.observe(chart));
  inView.forEach(draw);
}

function forgetChart(chart) {
  watcher.unobserve(chart);
  inView.delete(chart);
  Plotly.purge(chart);
}

matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawCharts);
addEventListener("beforeprint", () => document.querySelectorAll(".chart").forEach(draw));
drawCharts();
