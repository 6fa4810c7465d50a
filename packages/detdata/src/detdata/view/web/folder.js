// The review page: the folder's scans, and the commands with their keys.

const root = document.querySelector(".review");
const side = add(root, "div", { className: "panel scans" });
const editor = new Editor(root);
const { stage } = editor;
const tally = add(side, "b");
const scanTools = add(side, "div", { className: "row" });
const saveLine = add(side, "p", { className: "saving", role: "status" });
const scanList = add(side, "div", { className: "list" });
const notes = add(side, "p", { className: "note" });

/** Kept while the page is open, so that undo still works after a visit to another scan. */
const drafts = new Map();
let folder = { scans: [], queue: [] };
let current = -1;

async function refresh() {
  const fresh = await ask("scans");
  editor.learnColours(fresh.colours);
  const hasChanged = JSON.stringify(fresh.scans) !== JSON.stringify(folder.scans);
  folder = fresh;
  if (!hasChanged) return;
  tally.textContent = `${folder.scans.filter(({ state }) => state === "done").length} of ${folder.scans.length} scans done`;
  const rows = new DocumentFragment();
  folder.scans.forEach(({ name, state, certainty }, number) => {
    const row = add(rows, "button", { number, title: name, onclick: () => run(() => openScan(number)) });
    row.ariaCurrent = String(number === current);
    add(row, "span", { className: "name", textContent: name });
    const text = certainty === null ? state : certainty.toFixed(2);
    add(row, "span", { className: state === "unreadable" ? "error" : `note ${state}`, textContent: text });
  });
  scanList.replaceChildren(rows);
}

async function openScan(number) {
  if (!(number in folder.scans)) return;
  const left = editor.draft;
  await left?.save();
  if (left?.failure) {
    if (!confirm("The last change is not saved. Leave this scan, and lose it?")) return;
    drafts.delete(left.number);
  }
  current = number;
  history.replaceState(null, "", `#${number}`);
  markRow(scanList, (row) => row.number === number);
  editor.close();
  editor.say(`Opening ${folder.scans[number].name}…`);
  notes.textContent = "";
  try {
    const scan = await ask(`scans/${number}`);
    const points = number === current && (await ask(`scans/${number}/points`));
    if (number !== current) return;
    if (drafts.get(number)?.version !== scan.version) drafts.set(number, new Draft(number, scan));
    drafts.get(number).onSaving = showSaving;
    editor.open(drafts.get(number), scan, points);
    notes.textContent = scan.notes.join("\n");
  } catch (error) {
    if (number === current) editor.say(error.message, true);
  }
  await refresh();
}

async function openLeastCertain() {
  await editor.draft?.save();
  await refresh();
  // Each press goes further down the queue, so that a scan can be put off.
  const next = folder.queue[(folder.queue.indexOf(current) + 1) % folder.queue.length];
  if (next === undefined) editor.say("No scan is left to review.");
  else if (next !== current) await openScan(next);
}

async function accept() {
  const { draft } = editor;
  editor.accept();
  await draft.save();
  if (!draft.failure) await openLeastCertain();
}

function showSaving() {
  const { draft } = editor;
  saveLine.textContent = !draft ? "" : draft.failure ? "Not saved" : draft.isSaved ? "All changes saved" : "Saving…";
  saveLine.className = `saving ${draft?.failure ? "error" : "note"}`;
  if (draft?.failure) editor.say(`Not saved: ${draft.failure}`, true);
}

async function run(action) {
  try {
    await action();
  } catch (error) {
    editor.say(error.message, true);
  }
}

const always = () => true;
const canEdit = () => editor.canEdit;
const hasBox = () => editor.canEdit && editor.selected >= 0;
const nudge = (...way) => (isShifted) => editor.nudge(...times(way, isShifted ? 0.1 : 0.01));
const turn = (way) => (isShifted) => editor.reshape((box) => turnedTo(box, box[6] + way * (isShifted ? 15 : 1) * DEGREE));
const canStep = (steps) => () => editor.canEdit && editor.draft.canStep(steps);

