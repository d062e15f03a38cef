// The page /guide: two places in, a route on the plan out.

import { $, element, remember, request, say } from "./common.js";
import { PlanView } from "./plan_view.js";

const WALKING_MPS = 1.3;
const ENDS = [
  { input: $("from"), text: "A", colour: "#17754a" },
  { input: $("to"), text: "B", colour: "#b9281f" },
];
let asked = 0;

const { floors } = await request("/api/plans").catch((error) => {
  say($("problem"), error.message);
  return { floors: [] };
});
const view = new PlanView($("plan"), floors, (point) => {
  const end = ENDS[$("from").value ? 1 : 0];
  end.input.value = [point.x, point.y, point.floor].filter((part) => part !== null).join(",");
  end.tapped = { ...point, value: end.input.value };
  update(false);
});

/** A name that several floors have is offered once alone, for the nearest, and once for each. */
function offerPlaces() {
  const floorsOf = new Map();
  for (const { floor, areas } of floors) {
    for (const { name } of areas.filter((area) => area.name)) {
      floorsOf.set(name, (floorsOf.get(name) ?? new Set()).add(floor));
    }
  }
  const options = [...floorsOf].flatMap(([name, on]) =>
    on.size > 1 ? [name, ...[...on].map((floor) => `${name}@${floor}`)] : [name],
  );
  options.sort((one, other) => one.localeCompare(other));
  $("places").replaceChildren(...options.map((value) => element("option", { value })));
}

function showRoute({ length, directions, points }, refit) {
  const [first, last] = [points[0], points.at(-1)];
  const levels = points.map((point) => view.levelOf(point));
  const changes = points.flatMap((point, n) => {
    const [arrives, leaves] = [point.by !== "walk", (points[n + 1]?.by ?? "walk") !== "walk"];
    const text = leaves ? (levels[n + 1] > levels[n] ? "↑" : "↓") : "•";
    return arrives || leaves ? [{ ...point, text, colour: "#1f5fbf" }] : [];
  });
  view.show({ route: points, pins: [...changes, { ...first, ...ENDS[0] }, { ...last, ...ENDS[1] }] });
  if (refit) view.level = levels[0];
  if (refit || view.stacked) view.fit(points);
  $("length").textContent = `${Math.round(length)} m`;
  $("minutes").textContent = `${Math.max(1, Math.round(length / WALKING_MPS / 60))} min`;
  $("floors").textContent = Math.abs(levels.at(-1) - levels[0]);
  $("steps").replaceChildren(...directions.map((step) => element("li", {}, step)));
  $("result").hidden = false;
}

async function update(refit = true) {
  const turn = ++asked;
  const query = new URLSearchParams({ from: $("from").value, to: $("to").value });
  if ($("step-free").checked) query.set("step_free", true);
  history.replaceState(null, "", `#${query}`);
  const tapped = ENDS.filter((end) => end.tapped?.value === end.input.value);
  view.show({ route: [], pins: tapped.map((end) => ({ ...end.tapped, ...end })) });
  $("result").hidden = true;
  say($("problem"), null);
  if (!ENDS.every((end) => end.input.value.trim())) return;
  try {
    const route = await request(`/api/route?${query}`, "GET", undefined, 120000);
    if (turn === asked) showRoute(route, refit);
  } catch (error) {
    if (turn === asked) say($("problem"), error.message);
  }
}

/** The route's ends, its changes of floor, and those corners that are a few steps apart. */
function waypoints(points) {
  let lastM = -Infinity;
  return points.filter((point, n) => {
    const onFoot = [point.by, points[n + 1]?.by].filter((by) => by === "walk").length;
    const keep = onFoot === 1 || n === 0 || (onFoot === 2 && point.distance - lastM > 3);
    if (keep) lastM = point.distance;
    return keep;
  });
}

$("form").onchange = () => update();
$("form").onsubmit = (event) => {
  event.preventDefault();
  update();
};
$("swap").onclick = () => {
  [$("from").value, $("to").value] = [$("to").value, $("from").value];
  update();
};
$("clear").onclick = () => {
  $("from").value = $("to").value = "";
  update();
};
$("record").onclick = () => {
  const name = `${$("from").value} to ${$("to").value}`;
  const points = waypoints(view.scene.route).map(({ x, y, floor }) => ({ x, y, floor }));
  remember(sessionStorage, "route", { name, points });
  location.assign("/phone");
};

const linked = new URLSearchParams(location.hash.slice(1));
for (const { input } of ENDS) input.value ||= linked.get(input.id) ?? "";
$("step-free").checked = linked.has("step_free");
$("no-plans").hidden = floors.length > 0 || !$("problem").hidden;
offerPlaces();
if (floors.length) update();
