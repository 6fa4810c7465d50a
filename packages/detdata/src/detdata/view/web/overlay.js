// Boxes and their tags, on a 2D canvas over the points, so that no wall hides them.
// An item is { name, box, score, colour }, and may have `truth` and a `verdict`.

const TAG_HEIGHT = 17;
const MARKS = {
  missed: { word: "missed", colour: "#ffb000" },
  false: { word: "false", colour: "#e5161d" },
};
/** Each edge's two corners, and the axis that it runs along. */
const EDGES = [0, 1, 2].flatMap((axis) =>
  [0, 1, 2, 3, 4, 5, 6, 7].filter((i) => !(i & (1 << axis))).map((i) => [i, i | (1 << axis), axis]));

/** Black or white, whichever reads better on a colour #rrggbb. */
function inkOn(colour) {
  const rgb = [1, 3, 5].map((at) => (parseInt(colour.slice(at, at + 2), 16) / 255) ** 2.2);
  return dot(rgb, [0.2126, 0.7152, 0.0722]) > 0.18 ? "#000" : "#fff";
}

function stroke(pen, path, colour, width, { alpha = 1, dash = [] } = {}) {
  Object.assign(pen, { strokeStyle: colour, lineWidth: width, globalAlpha: alpha, lineCap: "round" });
  pen.setLineDash(dash);
  pen.stroke(path);
  pen.globalAlpha = 1;
}

function polyline(pixels, path = new Path2D()) {
  path.moveTo(...pixels[0]);
  for (const pixel of pixels.slice(1)) path.lineTo(...pixel);
  return path;
}

/** A prediction has solid edges. A true box has dashed ones, and a tinted top. */
function drawBox(pen, camera, item, isActive, paper) {
  const corners = cornersOf(item.box).map((corner) => camera.project(corner));
  const facing = axesOf(item.box).map((axis) => dot(axis, camera.forward) < 0);
  const [front, back] = [new Path2D(), new Path2D()];
  for (const [from, to, along] of EDGES) {
    const isSeen = facing.some((side, axis) => axis !== along && side === Boolean(from & (1 << axis)));
    polyline([corners[from], corners[to]], isSeen ? front : back);
  }
  if (item.truth || isActive) {
    Object.assign(pen, { fillStyle: item.colour, globalAlpha: item.truth ? 0.28 : 0.12 });
    pen.fill(polyline([4, 5, 7, 6].map((i) => corners[i])));
  }
  const width = isActive ? 3.5 : 2;
  const dash = item.truth ? [6, 6] : [];
  const mark = MARKS[item.verdict];
  stroke(pen, back, item.colour, width / 2, { alpha: 0.6, dash });
  stroke(pen, front, mark?.colour ?? paper, width + (mark ? 5 : 2), { alpha: mark ? 0.6 : 0.7 });
  stroke(pen, front, item.colour, width, { dash });
}

/** Let all that is drawn so far step back. */
function fade(pen, camera) {
  pen.save();
  Object.assign(pen, { globalCompositeOperation: "destination-out", fillStyle: "#0009" });
  pen.fillRect(0, 0, ...camera.size);
  pen.restore();
}

/** The coloured pieces of a tag: any mark, and then the class and score. */
function tagParts(pen, { name, score, colour, verdict }) {
  const short = name.length > 24 ? `${name.slice(0, 23)}…` : name;
  const parts = [{ word: score === null ? short : `${short} ${score.toFixed(2)}`, colour }];
  if (MARKS[verdict]) parts.unshift(MARKS[verdict]);
  return parts.map((part) => ({ ...part, width: Math.ceil(pen.measureText(part.word).width) + 8 }));
}

const overlaps = (a, b) => a.x < b.x + b.width + 2 && b.x < a.x + a.width + 2 && Math.abs(a.y - b.y) < TAG_HEIGHT + 1;

/** Tag the items in turn, each at a free place by its box, or not at all. Returns the tags. */
function drawTags(pen, camera, items, isFaded) {
  Object.assign(pen, { font: "12px system-ui, sans-serif", textBaseline: "middle" });
  const tags = [];
  for (const item of items) {
    const parts = tagParts(pen, item);
    const width = parts.reduce((sum, part) => sum + part.width, 0);
    const corners = cornersOf(item.box).slice(4).map((corner) => camera.project(corner));
    const tag = corners
      .filter((corner) => corner.every((pixels, axis) => pixels >= 0 && pixels <= camera.size[axis]))
      .sort((a, b) => a[1] - b[1])
      .flatMap(([x, y]) => [y - TAG_HEIGHT, y].map((top) => ({
        item,
        width,
        x: clamp(x - width / 2, 0, camera.size[0] - width),
        y: clamp(top, 0, camera.size[1] - TAG_HEIGHT),
      })))
      .find((place) => !tags.some((other) => overlaps(place, other)));
    if (!tag) continue;
    tags.push(tag);
    let left = tag.x;
    pen.globalAlpha = isFaded(item) ? 0.45 : 1;
    for (const part of parts) {
      pen.fillStyle = part.colour;
      pen.fillRect(left, tag.y, part.width, TAG_HEIGHT);
      pen.fillStyle = inkOn(part.colour);
      pen.fillText(part.word, left + 4, tag.y + TAG_HEIGHT / 2 + 1);
      left += part.width;
    }
  }
  pen.globalAlpha = 1;
  return tags;
}