/** `keys` maps each key to its action, which is told whether Shift is held. */
const COMMANDS = [
  { button: "Add", help: "add a box", when: canEdit, keys: { A: () => editor.setAdding(!editor.isAdding) } },
  { button: "Duplicate", help: "duplicate", when: hasBox, keys: { D: () => editor.duplicate() } },
  { button: "Delete", help: "delete", when: hasBox, keys: { Delete: () => editor.remove(), Backspace: () => editor.remove() } },
  { button: "Fit", help: "fit to its points; with Shift, turn it too", when: hasBox, keys: { F: (isShifted) => editor.fit(isShifted) } },
  { button: "Undo", help: "undo", when: canStep(-1), keys: { "Ctrl-Z": () => editor.step(-1) } },
  { button: "Redo", help: "redo", when: canStep(1), keys: { "Ctrl-Y": () => editor.step(1) } },
  { help: "change the class", when: hasBox, keys: { L: () => editor.relabel() } },
  { help: "move 1 cm; with Shift, 10", when: hasBox, keys: { "←": nudge(-1, 0, 0), "→": nudge(1, 0, 0), "↑": nudge(0, 1, 0), "↓": nudge(0, -1, 0) } },
  { help: "raise, lower", when: hasBox, keys: { W: nudge(0, 0, 1), S: nudge(0, 0, -1) } },
  { help: "turn 1°; with Shift, 15°", when: hasBox, keys: { Q: turn(1), E: turn(-1) } },
  { help: "next, previous box", when: always, keys: { J: () => editor.selectNext(1), K: () => editor.selectNext(-1) } },
  { help: "select nothing", when: canEdit, keys: { Escape: () => editor.setAdding(false) } },
  { help: "zoom to the box", when: () => stage.selected, keys: { Z: () => stage.steer((camera) => camera.frame(stage.selected.box, 0.5)) } },
  { help: "top view, reset view", when: always, keys: { T: () => stage.topView(), R: () => stage.resetView() } },
  { button: "Accept", parent: scanTools, help: "accept, and go on", when: canEdit, keys: { Enter: accept } },
  { button: "Least certain", parent: scanTools, help: "least certain scan", when: always, keys: { N: openLeastCertain } },
  { help: "previous, next scan", when: always, keys: { ",": () => openScan(current - 1), ".": () => openScan(current + 1) } },
];

add(editor.help, "summary", { textContent: "Keys" });
const keyTable = add(editor.help, "table");
for (const command of COMMANDS) {
  const [key, action] = Object.entries(command.keys)[0];
  const row = add(keyTable, "tr");
  for (const textContent of [Object.keys(command.keys).join(" "), command.help]) add(row, "td", { textContent });
  if (!command.button) continue;
  const onclick = (event) => run(() => action(event.shiftKey));
  command.element = button(command.parent ?? editor.tools, command.button, onclick, `${key}: ${command.help}`);
}

editor.onChange = () => {
  for (const { element, when } of COMMANDS) if (element) element.disabled = !when();
  COMMANDS[0].element.ariaPressed = String(editor.isAdding);
  showSaving();
};

function keyName({ key, ctrlKey, metaKey, shiftKey }) {
  const arrows = { ArrowLeft: "←", ArrowRight: "→", ArrowUp: "↑", ArrowDown: "↓" };
  const name = arrows[key] ?? (key.length === 1 ? key.toUpperCase() : key);
  if (!ctrlKey && !metaKey) return name;
  return name === "Z" && shiftKey ? "Ctrl-Y" : `Ctrl-${name}`;
}

addEventListener("keydown", (event) => {
  const { target, key } = event;
  if (!key || event.altKey) return; // choosing from a field's list sends an event without a key
  if (target.matches("input[type=text], input[type=number]")) {
    if (key === "Enter" || key === "Escape") setTimeout(() => target.blur());
    return;
  }
  const isTheirs = target.matches("input") ? key.startsWith("Arrow") : key === "Enter" && target.matches("button, summary");
  const name = keyName(event);
  const command = COMMANDS.find(({ keys, when }) => Object.hasOwn(keys, name) && when());
  if (isTheirs || !command) return;
  event.preventDefault();
  // A key that is held a moment too long must not accept a scan that nobody has seen.
  if (!(event.repeat && key === "Enter")) run(() => command.keys[name](event.shiftKey));
});
// What the mouse has used gives the keys back, or Enter would press it again.
addEventListener("click", ({ target, detail }) => detail && target.closest("button, summary, [type=range]")?.blur());
addEventListener("beforeunload", (event) => editor.draft?.isSaved === false && event.preventDefault());
// The model goes on through the folder, and a save that failed may work by now.
setInterval(() => Promise.all([editor.draft?.save(), refresh()]).catch(() => {}), 1500);

run(async () => {
  await refresh();
  const wanted = Number.parseInt(location.hash.slice(1), 10);
  await openScan(wanted in folder.scans ? wanted : folder.queue[0] ?? 0);
});
