/** A true box that was found lies under its prediction, which says it all. */
const isCovered = (item) => Boolean(item.truth) && item.verdict === "found";

/** The 3D picture: points, boxes and the camera, with the mouse that steers it. */
class Stage {
  camera = new Camera();
  items = [];
  selected = null;
  hovered = null;
  /** The lowest and the highest height that shows. */
  cut = [-Infinity, Infinity];
  hasTags = true;
  tags = [];
  handles = [];
  /** Called with the selected item, or null. */
  onSelect = () => {};
  /** May take a press at a pixel from the camera, by returning { move(pixel), end(hasMoved) }. */
  grab = () => null;
  /** Draws over the boxes, and returns the handles that it drew. */
  decorate = () => [];

  #frame = null;
  #isStale = { points: false, boxes: false };
  #lastBatchAt = null;
  #isFramed = true;

  constructor(parent) {
    this.root = add(parent, "div", { className: "stage", stage: this });
    const [points, overlay] = [add(this.root, "canvas"), add(this.root, "canvas")];
    this.cloud = new Cloud(points);
    // This keeps the canvas off the GPU, where its lines would wait behind the points.
    this.pen = overlay.getContext("2d", { willReadFrequently: true });
    this.tip = add(this.root, "div", { className: "tip", hidden: true });
    const hint = "Drag to turn · Shift-drag to pan · Ctrl-wheel to zoom";
    add(this.root, "div", { className: "hint", textContent: hint });
    const tools = add(this.root, "div", { className: "tools" });
    button(tools, "Reset", () => this.resetView());
    button(tools, "Top", () => this.topView());
    button(tools, "+", () => this.steer((camera) => camera.zoom(1.4)), "Zoom in");
    button(tools, "−", () => this.steer((camera) => camera.zoom(1 / 1.4)), "Zoom out");

    this.#listen(overlay);
    points.addEventListener("webglcontextlost", (event) => event.preventDefault());
    points.addEventListener("webglcontextrestored", () => {
      this.cloud.setUp();
      this.redraw("points");
    });
    onThemeChange(() => this.redraw());
    new ResizeObserver(() => {
      this.camera.size = [this.root.clientWidth, this.root.clientHeight];
      const [width, height] = this.camera.size.map((pixels) => Math.round(pixels * devicePixelRatio));
      for (const canvas of [points, overlay]) Object.assign(canvas, { width, height });
      if (this.#isFramed) this.#frameRoom(this.camera.azimuth, this.camera.elevation);
      this.redraw("points");
    }).observe(this.root);
  }

  /** Show a scan, with its ceiling cut away. */
  load(content, layout) {
    this.cloud.load(content, layout);
    this.cut = [-Infinity, layout.cut ?? Infinity];
    this.resetView();
  }

  show(items) {
    this.items = items;
    if (!items.includes(this.hovered)) this.hover(null);
    if (!items.includes(this.selected)) this.select(null);
    this.redraw();
  }

  select(item) {
    this.selected = item;
    this.onSelect(item);
    this.redraw();
  }

  hover(item) {
    if (item === this.hovered) return;
    this.hovered = item;
    this.redraw();
  }

  resetView() {
    this.#frameRoom(25 * DEGREE, 55 * DEGREE);
  }

  topView() {
    this.#frameRoom(0, 90 * DEGREE);
  }

  /** From above, at the same place and zoom, and square to the nearest axes. */
  lookDown() {
    const square = 90 * DEGREE * Math.round(this.camera.azimuth / (90 * DEGREE));
    if (this.#isFramed) this.topView();
    else this.steer((camera) => Object.assign(camera, { azimuth: square, elevation: 90 * DEGREE }));
  }

  #frameRoom(azimuth, elevation) {
    if (!this.cloud.layout) return;
    const { low, high, cut } = this.cloud.layout;
    const top = [high[0], high[1], cut ?? high[2]];
    Object.assign(this.camera, { azimuth, elevation });
    this.camera.frame([...times(plus(low, top), 0.5), ...minus(top, low), 0], 0.92);
    this.#isFramed = true;
    this.redraw("points");
  }

  steer(change) {
    change(this.camera);
    this.#isFramed = false;
    this.redraw("points");
  }

  /** Draw the boxes again in the next frame, and with "points" the points too. */
  redraw(what = "boxes") {
    this.#isStale[what] = this.#isStale.boxes = true;
    this.#frame ??= requestAnimationFrame((now) => this.#draw(now));
  }

  get isDrawing() {
    return this.#frame !== null;
  }

  #draw(now) {
    if (this.#isStale.points) this.cloud.restart(this.camera, this.cut);
    if (this.#isStale.boxes) this.#drawBoxes();
    this.#isStale = { points: false, boxes: false };
    const isWhole = this.cloud.isWhole;
    if (!isWhole) this.cloud.drawBatch(this.#lastBatchAt && now - this.#lastBatchAt);
    // A batch is always followed by another frame, whose time tells what the batch cost.
    this.#lastBatchAt = isWhole ? null : now;
    this.#frame = isWhole ? null : requestAnimationFrame((next) => this.#draw(next));
  }

  #isActive(item) {
    return item === this.selected || item === this.hovered;
  }

  /** The items within the cut, the most important first. */
  get #visible() {
    const isWithin = ({ box }) => box[2] + box[5] / 2 >= this.cut[0] && box[2] - box[5] / 2 <= this.cut[1];
    const rank = (item) => 4 * this.#isActive(item) + 2 * (item.verdict in MARKS) + (item.score ?? 1);
    return this.items.filter((item) => isWithin(item) || this.#isActive(item)).sort((a, b) => rank(b) - rank(a));
  }

  #drawBoxes() {
    const { pen, camera } = this;
    pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    pen.clearRect(0, 0, ...camera.size);
    const [visible, paper] = [this.#visible, themeColour("paper")];
    const [active, others] = [true, false].map((is) => visible.filter((item) => this.#isActive(item) === is));
    for (const item of others.toReversed()) drawBox(pen, camera, item, false, paper);
    if (this.selected) fade(pen, camera);
    for (const item of active) drawBox(pen, camera, item, true, paper);
    const needsTag = (item) => this.hasTags && !isCovered(item);
    this.tags = drawTags(pen, camera, [...active, ...others.filter(needsTag)], (item) => this.selected && !this.#isActive(item));
    this.handles = this.decorate(pen);

    this.tip.hidden = !this.hovered;
    if (!this.hovered) return;
    this.tip.textContent = describe(this.hovered);
    const corners = cornersOf(this.hovered.box).map((corner) => camera.project(corner));
    const [left, top] = [Math.max(...corners.map(([x]) => x)) + 10, camera.project(centreOf(this.hovered.box))[1]];
    this.tip.style.left = `${clamp(left, 0, camera.size[0] - 170)}px`;
    this.tip.style.top = `${clamp(top, 0, camera.size[1] - this.tip.offsetHeight)}px`;
  }

  /** The item of the tag at a pixel, or else the smallest box there, which others may enclose. */
  itemAt(pixel) {
    const [x, y] = pixel;
    const tag = this.tags.find((t) => x >= t.x && x <= t.x + t.width && y >= t.y && y <= t.y + TAG_HEIGHT);
    const pierced = this.#visible.filter(({ box }) => isPierced(box, this.camera.unproject(pixel), this.camera.forward));
    return tag?.item ?? pierced.sort((a, b) => isCovered(a) - isCovered(b) || volumeOf(a.box) - volumeOf(b.box))[0] ?? null;
  }

  #listen(canvas) {
    const pixelOf = (event) => [event.offsetX, event.offsetY];
    let press = null;
    canvas.oncontextmenu = (event) => event.preventDefault();
    canvas.onpointerleave = () => this.hover(null);
    canvas.onpointerdown = (event) => {
      if (press) return;
      document.activeElement.blur(); // so that a half-typed field goes to the box it was meant for
      canvas.setPointerCapture(event.pointerId);
      const pans = event.button !== 0 || event.shiftKey;
      press = { last: pixelOf(event), hasMoved: false, pans, drag: pans ? null : this.grab(pixelOf(event)) };
    };
    canvas.onpointermove = (event) => {
      const pixel = pixelOf(event);
      if (!press) return this.hover(this.itemAt(pixel));
      const step = minus(pixel, press.last);
      if (!event.isPrimary || (!press.hasMoved && norm(step) < 4)) return;
      Object.assign(press, { last: pixel, hasMoved: true });
      this.hover(null);
      if (press.drag) press.drag.move(pixel);
      else this.steer((camera) => (press.pans ? camera.pan(step) : camera.orbit(step)));
    };
    canvas.onpointerup = canvas.onpointercancel = (event) => {
      if (!press) return;
      const { drag, hasMoved, pans } = press;
      press = null;
      if (drag) drag.end(hasMoved);
      else if (!hasMoved && !pans && event.type === "pointerup") this.select(this.itemAt(pixelOf(event)));
    };
    canvas.addEventListener("wheel", (event) => {
      const pageScrolls = document.documentElement.scrollHeight > innerHeight + 1;
      if (pageScrolls && !event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      const pixels = clamp(event.deltaY * (event.deltaMode ? 30 : 1), -50, 50);
      this.steer((camera) => camera.zoom(Math.exp(-0.005 * pixels), pixelOf(event)));
    }, { passive: false });
  }
}
