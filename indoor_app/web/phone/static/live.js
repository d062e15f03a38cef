// The live position, from one of the server's tracking streams.

import { request } from "./common.js";

const MOST_ROWS = 3600; // After a longer outage the oldest are only recorded, not tracked.
const LEG_M = 1.5;

/** Degrees clockwise from the y axis, or null if the two do not show a direction. */
export function heading(from, to) {
  if (!from || !to || from.floor !== to.floor) return null;
  const [east, north] = [to.x - from.x, to.y - from.y];
  return Math.hypot(east, north) < LEG_M ? null : (Math.atan2(east, north) * 180) / Math.PI;
}

export class Live {
  problem = null;
  #rows = [];
  #busy = false;

  /** `state` is plain data, which the caller keeps across reloads. */
  constructor(state) {
    this.state = state;
  }

  static from({ x, y, floor }, heading) {
    return new Live({ start: { x, y, floor, heading, sigma: 0.5 }, id: null, position: null, trail: [] });
  }

  add(row) {
    if (this.#rows.push(row) > 2 * MOST_ROWS) this.#rows.splice(0, MOST_ROWS);
  }

  async send() {
    if (this.#busy || !this.#rows.length) return;
    this.#busy = true;
    const { state } = this;
    const rows = this.#rows.splice(0).slice(-MOST_ROWS);
    try {
      state.id ??= (await request("/api/streams", "POST", { start: state.start })).id;
      const imu = {
        time: rows.map((row) => row[0]),
        acc: rows.map((row) => row.slice(1, 4)),
        gyro: rows.map((row) => row.slice(4)),
      };
      const answer = await request(`/api/streams/${state.id}`, "POST", { imu }, 15000);
      state.trail = [...state.trail, ...answer.rows].slice(-600);
      [state.position, this.problem] = [answer.position ?? state.position, null];
      if (!answer.position && state.trail.length) this.#startAgain();
    } catch (error) {
      this.problem = error.message;
      if (error.status === 404) this.#startAgain();
      if (error.status !== 413 && error.status !== 422) this.#rows.unshift(...rows);
    }
    this.#busy = false;
  }

  /** The stream has expired or lost the walker: go on from the last position, the same way. */
  #startAgain() {
    const { position, trail } = this.state;
    this.close();
    if (!position) return;
    const behind = trail.findLast((row) => heading(row, position) !== null);
    const { x, y, floor, sigma } = position;
    this.state.start = { x, y, floor, sigma, heading: behind ? heading(behind, position) : this.state.start.heading };
    this.state.trail = [];
  }

  close() {
    if (this.state.id && !this.problem) request(`/api/streams/${this.state.id}`, "DELETE").catch(() => {});
    this.state.id = null;
  }
}
