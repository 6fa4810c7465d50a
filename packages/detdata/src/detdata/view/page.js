"use strict";

const PALETTE = ["#e6194b", "#2a9d3a", "#4363d8", "#f58231", "#911eb4", "#00a5c4", "#f032e6",
  "#8aa800", "#469990", "#9a6324", "#800000", "#000075", "#c9a400", "#e07a9a", "#555555"];
// Corners 0 to 3 are the bottom and 4 to 7 the top; null lifts the pen.
const OUTLINE = [0, 1, 3, 2, 0, 4, 5, 7, 6, 4, null, 1, 5, null, 3, 7, null, 2, 6, null];
// Plotly's own toolbar has a button that uploads the scan, so ours lists what it may have.
const CONFIG = { responsive: true, displaylogo: false, modeBarButtons: [["toImage"]] };
const MAX_TAGS = 300;

const bytes = (text) => Uint8Array.from(atob(text), (c) => c.charCodeAt(0));
// Plotly reads tags in its labels, and a name must stay text.
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const add = (parent, tag, fields = {}) =>
  parent.appendChild(Object.assign(document.createElement(tag), fields));

function corner([cx, cy, cz, dx, dy, dz, yaw], i) {
  const [x, y] = [(i & 1 ? 0.5 : -0.5) * dx, (i & 2 ? 0.5 : -0.5) * dy];
  const [cos, sin] = [Math.cos(yaw), Math.sin(yaw)];
  return [cx + x * cos - y * sin, cy + x * sin + y * cos, cz + (i & 4 ? 0.5 : -0.5) * dz];
}

function trace(points, fields) {
  const [x, y, z] = [0, 1, 2].map((axis) => points.map((p) => p && p[axis]));
  return { type: "scatter3d", x, y, z, hoverinfo: "skip", ...fields };
}

function cloudTrace(data) {
  const xyz = new Float32Array(bytes(data.xyz).buffer);
  const rgb = data.rgb && bytes(data.rgb);
  const rows = (values) => Array.from({ length: xyz.length / 3 }, (_, i) => values.subarray(3 * i, 3 * i + 3));
  const points = rows(xyz);
  const color = rgb ? rows(rgb).map((c) => `rgb(${c})`) : points.map((p) => p[2]);
  return trace(points, { mode: "markers", marker: { size: 1.8, color, colorscale: "Cividis" } });
}

function outlines(boxes, color, truth) {
  const points = boxes.flatMap((b) => OUTLINE.map((i) => (i === null ? null : corner(b.box, i))));
  return trace(points, { mode: "lines", line: { color, width: truth ? 3 : 5, dash: truth ? "dash" : "solid" } });
}

function tag({ name, box, score, truth }, color) {
  const [x, y, z] = corner(box, truth ? 4 : 7);
  const text = plain(name) + (score === null ? "" : ` ${score.toFixed(2)}`);
  const [bgcolor, ink] = truth ? ["white", color] : [color, "white"];
  return { x, y, z, text, bgcolor, font: { color: ink, size: 11 }, showarrow: false, opacity: 0.9 };
}

function showView(root, data) {
  const controls = add(root, "div", { className: "controls" });
  const plot = add(root, "div", { className: "plot" });
  const toggle = (text, color) => {
    const label = add(controls, "label");
    const input = add(label, "input", { type: "checkbox", checked: true, onchange: draw });
    if (color) add(label, "span", { className: "swatch" }).style.background = color;
    label.append(text);
    return input;
  };

  const scored = data.boxes.some((b) => b.score !== null);
  const scoreLabel = add(controls, "label");
  const caption = add(scoreLabel, "div");
  const slider = add(scoreLabel, "input", { type: "range", min: 0, max: 1, step: 0.01, oninput: draw });
  slider.value = data.minScore;
  if (!scored) scoreLabel.remove();
  const kinds = [false, true].filter((truth) => data.boxes.some((b) => b.truth === truth));
  const kindToggles = kinds.map((truth) => toggle(truth ? "truth (dashed)" : scored ? "predicted" : "boxes"));
  const nameToggle = toggle("names");
  const status = add(controls, "p", { className: "status" });
  const classes = [...new Set(data.boxes.map((b) => b.name))].sort().map((name, i) => {
    const color = PALETTE[i % PALETTE.length];
    return { name, color, input: toggle(name, color) };
  });

  const cloud = cloudTrace(data);
  const hidden = { visible: false };
  const camera = { eye: { x: 0.5, y: -1.1, z: 2.0 }, center: { x: 0, y: 0, z: -0.15 } };
  const layout = {
    margin: { l: 0, r: 0, t: 0, b: 0 }, showlegend: false, uirevision: true,
    scene: { aspectmode: "data", xaxis: hidden, yaxis: hidden, zaxis: hidden, camera },
  };

  function draw() {
    const traces = [cloud];
    const tags = [];
    for (const { name, color, input } of classes) {
      kinds.forEach((truth, k) => {
        const boxes = data.boxes.filter((b) => b.name === name && b.truth === truth && (b.score ?? 1) >= slider.value);
        if (!input.checked || !kindToggles[k].checked || !boxes.length) return;
        traces.push(outlines(boxes, color, truth));
        tags.push(...boxes.map((box) => tag(box, color)));
      });
    }
    caption.textContent = `score at least ${Number(slider.value).toFixed(2)}`;
    status.textContent = `${tags.length} of ${data.boxes.length} boxes`;
    layout.scene.annotations = nameToggle.checked ? tags.slice(0, MAX_TAGS) : [];
    Plotly.react(plot, traces, layout, CONFIG);
  }
  draw();
}

function showChart(root, data) {
  const traces = data.lines.map(([name, [x, y, spread]]) => {
    const named = typeof x[0] === "string";
    const mode = named ? "markers" : x.length > 20 ? "lines" : "lines+markers";
    return { name: plain(name), x: named ? x.map(plain) : x, y, mode, error_y: { array: spread, visible: !!spread } };
  });
  const [xaxis, yaxis] = [data.x, data.y].map((text) => ({ title: { text: plain(text) }, automargin: true }));
  Plotly.newPlot(add(root, "div"), traces, {
    colorway: PALETTE, xaxis, yaxis, showlegend: true, height: 360, margin: { l: 60, r: 10, t: 20, b: 50 },
  }, CONFIG);
}

for (const [selector, show] of [[".view", showView], [".chart", showChart]]) {
  for (const root of document.querySelectorAll(selector)) show(root, JSON.parse(root.firstChild.textContent));
}
