// What both pages need: elements, requests and storage.

export const $ = (id) => document.getElementById(id);

/** A new element. Children that are strings stay text. */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Shows a message, or hides its box if there is none. */
export function say(box, text) {
  box.textContent = text ?? "";
  box.hidden = !text;
}

/** The server's JSON. An error has the server's `status`, or none if it was not reached. */
export async function request(path, method = "GET", body = undefined, patienceMs = 30000) {
  const isFile = body instanceof Blob;
  let response, answer;
  try {
    response = await fetch(path, {
      method,
      headers: body ? { "Content-Type": isFile ? "text/csv" : "application/json" } : {},
      body: isFile ? body : JSON.stringify(body),
      signal: AbortSignal.timeout(patienceMs),
    });
    answer = await response.json();
  } catch {
    if (!response || response.ok) throw new Error("The server cannot be reached.");
  }
  if (response.ok) return answer;
  const error = new Error(answer?.detail ?? `The server answered ${response.status}.`);
  throw Object.assign(error, { status: response.status });
}

export const recall = (storage, key) => JSON.parse(storage.getItem(`hytra.${key}`));

export function remember(storage, key, value) {
  if (value === null) storage.removeItem(`hytra.${key}`);
  else storage.setItem(`hytra.${key}`, JSON.stringify(value));
}

export function clock(seconds) {
  const whole = Math.max(0, Math.round(seconds));
  return `${Math.floor(whole / 60)}:${String(whole % 60).padStart(2, "0")}`;
}
