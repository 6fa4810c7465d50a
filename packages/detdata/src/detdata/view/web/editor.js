const FIELDS = [
  { text: "turn °", index: 6, unit: DEGREE, digits: 1, step: 1 },
  ...["x", "y", "z", "length", "width", "height"].map((text, index) => ({ text, index, unit: 1, digits: 3, step: 0.01 })),
];
const NEW_BOX = { score: null, source: "{}" };

/** The stage and the panel that change one scan's boxes. */
class Editor {
  draft = null;
  /** What the server says of the scan. */
  scan = null;
  colours = new Map();
  isAdding = false;
  lastName = "object";
  /** Called after anything has changed. */
  onChange = () => {};

  constructor(root) {
    const stage = (this.stage = new Stage(root));
    stage.root.querySelector(".hint").textContent = "Drag to turn · Shift-drag to pan · Wheel to zoom · Click a box, then drag it or its handles";
    this.message = add(stage.root, "p", { className: "message", role: "status" });
    const panel = add(root, "div", { className: "panel" });
    this.tools = add(panel, "div", { className: "row" });
    this.#addFields(add(panel, "fieldset", { className: "fields" }));
    this.sliders = add(panel, "div");
    this.list = add(panel, "div", { className: "list boxes" });
    this.help = add(panel, "details");
    stage.onSelect = () => this.#showSelected();
    stage.grab = (pixel) => this.#grab(pixel);
    stage.decorate = (pen) => {
      const handles = this.canEdit && stage.selected ? handlesOf(stage.camera, stage.selected.box) : [];
      drawHandles(pen, stage.camera, handles);
      return handles;
    };
  }

  #addFields(fieldset) {
    const field = (text, fields) => add(add(fieldset, "label", { textContent: text }), "input", fields);
    this.fieldset = fieldset;
    this.nameField = field("class", { type: "text", onchange: () => this.#rename(this.nameField.value.trim()) });
    this.nameField.setAttribute("list", "classes");
    this.numberFields = FIELDS.map(({ text, index, unit, step }) => field(text, {
      type: "number",
      step,
      onchange: ({ target }) => {
        const value = target.valueAsNumber * unit;
        const isValid = Number.isFinite(value) && (index < 3 || index === 6 || value > 0);
        if (isValid) this.reshape((box) => box.with(index, value));
        else this.#showSelected();
      },
    }));
    this.classList = add(fieldset, "datalist", { id: "classes" });
  }

  open(draft, scan, points) {
    Object.assign(this, { draft, scan });
    this.learnColours(scan.colours);
    this.stage.load(points, scan.layout);
    this.sliders.replaceChildren();
    cutSliders(this.sliders, this.stage);
    this.say(scan.refusal ?? "", true);
    this.#show(-1);
  }

  close() {
    this.draft = this.scan = null;
    this.setAdding(false);
    this.stage.load(new ArrayBuffer(0), { count: 0, low: [0, 0, 0], high: [1, 1, 1] });
    this.sliders.replaceChildren();
    this.#show(-1);
  }

  say(text, isError = false) {
    this.message.textContent = text;
    this.message.classList.toggle("error", isError);
  }

  learnColours(pairs) {
    const known = this.colours.size;
    for (const [name, colour] of pairs) this.colours.set(name, colour);
    if (this.colours.size > known) this.classList.replaceChildren(...[...this.colours.keys()].sort().map((name) => new Option(name)));
  }

  get canEdit() {
    return Boolean(this.draft) && !this.scan.refusal;
  }

  get items() {
    return this.draft?.state.items ?? [];
  }

  /** The index of the selected box, or -1. */
  get selected() {
    return this.stage.items.indexOf(this.stage.selected);
  }

  #show(selected) {
    const { stage } = this;
    stage.show(this.items.map((item) => ({ ...item, colour: this.colours.get(item.name) ?? "#888888" })));
    listBoxes(this.list, stage);
    stage.select(stage.items[selected] ?? null);
    const unknown = this.items.map((item) => item.name).filter((name) => !this.colours.has(name));
    if (unknown.length) ask("colours", "POST", unknown).then((pairs) => this.#recolour(pairs), () => {});
  }

  #recolour(pairs) {
    this.learnColours(pairs);
    for (const item of this.stage.items) item.colour = this.colours.get(item.name) ?? item.colour;
    listBoxes(this.list, this.stage);
    this.stage.redraw();
  }

