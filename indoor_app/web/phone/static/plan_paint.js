// How floors, routes and marks look.

const FILLS = {
  outline: "#ffffff",
  corridor: "#ffffff",
  door: "#ffffff",
  room: "#f8f2e3",
  untyped: "#dfe3e9",
  obstacle: "#cfd4dc",
  wall: "#6b7482",
  stairs: "#d3ecdc",
  escalator: "#d3ecdc",
  ramp: "#e4dbf6",
  lift: "#e4dbf6",
};
const SIGNS = { stairs: "Stairs", escalator: "Escalator", lift: "Lift", ramp: "Ramp" };
const FONT = "system-ui, sans-serif";

export function drawFloor(context, floor, { a, b, c, d, e, f }, scale, opacity) {
  context.save();
  context.transform(a, b, c, d, e, f);
  Object.assign(context, { globalAlpha: opacity, strokeStyle: "#aab2be", lineJoin: "round" });
  const walled = floor.areas.some((area) => area.kind === "door");
  for (const { kind, name, way, path } of floor.areas) {
    context.fillStyle = FILLS[way || (["untyped", "obstacle"].includes(kind) && name ? "room" : kind)];
    context.fill(path, "evenodd");
    const isWall = walled && kind === "room";
    context.strokeStyle = isWall ? FILLS.wall : "#aab2be";
    context.lineWidth = (isWall ? 1.1 : 0.7) / scale;
    if (kind !== "door" && kind !== "wall") context.stroke(path);
  }
  context.restore();
}

function write(context, text, x, y, font, colour) {
  Object.assign(context, { font, fillStyle: colour, textAlign: "center", textBaseline: "middle" });
  context.fillText(text, x, y);
}

/** The names that fit their rooms and keep clear of each other; in a stack, the floor's own. */
export function drawLabels(context, floor, pixel, scale, stacked) {
  if (stacked) {
    const [x, y] = floor.corners.map(pixel).reduce((p, q) => (q[0] < p[0] ? q : p), [Infinity, 0]);
    return write(context, floor.floor, Math.max(18, x - 20), y, `700 13px ${FONT}`, "#1c2430");
  }
  const taken = [];
  context.font = `11px ${FONT}`;
  for (const { name, way, middle, size } of floor.areas) {
    const text = SIGNS[way] ?? name;
    const [[x, y], width] = [pixel(middle), text ? context.measureText(text).width : Infinity];
    const covers = ([left, top, wide]) => Math.abs(left - x) < (wide + width) / 2 + 4 && Math.abs(top - y) < 13;
    if (width > 0.95 * size * scale || taken.some(covers)) continue;
    taken.push([x, y, width]);
    write(context, text, x, y, context.font, "#4b5565");
  }
}

/** The scale bar and, where there is no plan, squares of its length. */
export function drawGrid(context, scale, { e, f }, squares) {
  const { clientWidth: width, clientHeight: height } = context.canvas;
  const metres = [1, 2, 5, 10, 20, 50, 100, 200, 500, 1000].find((m) => m * scale >= 45) ?? 1000;
  const step = metres * scale;
  context.fillStyle = "#dde1e8";
  for (let x = e % step; squares && x < width; x += step) context.fillRect(x, 0, 1, height);
  for (let y = f % step; squares && y < height; y += step) context.fillRect(0, y, width, 1);
  context.fillStyle = "#ffffffd9";
  context.fillRect(7, height - 32, step + 10, 25);
  context.fillStyle = "#5b6676";
  context.fillRect(12, height - 14, step, 2);
  write(context, `${metres} m`, 12 + step / 2, height - 23, `11px ${FONT}`, "#5b6676");
}

export function drawLine(context, pixels, broken, colour, width) {
  context.save();
  Object.assign(context, { strokeStyle: colour, lineWidth: width, lineCap: "round" });
  pixels.forEach((end, n) => {
    if (!end || !pixels[n - 1]) return;
    context.setLineDash(broken[n] ? [1, 2 * width + 1] : []);
    context.beginPath();
    context.moveTo(...pixels[n - 1]);
    context.lineTo(...end);
    context.stroke();
  });
  context.restore();
}

function disc(context, [x, y], radius, fill, edge) {
  Object.assign(context, { fillStyle: fill, strokeStyle: edge, lineWidth: 2 });
  context.beginPath();
  context.arc(x, y, radius, 0, 2 * Math.PI);
  context.fill();
  context.stroke();
}

export function drawPin(context, at, { text, colour, hollow, large }) {
  disc(context, at, large ? 15 : 11, hollow ? "#fff" : colour, hollow ? colour : "#fff");
  write(context, text, at[0], at[1] + 0.5, `700 ${large ? 14 : 11}px ${FONT}`, hollow ? colour : "#fff");
}

export function drawWalker(context, at, radius, tilt) {
  context.fillStyle = "#17754a22";
  context.beginPath();
  context.ellipse(...at, radius, radius * tilt, 0, 0, 2 * Math.PI);
  context.fill();
  disc(context, at, 7, "#17754a", "#fff");
}
