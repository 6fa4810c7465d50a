// Geometry of a box [cx, cy, cz, dx, dy, dz, yaw]: metres, z up, yaw counter-clockwise.

const centreOf = (box) => box.slice(0, 3);
const volumeOf = (box) => box[3] * box[4] * box[5];
const sizeText = (box) => `${box.slice(3, 6).map((side) => side.toFixed(2)).join(" × ")} m`;

function axesOf(box) {
  const [cos, sin] = [Math.cos(box[6]), Math.sin(box[6])];
  return [[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]];
}

/** The bits of a corner's index tell its side along each axis. */
function cornersOf(box) {
  const axes = axesOf(box);
  return Array.from({ length: 8 }, (_, index) =>
    axes.reduce((point, axis, k) => plus(point, axis, (((index >> k) & 1) - 0.5) * box[3 + k]), centreOf(box)));
}

/** Whether the line through `point` along `direction` meets the box. */
function isPierced(box, point, direction) {
  const spans = axesOf(box).map((axis, k) => {
    const [start, speed] = [dot(minus(point, box), axis), dot(direction, axis)];
    return [-0.5, 0.5].map((side) => (side * box[3 + k] - start) / speed).sort((a, b) => a - b);
  });
  return Math.max(...spans.map((span) => span[0])) <= Math.min(...spans.map((span) => span[1]));
}