  #showSelected() {
    const item = this.stage.selected;
    markRow(this.list, (row) => row.item === item);
    // While a change is shown, nothing is selected for a moment. Disabling then would drop the focus.
    queueMicrotask(() => (this.fieldset.disabled = !this.stage.selected || !this.canEdit));
    this.nameField.value = item?.name ?? "";
    FIELDS.forEach(({ index, unit, digits }, k) => (this.numberFields[k].value = item ? (item.box[index] / unit).toFixed(digits) : ""));
    this.onChange();
  }

  #commit(items, selected, done = this.draft.state.done) {
    this.say("");
    this.draft.change({ items, selected, done });
    this.#show(selected);
  }

  /** A box that a person has changed is no longer a guess, so it loses its score. */
  #update(index, fields) {
    this.#commit(this.items.with(index, { ...this.items[index], ...fields, score: null }), index);
  }

  #append(item) {
    this.#commit([...this.items, { ...item, ...NEW_BOX }], this.items.length);
  }

  #rename(name) {
    if (!name || this.selected < 0) return this.#showSelected();
    this.lastName = name;
    this.#update(this.selected, { name });
  }

  reshape(change) {
    if (this.selected >= 0) this.#update(this.selected, { box: change(this.items[this.selected].box) });
  }

  /** By metres to the right, away and up, as the camera sees it. */
  nudge(right, ahead, up) {
    const { camera } = this.stage;
    this.reshape((box) => movedBy(box, plus(plus(times(camera.right, right), camera.ahead, ahead), UP, up)));
  }

  relabel() {
    this.fieldset.disabled = false;
    this.nameField.focus();
    this.nameField.select();
  }

  duplicate() {
    const { name, box } = this.items[this.selected];
    this.#append({ name, box: movedBy(box, times(axesOf(box)[0], box[3])) });
  }

  remove() {
    this.#commit(this.items.toSpliced(this.selected, 1), -1);
  }

  accept() {
    if (!this.draft.state.done) this.#commit(this.items.map((item) => ({ ...item, score: null })), -1, true);
  }

  /** -1 undoes, and 1 redoes. The box that the step concerns is selected. */
  step(steps) {
    const before = this.draft.state;
    this.draft.step(steps);
    this.#show((steps < 0 ? before : this.draft.state).selected);
  }

  selectNext(steps) {
    const { items } = this.stage;
    const from = this.selected < 0 && steps < 0 ? 0 : this.selected;
    this.stage.select(items.at((from + steps) % items.length) ?? null);
  }

  async #fitted(box, turn) {
    return (await ask(`scans/${this.draft.number}/fit`, "POST", { box, turn })).box;
  }

  async fit(turn) {
    const item = this.items[this.selected];
    const box = await this.#fitted(item.box, turn);
    if (!box) this.say("This box holds too few points to fit it to.");
    else if (this.items.includes(item)) this.#update(this.items.indexOf(item), { box });
  }

  setAdding(isAdding) {
    this.isAdding = isAdding;
    this.stage.root.classList.toggle("adding", isAdding);
    this.say(isAdding ? "Drag across the object's footprint." : "");
    if (isAdding) this.stage.lookDown();
    this.stage.select(null);
  }

  #grab(from) {
    if (!this.canEdit) return null;
    if (this.isAdding && this.stage.camera.seesFloor) return this.#drawing(from);
    const { camera, selected: item } = this.stage;
    if (!item) return null;
    const { box } = item;
    const handle = handleAt(this.stage.handles, from);
    if (!handle && !isPierced(box, camera.unproject(from), camera.forward)) return null;
    return {
      move: (to) => {
        item.box = handle ? handle.dragged(from, to) : slid(camera, box, from, to);
        this.#showSelected();
        this.stage.redraw();
      },
      end: (hasMoved) => {
        if (hasMoved && item === this.stage.selected) this.reshape(() => item.box);
        else if (!hasMoved && !handle) this.stage.select(this.stage.itemAt(from));
      },
    };
  }

  /** A new box has the footprint that is dragged, and the height of the points that show in it. */
  #drawing(from) {
    const { stage, draft, scan } = this;
    const top = Math.min(stage.cut[1], scan.layout.high[2]);
    const floor = Math.max(stage.cut[0], scan.floors.findLast((height) => height < top - 0.3) ?? 0);
    const item = { name: this.lastName, score: null, colour: this.colours.get(this.lastName) ?? "#888888" };
    const others = stage.items;
    return {
      move: (to) => {
        item.box = drawnBox(stage.camera, from, to, floor, Math.max(top - floor, 0.1));
        stage.show([...others, item]);
      },
      end: async (hasMoved) => {
        if (!hasMoved) return;
        const fitted = await this.#fitted(item.box, false).catch(() => null);
        if (draft !== this.draft) return;
        this.setAdding(false);
        const [middle, height] = fitted ? [fitted[2], fitted[5]] : [floor + 0.5, 1];
        this.#append({ name: item.name, box: item.box.with(2, middle).with(5, height) });
        this.relabel();
      },
    };
  }
}
