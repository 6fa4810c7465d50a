// Changing a box with the mouse. A handle has a `point`, and a function `dragged(from, to)` from
// two pixels to the changed box.

const THINNEST = 0.01;
const HANDLE_RADIUS = 6;
const UP = [0, 0, 1];

const movedBy = (box, step) => [...plus(centreOf(box), step), ...box.slice(3)];
const turnedTo = (box, yaw) => box.with(6, yaw - 2 * Math.PI * Math.round(yaw / (2 * Math.PI)));

/** On the floor plan, or across the picture where the camera looks along the floor. */
function slid(camera, box, from, to) {
  const pointAt = (pixel) => (camera.seesFloor ? camera.atHeight(pixel, box[2]) : camera.unproject(pixel));
  return movedBy(box, minus(pointAt(to), pointAt(from)));
}

/** Metres along an axis that a drag stands for. */
function travel(camera, axis, from, to) {
  const pixels = camera.pixelsOf(axis);
  return dot(minus(to, from), pixels) / dot(pixels, pixels);
}

function handlesOf(camera, box) {
  const [centre, axes] = [centreOf(box), axesOf(box)];
  const isAcross = (axis) => norm(camera.pixelsOf(axis)) > 0.25 * camera.scale;
  const handles = axes.flatMap((axis, k) => (isAcross(axis) ? [1, -1] : []).map((side) => ({
    kind: "resize",
    point: plus(centre, axis, (side * box[3 + k]) / 2),
    dragged(from, to) {
      const growth = Math.max(side * travel(camera, axis, from, to), THINNEST - box[3 + k]);
      return movedBy(box, times(axis, (side * growth) / 2)).with(3 + k, box[3 + k] + growth);
    },
  })));
  /** A handle on a stalk of 36 pixels. */
  const beyond = (k) => {
    const root = plus(centre, axes[k], box[3 + k] / 2);
    return { root, point: plus(root, axes[k], 36 / norm(camera.pixelsOf(axes[k]))) };
  };
  if (isAcross(UP)) {
    const dragged = (from, to) => movedBy(box, times(UP, travel(camera, UP, from, to)));
    handles.push({ kind: "lift", sign: "↕", ...beyond(2), dragged });
  }
  if (camera.seesFloor) {
    const bearing = (pixel) => {
      const [x, y] = minus(camera.atHeight(pixel, box[2]), centre);
      return Math.atan2(y, x);
    };
    const dragged = (from, to) => turnedTo(box, box[6] + bearing(to) - bearing(from));
    handles.push({ kind: "turn", sign: "↻", ...beyond(0), dragged });
  }
  return handles.map((handle) => ({ ...handle, pixel: camera.project(handle.point) }));
}

function handleAt(handles, pixel) {
  const gap = (handle) => norm(minus(handle.pixel, pixel));
  return handles.filter((handle) => gap(handle) < 2 * HANDLE_RADIUS).sort((a, b) => gap(a) - gap(b))[0];
}

function drawHandles(pen, camera, handles) {
  pen.save();
  for (const { pixel, root, sign } of handles) {
    if (root) stroke(pen, polyline([camera.project(root), pixel]), themeColour("ink"), 1.5);
    const disc = new Path2D();
    disc.arc(...pixel, sign ? 1.6 * HANDLE_RADIUS : HANDLE_RADIUS, 0, 2 * Math.PI);
    pen.fillStyle = "#fff";
    pen.fill(disc);
    stroke(pen, disc, "#000", 1.5);
    Object.assign(pen, { fillStyle: "#000", textAlign: "center", font: "14px system-ui, sans-serif" });
    if (sign) pen.fillText(sign, pixel[0], pixel[1] + 1);
  }
  pen.restore();
}

/** The box between two pixels on a floor, square to the picture. */
function drawnBox(camera, from, to, floor, height) {
  const [a, b] = [from, to].map((pixel) => camera.atHeight(pixel, floor));
  const sides = [camera.right, camera.ahead].map((axis) => Math.max(THINNEST, Math.abs(dot(minus(b, a), axis))));
  return turnedTo([...plus(times(plus(a, b), 0.5), UP, height / 2), ...sides, height, 0], camera.azimuth);
}
