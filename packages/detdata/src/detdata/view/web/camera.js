/** An orbiting camera without perspective, so that a pixel is the same length everywhere. */
class Camera {
  target = [0, 0, 0];
  azimuth = 0;
  elevation = 0;
  /** Pixels a metre. */
  scale = 1;
  /** Of the picture, in CSS pixels. */
  size = [1, 1];

  get right() {
    return [Math.cos(this.azimuth), Math.sin(this.azimuth), 0];
  }

  /** Level, and away from the viewer. */
  get ahead() {
    return [-Math.sin(this.azimuth), Math.cos(this.azimuth), 0];
  }

  get up() {
    return plus(times(this.ahead, Math.sin(this.elevation)), [0, 0, Math.cos(this.elevation)]);
  }

  get forward() {
    return plus(times(this.ahead, Math.cos(this.elevation)), [0, 0, -Math.sin(this.elevation)]);
  }

  /** A vector in the room -> pixels, with y downwards. */
  pixelsOf(vector) {
    return [this.scale * dot(vector, this.right), -this.scale * dot(vector, this.up)];
  }

  project(point) {
    return plus(this.pixelsOf(minus(point, this.target)), this.size, 0.5);
  }

  /** A pixel -> its point at the target's depth. */
  unproject(pixel) {
    const [x, y] = times(plus(pixel, this.size, -0.5), 1 / this.scale);
    return plus(plus(this.target, this.right, x), this.up, -y);
  }

  /** Whether a pixel tells a place on the floor well enough to work with. */
  get seesFloor() {
    return Math.abs(this.elevation) > 10 * DEGREE;
  }

  /** A pixel -> its point at a given height. It needs `seesFloor`. */
  atHeight(pixel, height) {
    const point = this.unproject(pixel);
    return plus(point, this.forward, (height - point[2]) / this.forward[2]);
  }

  orbit([x, y]) {
    this.azimuth -= 0.4 * DEGREE * x;
    this.elevation = clamp(this.elevation + 0.4 * DEGREE * y, -90 * DEGREE, 90 * DEGREE);
  }

  pan(pixels) {
    this.target = this.unproject(minus(times(this.size, 0.5), pixels));
  }

  /** What is under `pixel` stays there. */
  zoom(factor, pixel = times(this.size, 0.5)) {
    const before = this.unproject(pixel);
    this.scale = clamp(this.scale * factor, 0.01, 20000);
    this.target = plus(this.target, minus(before, this.unproject(pixel)));
  }

  /** Centre a box, and let it fill a share of the picture. */
  frame(box, share) {
    this.target = centreOf(box);
    const corners = cornersOf(box).map((corner) => minus(corner, this.target));
    const reach = (axis) => 2 * Math.max(0.05, ...corners.map((corner) => dot(corner, axis)));
    this.scale = share * Math.min(this.size[0] / reach(this.right), this.size[1] / reach(this.up));
  }
}
