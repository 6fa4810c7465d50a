// The controls beside a stage.

const button = (parent, textContent, onclick, title = "") => add(parent, "button", { textContent, onclick, title });

function swatch(parent, { colour, truth }) {
  add(parent, "span", { className: truth ? "swatch truth" : "swatch" }).style.color = colour;
}

function checkbox(parent, text, onchange, { checked = true, ...look } = {}) {
  const label = add(parent, "label");
  const input = add(label, "input", { type: "checkbox", checked, onchange });
  if (look.colour) swatch(label, look);
  label.append(text);
  return input;
}

/** `onChange` takes the value, and returns the words for it. */
function slider(parent, text, { min, max, value }, onChange) {
  const label = add(parent, "label", { className: "slider" });
  add(label, "span", { textContent: text });
  const input = add(label, "input", { type: "range", step: 0.01, min, max, ariaLabel: text });
  const output = add(label, "output");
  input.value = clamp(value, min, max);
  input.oninput = () => (output.value = onChange(input.valueAsNumber));
  output.value = onChange(value);
}

/** Two sliders that hide what is above and below. At its end, each hides nothing. */
function cutSliders(parent, stage) {
  const { low, high } = stage.cloud.layout;
  const [min, max] = [Math.floor(10 * low[2] - 1) / 10, Math.ceil(10 * high[2] + 1) / 10];
  for (const [text, side, isOff, off] of [
    ["Cut above", 1, (height) => height >= max, Infinity],
    ["Cut below", 0, (height) => height <= min, -Infinity],
  ]) {
    slider(parent, text, { min, max, value: stage.cut[side] }, (height) => {
      stage.cut[side] = isOff(height) ? off : height;
      stage.redraw("points");
      return isOff(height) ? "off" : `${height.toFixed(2)} m`;
    });
  }
}

function describe({ name, box, score, truth, verdict }) {
  const facts = [truth && "true box", score !== null && `score ${score.toFixed(2)}`, verdict];
  return [name, facts.filter(Boolean).join(", "), sizeText(box)].filter(Boolean).join("\n");
}

/** Fill `list` with a row for each of the stage's boxes. */
function listBoxes(list, stage) {
  const rows = new DocumentFragment();
  for (const item of stage.items) {
    const row = add(rows, "button", {
      item,
      onclick: () => stage.select(item),
      onpointerenter: () => stage.hover(item),
      onpointerleave: () => stage.hover(null),
    });
    swatch(row, item);
    add(row, "span", { className: "name", textContent: item.name });
    if (item.verdict) add(row, "span", { className: item.verdict, textContent: item.verdict });
    add(row, "span", { className: "note", textContent: item.truth ? "truth" : item.score?.toFixed(2) });
  }
  list.replaceChildren(rows);
  markRow(list, (row) => row.item === stage.selected);
}

/** Highlight a row, and bring it into the list's view without scrolling the page. */
function markRow(list, isChosen) {
  for (const row of list.children) {
    row.ariaCurrent = String(isChosen(row));
    if (!isChosen(row)) continue;
    const top = row.offsetTop - list.offsetTop;
    list.scrollTop = clamp(list.scrollTop, top + row.offsetHeight - list.clientHeight, top);
  }
}
