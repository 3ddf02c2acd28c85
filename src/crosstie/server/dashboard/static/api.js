// Requests to the server, each with the key.

const STORED_KEY = "crosstie-key";

/** The server's address as this browser reaches it, with any prefix that a proxy adds. */
export const BASE = new URL(".", location.href).href.slice(0, -1);

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

let key = "";

export const hasKey = () => key !== "";

export function setKey(value) {
  key = value.trim();
  withStorage((storage) => storage.setItem(STORED_KEY, key));
}

/** Takes the key from `#key=...` and out of the address bar, or else from before a reload. */
export function findKey() {
  const linked = new URLSearchParams(location.hash.slice(1)).get("key");
  if (linked !== null) history.replaceState(null, "", location.pathname);
  setKey(linked ?? withStorage((storage) => storage.getItem(STORED_KEY)) ?? key);
}

export async function call(path, options = {}) {
  if (/[^ -~]/.test(key)) throw new Refusal(401, "A header cannot carry this key.");
  const headers = { authorization: `Bearer ${key}`, "content-type": "application/json" };
  const response = await fetch(BASE + path, { ...options, headers });
  if (response.ok) return response;
  const body = await response.json().catch(() => null);
  throw new Refusal(response.status, body?.error?.message ?? `HTTP status ${response.status}`);
}

/** The JSON events of a chat stream. Throws if it fails, or breaks off before its end. */
export async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let partial = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const lines = (partial + read.value).split("\n");
    partial = lines.pop();
    for (const line of lines.filter((each) => each.startsWith("data: "))) {
      if (line === "data: [DONE]") return;
      const event = JSON.parse(line.slice("data: ".length));
      if (event.error) throw new Refusal(response.status, event.error.message);
      yield event;
    }
  }
  throw new Error("The stream broke off.");
}

export function explain(error) {
  return error instanceof Refusal ? error.message : "The connection to the server was lost.";
}

function withStorage(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null; // the browser blocks site data
  }
}
