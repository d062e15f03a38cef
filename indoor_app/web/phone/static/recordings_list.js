// The server's recordings, with their downloads.

import { $, clock, element, request, say } from "./common.js";

function entry(recording, onDelete) {
  const { id, name, stem, start, duration, samples, waypoints, finished } = recording;
  const link = (text, file) =>
    element("a", { className: "button small", href: `/api/recordings/${id}/${file}`, download: "" }, text);
  const when = new Date(start * 1000).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  const rate = duration ? (samples - 1) / duration : 0;
  const facts = [when, clock(duration), `${rate.toFixed(0)} Hz`, `${waypoints} waypoint${waypoints === 1 ? "" : "s"}`];
  const state = recording.missing_pieces ? "pieces missing" : finished ? "" : "not finished";
  const remove = () => confirm(`Delete "${name || stem}" for good?`) && onDelete(id);
  return element(
    "li",
    {},
    element(
      "div",
      { className: "row" },
      element("b", { className: "grow" }, name || "Unnamed walk"),
      element("span", { className: "badge warn", hidden: !state }, state),
    ),
    element("p", { className: "muted" }, samples ? facts.join(" · ") : "No samples"),
    element(
      "div",
      { className: "row" },
      samples ? link("Sensors", "sensors.csv") : "",
      samples && waypoints ? link("Waypoints", "waypoints.csv") : "",
      element("span", { className: "grow" }),
      element("button", { className: "button small", onclick: remove }, "Delete"),
    ),
  );
}

/** Lists all but the one that this page is recording. */
export async function listRecordings(outbox, currentId) {
  const onDelete = async (id) => {
    await outbox.forget(id);
    await request(`/api/recordings/${id}`, "DELETE").catch((error) => say($("problem"), error.message));
    listRecordings(outbox, currentId);
  };
  const all = await request("/api/recordings").catch((error) => say($("none"), error.message));
  if (!all) return;
  const shown = all.filter(({ id }) => id !== currentId);
  $("recordings").replaceChildren(...shown.map((recording) => entry(recording, onDelete)));
  say($("none"), shown.length ? null : "None yet.");
  $("all").hidden = !shown.length;
}
