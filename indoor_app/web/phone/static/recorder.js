// The page /phone: records a walk and its waypoints, and shows where the walker is.

import { $, clock, element, recall, remember, request, say } from "./common.js";
import { Live, heading } from "./live.js";
import { Motion } from "./motion.js";
import { Outbox } from "./outbox.js";
import { PlanView } from "./plan_view.js";
import { listRecordings } from "./recordings_list.js";

const PIECE_MS = 1000;
const REACH_PX = 30;
const RATE_WINDOW_S = 3;
const [BLUE, GREEN] = ["#1f5fbf", "#17754a"];

// What a reload must not lose is in `walk` and `route`.
let walk = recall(sessionStorage, "walk");
let route = recall(sessionStorage, "route");
let live = walk?.live ? new Live(walk.live) : null;
let motion = null;
let chosen = []; // Before a walk without a route: its start, and a point straight ahead.
let rows = [];
let recentS = [];
let marksChanged = false;

const complain = (error) => say($("problem"), error.message);
const outbox = await Outbox.open((piece) => {
  if (piece && !walk && (piece.last || !outbox.waiting)) listRecordings(outbox);
  showUploads();
});
const { floors } = await request("/api/plans").catch((error) => complain(error) ?? { floors: [] });
const { venue } = await request("/api/health").catch(() => ({}));
const view = new PlanView($("plan"), floors, tapped);

/** The test route's next waypoint. Marks carry the `step` of the route that they stand for. */
const nextStep = () => (walk?.marks.findLast((mark) => mark.step !== undefined)?.step ?? -1) + 1;

function tapped(point, [left, top]) {
  if (!walk) {
    if (!route) chosen = chosen.length === 1 ? [...chosen, point] : [point];
    return show();
  }
  const near = (step) => {
    const at = view.pixelOf(route.points[step]);
    return step >= nextStep() && at && Math.hypot(at[0] - left, at[1] - top) < REACH_PX;
  };
  const step = route ? [...route.points.keys()].find(near) : undefined;
  mark(route?.points[step] ?? point, step);
}

function mark({ x, y, floor }, step, ahead = route?.points[step + 1]) {
  if (!motion) return;
  const [here, last] = [{ x, y, floor }, walk.marks.at(-1)];
  const seen = live?.state.position;
  const offM = seen && last?.floor === floor ? Math.hypot(seen.x - x, seen.y - y) : null;
  walk.marks.push({ time: Number(motion.timeS().toFixed(3)), ...here, step, offM });
  // Browsers have no barometer, so only the walker can say that the floor has changed.
  if (!live || last?.floor !== floor) {
    live?.close();
    const way = heading(here, ahead);
    // On a plan, a guessed direction is a wrong position, unless a venue's walls can find it.
    live = way !== null || venue || !floors.length ? Live.from(here, way) : null;
  }
  navigator.vibrate?.(30);
  marksChanged = true;
  cutPiece();
  if (route?.points[nextStep()]) view.follow(route.points[nextStep()]);
}

function undo() {
  const { floor } = walk.marks.pop();
  // If that mark started the live position, the next one starts it again.
  if (!walk.marks.length || walk.marks.at(-1).floor !== floor) live = live?.close();
  marksChanged = true;
  cutPiece();
}

/** Hands what is new to the outbox. If that fails, it is all still here for the next try. */
function cutPiece(last = false) {
  if (rows.length || marksChanged || last) {
    const piece = { name: walk.name, device: navigator.userAgent.slice(0, 400), imu: rows, last };
    if (marksChanged) piece.waypoints = walk.marks.map(({ time, x, y, floor }) => ({ time, x, y, floor }));
    outbox.add(walk.id, walk.pieces, piece);
    [rows, marksChanged] = [[], false];
    walk.pieces++;
  }
  remember(sessionStorage, "walk", Object.assign(walk, { live: live?.state }));
  show();
}

function sensed(row) {
  rows.push(row);
  recentS.push(row[0]);
  live?.add(row);
}

async function startSensors(rateHz) {
  const starting = new Motion(rateHz, sensed);
  say($("problem"), null);
  await starting.start();
  motion?.stop();
  motion = starting;
  keepAwake();
}

function keepAwake() {
  if (motion && !document.hidden) navigator.wakeLock?.request().catch(() => {});
}

async function start() {
  Object.assign($("start"), { disabled: true, textContent: "Waiting for the sensors…" });
  const rateHz = Number($("rate").value);
  try {
    await startSensors(rateHz);
    const bytes = crypto.getRandomValues(new Uint8Array(6));
    const id = Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
    walk = { id, name: $("name").value.trim(), rateHz, startS: motion.timeS(), pieces: 0, marks: [] };
    if (chosen.length) mark(chosen[0], undefined, chosen[1]);
    cutPiece();
    scrollTo(0, 0);
  } catch (error) {
    complain(error);
  }
  Object.assign($("start"), { disabled: false, textContent: "Start recording" });
}

async function resume() {
  await startSensors(walk.rateHz).catch(complain);
  if (!walk) motion = motion?.stop();
  show();
}

function finish() {
  cutPiece(true);
  motion?.stop();
  live?.close();
  [walk, motion, live, chosen, recentS] = [null, null, null, [], []];
  remember(sessionStorage, "walk", null);
  show();
}

function showUploads() {
  const { waiting, problem } = outbox;
  $("saved").textContent = problem ? `${waiting} pieces on the phone` : "Saved on the server";
  $("saved").className = `badge ${problem ? "warn" : "good"}`;
  const advice = "Nothing is lost: the upload goes on by itself whenever this page is open.";
  say($("waiting"), problem && `${problem} ${advice}`);
}

