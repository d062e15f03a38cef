// Keeps each piece on the phone until the server has it.
//
// A piece goes first to localStorage, the one store that is written before a closing page ends,
// and from there to IndexedDB, which has room for hours.

import { request } from "./common.js";

const PREFIX = "hytra.piece.";
const RETRY_MS = 1500;

const done = (asked) =>
  new Promise((resolve, reject) => {
    asked.onsuccess = asked.oncomplete = () => resolve(asked.result);
    asked.onerror = asked.onabort = () => reject(asked.error);
  });

export class Outbox {
  waiting = 0;
  problem = null;
  #sending = false;
  #again = false;
  #retry = 0;

  /** `onChange` gets the piece that the server has just taken, if any. */
  static async open(onChange) {
    const opening = indexedDB.open("hytra", 1);
    opening.onupgradeneeded = () => opening.result.createObjectStore("pieces");
    const outbox = Object.assign(new Outbox(), { db: await done(opening), onChange });
    addEventListener("online", () => outbox.send());
    return outbox;
  }

  add(id, number, piece) {
    const key = `${id}/pieces/${String(number).padStart(6, "0")}`;
    localStorage.setItem(PREFIX + key, JSON.stringify(piece));
    this.waiting++;
    this.#shelve()
      .catch(() => {}) // `send` tries again, and reports.
      .then(() => this.#retry || this.send());
  }

  async forget(id) {
    await this.#change((store) => store.delete(IDBKeyRange.bound(`${id}/`, `${id}0`)));
    this.send();
  }

  #read(ask) {
    return done(ask(this.db.transaction("pieces").objectStore("pieces")));
  }

  #change(edit) {
    const transaction = this.db.transaction("pieces", "readwrite");
    edit(transaction.objectStore("pieces"));
    return done(transaction);
  }

  async #shelve() {
    const fresh = Object.entries(localStorage).filter(([key]) => key.startsWith(PREFIX));
    await this.#change((store) => fresh.forEach(([key, text]) => store.put(text, key.slice(PREFIX.length))));
    for (const [key] of fresh) localStorage.removeItem(key);
  }

  /** Uploads what waits, and tries again for as long as anything is left. */
  async send() {
    this.#again = true;
    if (this.#sending) return;
    clearTimeout(this.#retry);
    [this.#sending, this.#again, this.#retry] = [true, false, 0];
    const problem = await this.#upload().catch((error) => error);
    [this.problem, this.#sending] = [problem?.message ?? null, false];
    this.onChange();
    if (problem && !this.#again) this.#retry = setTimeout(() => this.send(), RETRY_MS);
    else if (this.#again) this.send();
  }

  /** A recording that the server refuses is kept, but does not hold up the others. */
  async #upload() {
    await this.#shelve();
    const keys = await this.#read((store) => store.getAllKeys());
    const refusals = new Map();
    this.waiting = keys.length;
    for (const key of keys) {
      const [id] = key.split("/");
      await (refusals.has(id) || this.#put(key).catch((error) => refusals.set(id, error)));
    }
    return [...refusals.values()][0];
  }

  async #put(key) {
    const text = await this.#read((store) => store.get(key));
    if (!text) return; // Another tab has sent it.
    const piece = JSON.parse(text);
    const putAt = (place) => request(`/api/recordings/${place}`, "PUT", piece, 15000);
    // A copy of the tab has used this number, so the piece goes into a recording of its own.
    await putAt(key).catch((error) => (error.status === 409 ? putAt(`0${key}`) : Promise.reject(error)));
    await this.#change((store) => store.delete(key));
    this.waiting--;
    this.onChange(piece);
  }
}
