// Helpers for the document, and for vectors as plain arrays.

/** Append an element. Users' text goes in only as `textContent`, so it stays text. */
const add = (parent, tag, fields = {}) => parent.appendChild(Object.assign(document.createElement(tag), fields));
const themeColour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
const onThemeChange = (listener) => matchMedia("(prefers-color-scheme: dark)").addEventListener("change", listener);

/** Base64 of gzip -> a Response of the bytes. */
function unpack(text) {
  const letters = atob(text);
  const bytes = new Uint8Array(letters.length).map((_, i) => letters.charCodeAt(i));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")));
}

const plus = (a, b, factor = 1) => a.map((value, i) => value + factor * b[i]);
const minus = (a, b) => plus(a, b, -1);
const times = (a, factor) => a.map((value) => value * factor);
const dot = (a, b) => a.reduce((sum, value, i) => sum + value * b[i], 0);
const norm = (a) => Math.hypot(...a);
const clamp = (value, low, high) => Math.min(high, Math.max(low, value));
const DEGREE = Math.PI / 180;