function pins() {
  const next = nextStep();
  const marks = walk?.marks ?? [];
  const passed = new Set(marks.map((mark) => mark.step));
  const planned = (route?.points ?? []).map((point, step) => {
    const look = passed.has(step) ? { colour: GREEN } : { colour: BLUE, hollow: step !== next };
    return { ...point, text: step + 1, large: step === next, ...look };
  });
  const free = marks.flatMap((mark, n) =>
    mark.step === undefined ? [{ ...mark, text: route ? "+" : n + 1, colour: GREEN }] : [],
  );
  const setUp = walk ? [] : chosen.slice(0, 1).map((point) => ({ ...point, text: 1, colour: GREEN }));
  return [...planned.sort((one, other) => one.large - other.large), ...free, ...setUp];
}

function showWalk() {
  const nowS = motion?.timeS() ?? Date.now() / 1000;
  recentS = recentS.filter((timeS) => timeS > nowS - RATE_WINDOW_S);
  const rateHz = recentS.length > 1 ? (recentS.length - 1) / (recentS.at(-1) - recentS[0]) : 0;
  const [next, total] = [nextStep(), route?.points.length ?? 0];
  $("resume").hidden = Boolean(motion);
  $("pass").hidden = !motion || next >= total;
  $("pass").textContent = `I am at waypoint ${next + 1} of ${total}`;
  $("hint").hidden = next < total;
  $("elapsed").textContent = clock(nowS - walk.startS);
  $("achieved").textContent = `${rateHz.toFixed(1)} Hz`;
  $("asked").textContent = walk.rateHz ? `of ${walk.rateHz} Hz asked` : "achieved";
  $("marked").textContent = walk.marks.length;
  $("undo").disabled = !walk.marks.length;
  $("position").textContent = positionText();
}

function positionText() {
  if (!live) return "The live position begins at a waypoint from which the way ahead is known.";
  if (live.problem) return `No live position. ${live.problem}`;
  if (!live.state.position) return "Finding the position…";
  const [{ x, y, sigma }, offM] = [live.state.position, walk.marks.at(-1)?.offM];
  const off = Number.isFinite(offM) ? `; ${offM.toFixed(1)} m off at the last waypoint` : "";
  return `At ${x.toFixed(1)}, ${y.toFixed(1)} ± ${sigma.toFixed(1)} m${off}.`;
}

function show() {
  $("setup").hidden = Boolean(walk);
  $("walking").hidden = !walk;
  $("start-note").textContent = route
    ? `${route.points.length} waypoints. Start at the first, and mark each as you pass it.`
    : ["Tap the plan where you stand.", "Now tap a point that you will walk straight towards.", "Ready."][chosen.length];
  if (walk) showWalk();
  showUploads();
  const line = route?.points ?? (walk ? [] : chosen);
  view.show({ route: line, dashed: true, pins: pins(), trail: live?.state.trail, walker: live?.state.position });
}

function showLive() {
  const here = live?.state.position;
  if (here && view.idle && view.levelOf(here) === view.level) view.follow(here);
  show();
}

function useRoute(loaded) {
  const stranger = loaded?.points.find((point) => view.levelOf(point) < 0);
  if (stranger) {
    const known = floors.map(({ floor }) => floor).join(", ");
    throw new Error(`Each waypoint needs one of the floors ${known}, but one has ${stranger.floor ?? "none"}.`);
  }
  // In the plans' own spelling, so that tapped and listed waypoints agree.
  for (const point of floors.length ? (loaded?.points ?? []) : []) {
    point.floor = floors[view.levelOf(point)].floor ?? point.floor;
  }
  [route, chosen] = [loaded, []];
  remember(sessionStorage, "route", route);
  if (route && ![...$("route").options].some((option) => option.value === route.name)) {
    $("route").append(element("option", { value: route.name, disabled: true }, route.name));
  }
  $("route").value = route?.name ?? "";
  const focus = route?.points[Math.min(nextStep(), route.points.length - 1)] ?? walk?.marks.at(-1);
  if (focus) view.level = Math.max(0, view.levelOf(focus));
  view.fit(route?.points);
  show();
}

async function loadRoute(name, loading) {
  try {
    useRoute(name ? { name, ...(await loading) } : null);
  } catch (error) {
    $("route").value = route?.name ?? "";
    complain(error);
  }
}

$("setup").oninput = () => say($("problem"), null);
$("route").onchange = ({ target: { value } }) =>
  loadRoute(value, value && request(`/api/test_routes/${encodeURIComponent(value)}`));
$("open").onclick = () => $("file").click();
$("file").onchange = async ({ target }) => {
  const [file] = target.files;
  if (file) await loadRoute(file.name, request("/api/test_routes", "POST", file));
  target.value = "";
};
$("start").onclick = start;
$("resume").onclick = resume;
$("pass").onclick = () => mark(route.points[nextStep()], nextStep());
$("undo").onclick = undo;
$("stop").onclick = finish;
addEventListener("error", complain);
addEventListener("pagehide", () => walk && cutPiece());
document.addEventListener("visibilitychange", () => (walk && document.hidden ? cutPiece() : keepAwake()));
setInterval(() => {
  if (!walk) return;
  cutPiece();
  live?.send().then(showLive);
}, PIECE_MS);

outbox.send();
listRecordings(outbox, walk?.id);
const names = await request("/api/test_routes").catch(() => []);
$("route").append(...names.map((name) => element("option", { value: name }, name)));
await loadRoute(route?.name, route);
show();
$("start").disabled = false;
if (walk) resume();
