// Calls to the admin API.
import { withQuery } from "./route.js";
import { session, setToken } from "./session.js";

const READ_MS = 20_000;
const SKEW_MS = 5000;

/** `status` is 0 if no answer came. */
export class Failure extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

let skewMs = 0;

/** By the server's clock, if this machine's is far from it. */
export const now = () => Date.now() + skewMs;

export async function call(method, path, query, { signal, token = session.token } = {}) {
  // A header's value is bytes, one for each character.
  const bytes = String.fromCharCode(...new TextEncoder().encode(token));
  const request = { method, signal, cache: "no-store", headers: { Authorization: `Bearer ${bytes}` } };
  const response = await fetch(withQuery(`api/v1/${path}`, query), request).catch(unanswered);
  const ahead = Date.parse(response.headers.get("Date")) - Date.now();
  skewMs = Math.abs(ahead) > SKEW_MS ? ahead : 0;
  if (response.ok) return response;
  if (response.status === 401 && token === session.token) {
    setToken(null, "Hotseat does not accept that token. Sign in again.");
  }
  const problem = await response.json().catch(() => ({}));
  throw new Failure(problem.detail ?? `the server answered ${response.status}`, response.status);
}

export async function get(path, query, signal) {
  const patience = AbortSignal.any([signal, AbortSignal.timeout(READ_MS)]);
  const response = await call("GET", path, query, { signal: patience });
  return response.json().catch(unanswered);
}

export function unanswered() {
  throw new Failure("Hotseat does not answer", 0);
}
