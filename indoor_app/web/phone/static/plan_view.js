// The floors on a canvas, singly or stacked, with panning, zooming and taps.

import { element } from "./common.js";
import { drawFloor, drawGrid, drawLabels, drawLine, drawPin, drawWalker } from "./plan_paint.js";

const TILT = 0.42; // How much a stacked floor is foreshortened.
const TAP_PX = 8;
const IDLE_MS = 8000;
const NO_PLAN = { floor: null, shift: [0, 0], areas: [] };

function extent(points) {
  const box = { left: Infinity, right: -Infinity, low: Infinity, high: -Infinity };
  for (const [x, y] of points) {
    [box.left, box.right] = [Math.min(box.left, x), Math.max(box.right, x)];
    [box.low, box.high] = [Math.min(box.low, y), Math.max(box.high, y)];
  }
  return {
    middle: [(box.left + box.right) / 2, (box.low + box.high) / 2],
    width: box.right - box.left,
    height: box.high - box.low,
  };
}

/** Points are {x, y, floor} in the user's own metres and labels. */
export class PlanView {
  level = 0;
  stacked = false;
  scene = {};
  #yaw = -0.25;
  #scale = 10;
  #middle = [0, 0];
  #pointers = new Map();
  #moved = 0;
  #touchedMs = 0;
  #frame = 0;
  #fitted = [];

