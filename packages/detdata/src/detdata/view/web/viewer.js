// The view of one scan in a saved page.

/** Give each box its verdict. A prediction's `match` is the index of the true box that it finds. */
function judge(items, kept) {
  const found = new Set(kept.map((item) => item.match));
  items.forEach((item, index) => {
    if (item.truth) item.verdict = found.has(index) ? "found" : "missed";
    else item.verdict = item.match >= 0 ? "found" : "false";
  });
}

function showCounts(line, items, iou) {
  const count = (truth, verdict) => items.filter((item) => item.truth === truth && item.verdict === verdict).length;
  line.replaceChildren();
  for (const [truth, verdict] of [[true, "found"], [true, "missed"], [false, "false"]]) {
    add(line, "b", { className: verdict, textContent: `${count(truth, verdict)} ${verdict}` });
    line.append(verdict === "false" ? ` at IoU ${iou}` : ", ");
  }
}

async function showView(root, data) {
  const stage = new Stage(root);
  stage.load(await unpack(data.points).arrayBuffer(), data.layout);
  const colours = new Map(data.colours);
  const items = data.boxes.map((box) => ({ ...box, colour: colours.get(box.name) }));
  const isScored = items.some((item) => item.score !== null);

  const panel = add(root, "div", { className: "panel" });
  const [sliders, kinds, classes] = ["", "row", "row"].map((className) => add(panel, "div", { className }));
  const [counts, status, details] = ["counts", "status note", "details"].map((className) => add(panel, "p", { className }));
  const list = add(panel, "div", { className: "list" });
  stage.onSelect = (selected) => {
    details.textContent = selected ? describe(selected) : "";
    markRow(list, (row) => row.item === selected);
  };

  const kindBoxes = new Map();
  for (const truth of new Set(items.map((item) => item.truth))) {
    const text = truth ? "truth" : isScored ? "predicted" : "boxes";
    kindBoxes.set(truth, checkbox(kinds, text, update, { colour: "var(--ink)", truth }));
  }
  const tagBox = checkbox(kinds, "tags", update);
  const mistakeBox = data.iou && checkbox(kinds, "only mistakes", update, { checked: false });
  const classBoxes = new Map(data.colours.map(([name, colour]) => [name, checkbox(classes, name, update, { colour })]));
  let minScore = data.minScore;

  function update() {
    const kept = items.filter((item) => (item.truth || (item.score ?? 1) >= minScore) && classBoxes.get(item.name).checked);
    if (data.iou) {
      judge(items, kept);
      showCounts(counts, kept, data.iou);
    }
    const shown = kept.filter((item) => kindBoxes.get(item.truth).checked && !(mistakeBox?.checked && item.verdict === "found"));
    status.textContent = `${shown.length} of ${items.length} boxes`;
    stage.hasTags = tagBox.checked;
    stage.show(shown.sort((a, b) => a.truth - b.truth));
    listBoxes(list, stage);
  }

  if (isScored) {
    slider(sliders, "Score ≥", { min: 0, max: 1, value: minScore }, (score) => {
      minScore = score;
      update();
      return score.toFixed(2);
    });
  }
  cutSliders(sliders, stage);
  update();
}

for (const root of document.querySelectorAll(".view")) {
  showView(root, JSON.parse(root.firstChild.textContent)).catch((error) => {
    root.replaceChildren();
    add(root, "p", { className: "error", textContent: error.message });
  });
}
