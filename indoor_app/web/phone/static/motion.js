// The browser's motion events as rows of Unix seconds, m/s² with Android's sign, and rad/s.

const RAD = Math.PI / 180;
const PATIENCE_MS = 8000;
const SIGN_WAIT_S = 0.5;

/** Asks for the sensors. iOS shows its question only during a tap. */
async function ask() {
  if (!isSecureContext) {
    throw new Error("Browsers give their sensors only to HTTPS pages. Start `serve` with a certificate.");
  }
  if (!window.DeviceMotionEvent) throw new Error("This browser has no motion sensors.");
  const answer = await DeviceMotionEvent.requestPermission?.().catch(() => "denied");
  if (answer === "denied") throw new Error("Allow this page to use the motion sensors.");
}

export class Motion {
  #up = null;
  #sign = 0;
  #early = [];
  #bin = [];
  #dueS = 0;
  #lastS = -Infinity;
  #epochMs = Date.now() - performance.now();
  #listening = new AbortController();

  /** `rateHz` of 0 keeps every sample. */
  constructor(rateHz, onRow) {
    Object.assign(this, { rateHz, onRow });
  }

  /** Unix seconds on the samples' clock, which stands still while some phones sleep. */
  timeS(pageMs = performance.now()) {
    const epochMs = Date.now() - performance.now();
    if (epochMs > this.#epochMs + 1000) this.#epochMs = epochMs;
    return (this.#epochMs + pageMs) / 1000;
  }

  /** Resolves when the first reading has come. */
  async start() {
    await ask();
    const options = { signal: this.#listening.signal };
    addEventListener("deviceorientation", (event) => this.#tilt(event), options);
    await new Promise((resolve, reject) => {
      addEventListener("devicemotion", (event) => this.#sample(event) && resolve(), options);
      setTimeout(() => {
        if (this.#lastS > -Infinity) return;
        this.stop();
        reject(new Error("No accelerometer and gyroscope answer. Use a phone, and allow motion sensors."));
      }, PATIENCE_MS);
    });
  }

  stop() {
    this.#listening.abort();
  }

  #tilt({ beta, gamma }) {
    if (beta === null || gamma === null) return;
    const [pitch, roll] = [beta * RAD, gamma * RAD];
    this.#up = [-Math.cos(pitch) * Math.sin(roll), Math.sin(pitch), Math.cos(pitch) * Math.cos(roll)];
  }

  #sample({ accelerationIncludingGravity: acc, rotationRate: turn, timeStamp }) {
    // In a rotation rate, unlike in an orientation, alpha is about x, beta about y, gamma about z.
    const values = [acc?.x, acc?.y, acc?.z, turn?.alpha, turn?.beta, turn?.gamma];
    const timeS = this.timeS(timeStamp);
    if (!values.every(Number.isFinite) || timeS < this.#lastS + 0.0005) return false;
    this.#lastS = timeS;
    this.#early.push([timeS, ...values]);
    this.#sign ||= this.#findSign(values, timeS - this.#early[0][0]);
    for (const [atS, ...sensed] of this.#sign ? this.#early.splice(0) : []) {
      this.#thin([atS, ...sensed.map((value, n) => value * (n < 3 ? this.#sign : RAD))]);
    }
    return true;
  }

  /** Apple's browsers negate acceleration. The orientation shows it, being the same in all. */
  #findSign(acc, waitedS) {
    const upwards = this.#up?.reduce((sum, part, axis) => sum + part * acc[axis], 0) ?? 0;
    if (Math.abs(upwards) > 7) return Math.sign(upwards);
    if (waitedS < SIGN_WAIT_S) return 0;
    return /iPhone|iPad|iPod|Macintosh/.test(navigator.userAgent) ? -1 : 1;
  }

  /** Averages down to the rate, since dropping samples would lose part of each turn. */
  #thin(row) {
    const bin = this.#bin;
    if (bin.length && row[0] >= this.#dueS) {
      const mean = row.map((_, n) => bin.reduce((sum, sample) => sum + sample[n], 0) / bin.length);
      this.onRow(mean.map((value) => Number(value.toFixed(5))));
      bin.length = 0;
    }
    if (!bin.length && this.rateHz) this.#dueS = (Math.floor(row[0] * this.rateHz) + 1) / this.rateHz;
    bin.push(row);
  }
}