  constructor(box, floors, onTap) {
    this.floors = floors.length ? floors : [NO_PLAN];
    this.canvas = box.querySelector("canvas");
    this.canvas.view = this;
    // Canvases compute in float32, which UTM coordinates would not survive.
    const first = this.floors.flatMap((floor) => floor.areas)[0];
    const origin = first?.middle ?? [0, 0];
    for (const floor of this.floors) {
      floor.offset = floor.shift.map((by, axis) => by - origin[axis]);
      floor.corners = floor.areas.flatMap((area) => area.rings.flat());
      for (const area of floor.areas) this.#prepare(area, floor.offset);
    }
    this.#addControls(box);
    this.#listen(onTap);
    new ResizeObserver(() => (this.#fitted ? this.fit(this.#fitted) : this.draw())).observe(box);
  }

  #prepare(area, [east, north]) {
    area.path = new Path2D();
    for (const ring of area.rings) {
      ring.forEach(([x, y], n) => area.path[n ? "lineTo" : "moveTo"](x + east, y + north));
      area.path.closePath();
    }
    const { width, height } = extent(area.rings.flat());
    area.size = Math.sqrt(width * height);
  }

  #addControls(box) {
    const button = (text, title, onclick) =>
      element("button", { className: "button small", title, ariaLabel: title, onclick }, text);
    const pick = (level) => () => {
      const wasStacked = this.stacked;
      [this.level, this.stacked] = [level, false];
      if (wasStacked || this.#fitted) this.fit(this.scene.route);
      this.draw();
    };
    this.levelButtons = this.floors.map(({ floor }, n) => button(floor ?? "", `Floor ${floor}`, pick(n)));
    this.stackButton = button("3-D", "Stack the floors", () => {
      this.stacked = !this.stacked;
      this.fit(this.scene.route);
    });
    const middle = () => [this.canvas.clientWidth / 2, this.canvas.clientHeight / 2];
    const hidden = this.floors.length < 2;
    box.append(
      element("div", { className: "levels", hidden }, this.stackButton, ...this.levelButtons),
      element(
        "div",
        { className: "zoom" },
        button("+", "Zoom in", () => this.#zoom(1.5, middle())),
        button("−", "Zoom out", () => this.#zoom(1 / 1.5, middle())),
        button("Fit", "Show the whole floor", () => this.fit()),
      ),
    );
  }

  #listen(onTap) {
    const { canvas } = this;
    const place = (event) => [event.offsetX, event.offsetY];
    canvas.onpointerdown = (event) => {
      this.#touchedMs = Date.now();
      canvas.setPointerCapture(event.pointerId);
      this.#pointers.set(event.pointerId, place(event));
      this.#moved = this.#pointers.size > 1 ? Infinity : 0;
    };
    canvas.onpointermove = (event) => {
      if (!this.#pointers.has(event.pointerId)) return;
      const before = extent(this.#pointers.values());
      this.#pointers.set(event.pointerId, place(event));
      const after = extent(this.#pointers.values());
      const [dx, dy] = after.middle.map((now, axis) => now - before.middle[axis]);
      this.#moved += Math.hypot(dx, dy);
      if (this.#moved <= TAP_PX) return;
      const turning = this.stacked && this.#pointers.size === 1;
      if (turning) this.#yaw += dx / 200;
      else this.#middle[0] -= dx / this.#scale;
      this.#middle[1] += dy / this.#scale;
      const spread = ({ width, height }) => Math.hypot(width, height) || 1;
      this.#zoom(spread(after) / spread(before), after.middle);
    };
    canvas.onpointercancel = (event) => this.#pointers.delete(event.pointerId);
    canvas.onpointerup = (event) => {
      if (!this.#pointers.delete(event.pointerId) || this.#moved > TAP_PX) return;
      const point = this.#pointAt(place(event));
      if (point) onTap(point, place(event));
    };
    const wheel = (event) => {
      event.preventDefault();
      this.#zoom(Math.exp(-event.deltaY / 400), place(event));
    };
    canvas.addEventListener("wheel", wheel, { passive: false });
  }

  #zoom(factor, [left, top]) {
    const scale = Math.min(200, Math.max(0.05, this.#scale * factor));
    const nearer = 1 / this.#scale - 1 / scale;
    this.#middle[0] += (left - this.canvas.clientWidth / 2) * nearer;
    this.#middle[1] -= (top - this.canvas.clientHeight / 2) * nearer;
    [this.#scale, this.#fitted] = [scale, null];
    this.draw();
  }

  /** Whether the view can move without pulling the plan from under a finger. */
  get idle() {
    return !this.#pointers.size && Date.now() - this.#touchedMs > IDLE_MS;
  }

  /** The index of a point's floor, or -1. */
  levelOf({ floor }) {
    const key = (label) => String(label).trim().toLowerCase();
    if (this.floors.length === 1) return 0;
    return this.floors.findIndex((other) => key(other.floor) === key(floor));
  }

  /** The levels in view. A stack leaves out those above and below a route across floors. */
  #levels() {
    if (!this.stacked) return [this.level];
    const used = (this.scene.route ?? []).map((point) => this.levelOf(point));
    const [low, high] = [Math.min(...used), Math.max(...used)];
    return [...this.floors.keys()].filter((n) => !(low < high) || (low <= n && n <= high));
  }

  /** From a floor's shifted metres to the picture's, with y up. */
  #pose(level) {
    if (!this.stacked) return new DOMMatrix();
    this.whole ??= extent(
      this.floors.flatMap(({ corners, offset }) => corners.map(([x, y]) => [x + offset[0], y + offset[1]])),
    );
    const { middle, width, height } = this.whole;
    const gap = (width + height) * (this.#levels().length > 4 ? 0.11 : 0.16);
    return new DOMMatrix()
      .translate(0, level * gap)
      .scale(1, TILT)
      .rotate((this.#yaw * 180) / Math.PI)
      .translate(-middle[0], -middle[1]);
  }

  #matrix(level) {
    return new DOMMatrix()
      .translate(this.canvas.clientWidth / 2, this.canvas.clientHeight / 2)
      .scale(this.#scale, -this.#scale)
      .translate(-this.#middle[0], -this.#middle[1])
      .multiply(this.#pose(level));
  }

  #through({ a, b, c, d, e, f }, level, [x, y]) {
    const [east, north] = this.floors[level].offset;
    return [a * (x + east) + c * (y + north) + e, b * (x + east) + d * (y + north) + f];
  }

  /** Where a point is on the canvas, or null if its floor is not in view. */
  pixelOf(point, levels = this.#levels()) {
    const level = this.levelOf(point);
    if (!levels.includes(level)) return null;
    return this.#through(this.#matrix(level), level, [point.x, point.y]);
  }

  /** The point under a pixel, on the highest floor that is drawn there. */
  #pointAt([left, top]) {
    const context = this.canvas.getContext("2d");
    context.resetTransform();
    for (const level of this.#levels().reverse()) {
      const { floor, offset, areas } = this.floors[level];
      const { x, y } = this.#matrix(level).inverse().transformPoint({ x: left, y: top });
      const held = areas.filter((area) => context.isPointInPath(area.path, x, y, "evenodd"));
      const round = (metres) => Math.round(metres * 100) / 100;
      if (held.length || !this.stacked) return { x: round(x - offset[0]), y: round(y - offset[1]), floor };
    }
    return null;
  }

  /** Brings into view those of the points that are on this floor, or else all that is drawn. */
  fit(points = []) {
    const here = this.stacked ? [] : points.filter((point) => this.levelOf(point) === this.level);
    const seen = this.#levels().flatMap((level) => {
      const pose = this.#pose(level);
      const corners = here.length ? here.map(({ x, y }) => [x, y]) : this.floors[level].corners;
      return corners.map((corner) => this.#through(pose, level, corner));
    });
    const { middle, width, height } = extent(seen.length ? seen : [[0, 0]]);
    const least = here.length || !seen.length ? Math.max(30, this.canvas.clientHeight / 15) : 5;
    const margin = here.length ? 1.3 : 1.04;
    this.#scale = Math.max(
      0.05,
      Math.min(
        (this.canvas.clientWidth - 30) / Math.max(margin * width, least),
        (this.canvas.clientHeight - 110) / Math.max(margin * height, least),
      ),
    );
    [this.#middle, this.#fitted] = [middle, points];
    this.draw();
  }

  /** Turns to a point's floor, and pans if it is near the edge. */
  follow(point) {
    if (this.stacked || this.levelOf(point) < 0) return;
    this.level = this.levelOf(point);
    const [left, top] = this.pixelOf(point);
    const { clientWidth: width, clientHeight: height } = this.canvas;
    if (left < 25 || left > width - 25 || top < 55 || top > height - 55) {
      this.#middle = this.#through(new DOMMatrix(), this.level, [point.x, point.y]);
      this.#fitted = null;
    }
    this.draw();
  }

  /** Changes any of `route`, `trail`, `pins` (points with text and colour) and `walker`. */
  show(changes) {
    Object.assign(this.scene, changes);
    this.draw();
  }

  draw() {
    this.#frame ||= requestAnimationFrame(() => {
      this.#frame = 0;
      this.#paint();
    });
  }

  #paint() {
    const { canvas, stacked } = this;
    const { route = [], trail = [], pins = [], walker, dashed } = this.scene;
    const used = new Set(route.map((point) => this.levelOf(point)));
    this.stackButton.setAttribute("aria-pressed", stacked);
    this.levelButtons.forEach((button, level) => {
      button.setAttribute("aria-pressed", !stacked && level === this.level);
      button.classList.toggle("used", used.has(level));
    });
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    const context = canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    const levels = this.#levels();
    for (const level of levels) {
      const [floor, matrix] = [this.floors[level], this.#matrix(level)];
      const pixel = (xy) => this.#through(matrix, level, xy);
      drawFloor(context, floor, matrix, this.#scale, stacked ? 0.86 : 1);
      drawLabels(context, floor, pixel, this.#scale, stacked);
    }
    if (!stacked) drawGrid(context, this.#scale, this.#matrix(this.level), !this.floors[0].areas.length);
    const pixels = (points) => points.map((point) => this.pixelOf(point, levels));
    drawLine(context, pixels(trail), [], "#17754a", 2.5);
    const broken = route.map((point, n) => dashed || point.floor !== route[n - 1]?.floor);
    drawLine(context, pixels(route), broken, "#1f5fbf", dashed ? 2 : 4);
    pixels(pins).forEach((at, n) => at && drawPin(context, at, pins[n]));
    const at = walker && this.pixelOf(walker, levels);
    if (at) drawWalker(context, at, 2.45 * walker.sigma * this.#scale, stacked ? TILT : 1);
  }
}
