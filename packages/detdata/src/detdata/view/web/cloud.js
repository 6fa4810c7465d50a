// Points in WebGL. They come shuffled, so a frame draws only as many as it has time for, and the
// frames after it add the rest. That keeps the camera fluid on a scan of any size.

const VERTEX_SHADER = `#version 300 es
layout(location = 0) in vec3 position;
layout(location = 1) in vec3 rgb;
uniform vec3 target;
uniform mat3 view;
uniform vec2 cut, heights;
uniform float size;
uniform bool coloured;
out vec3 colour;
void main() {
  bool hidden = position.z < cut.x || position.z > cut.y;
  gl_Position = hidden ? vec4(2, 2, 2, 1) : vec4((position - target) * view, 1);
  gl_PointSize = size;
  float height = clamp((position.z - heights.x) / (heights.y - heights.x), 0.0, 1.0);
  colour = coloured ? rgb : mix(vec3(0.22, 0.32, 0.5), vec3(0.9, 0.76, 0.45), sqrt(height));
}`;

const FRAGMENT_SHADER = `#version 300 es
precision mediump float;
in vec3 colour;
out vec4 pixel;
void main() { pixel = vec4(colour, 1); }`;

const FRAME_MS = 33;
const LEAST_BATCH = 20_000;

class Cloud {
  count = 0;
  drawn = 0;
  /** Points a frame. It follows the speed of the machine. */
  batch = 50_000;

  constructor(canvas) {
    this.gl = canvas.getContext("webgl2", { antialias: false, preserveDrawingBuffer: true });
    if (!this.gl) throw new Error("This browser has WebGL 2 turned off. Turn it on, or use another browser.");
    this.setUp();
  }

  /** Needed again whenever the browser has taken the context away and given it back. */
  setUp() {
    const { gl } = this;
    this.program = gl.createProgram();
    for (const [kind, source] of [[gl.VERTEX_SHADER, VERTEX_SHADER], [gl.FRAGMENT_SHADER, FRAGMENT_SHADER]]) {
      const shader = gl.createShader(kind);
      gl.shaderSource(shader, source);
      gl.compileShader(shader);
      gl.attachShader(this.program, shader);
    }
    gl.linkProgram(this.program);
    gl.useProgram(this.program);
    gl.enable(gl.DEPTH_TEST);
    gl.bindBuffer(gl.ARRAY_BUFFER, gl.createBuffer());
    if (this.content) this.load(this.content, this.layout);
  }

  /** `content` holds float32 positions, and then any colours as bytes. */
  load(content, layout) {
    const { gl } = this;
    const { count, low, high } = layout;
    const coloured = content.byteLength > 12 * count;
    gl.bufferData(gl.ARRAY_BUFFER, content, gl.STATIC_DRAW);
    gl.vertexAttribPointer(0, 3, gl.FLOAT, false, 0, 0);
    gl.vertexAttribPointer(1, 3, gl.UNSIGNED_BYTE, true, 0, coloured ? 12 * count : 0);
    gl.enableVertexAttribArray(0);
    gl.enableVertexAttribArray(1);
    gl.uniform1i(this.uniform("coloured"), coloured);
    gl.uniform2f(this.uniform("heights"), low[2], Math.max(layout.cut ?? high[2], low[2] + 0.01));
    const [x, y, z] = minus(high, low);
    const surface = 2 * (x * y + y * z + z * x);
    Object.assign(this, { content, layout, count, spacing: Math.sqrt(surface / Math.max(count, 1)) });
  }

  uniform(name) {
    return this.gl.getUniformLocation(this.program, name);
  }

  /** Begin a new picture, of the points between two heights. */
  restart(camera, cut) {
    const { gl } = this;
    if (!this.layout) return;
    const { low, high } = this.layout;
    const depth = 3 * norm(minus(high, low)) + norm(minus(camera.target, low)) + 1;
    const [across, upwards] = camera.size.map((pixels) => (2 * camera.scale) / pixels);
    const view = [times(camera.right, across), times(camera.up, upwards), times(camera.forward, 1 / depth)];
    gl.uniformMatrix3fv(this.uniform("view"), false, view.flat());
    gl.uniform3fv(this.uniform("target"), camera.target);
    gl.uniform2fv(this.uniform("cut"), cut.map((height) => clamp(height, -1e9, 1e9)));
    gl.uniform1f(this.uniform("size"), devicePixelRatio * clamp(0.9 * this.spacing * camera.scale, 1.5, 7));
    gl.viewport(0, 0, gl.drawingBufferWidth, gl.drawingBufferHeight);
    gl.clear(gl.COLOR_BUFFER_BIT | gl.DEPTH_BUFFER_BIT);
    this.drawn = 0;
  }

  get isWhole() {
    return this.drawn >= this.count;
  }

  /** `elapsed` is how long the last batch took in ms, if that was in the frame before. */
  drawBatch(elapsed) {
    if (elapsed) {
      const factor = clamp(FRAME_MS / elapsed, 0.6, 1.25);
      this.batch = Math.round(Math.max(LEAST_BATCH, Math.min(this.batch * factor, this.count)));
    }
    const count = Math.min(this.batch, this.count - this.drawn);
    this.gl.drawArrays(this.gl.POINTS, this.drawn, count);
    this.drawn += count;
  }
}
