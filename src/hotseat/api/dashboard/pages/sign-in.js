import { call } from "../core/api.js";
import { h } from "../core/dom.js";
import { setToken, session } from "../core/session.js";
import { code, notice } from "../parts/basics.js";
import { brand } from "../parts/frame.js";

const PATIENCE_MS = 20_000;

async function onsubmit(event) {
  event.preventDefault();
  const token = event.target.querySelector("input").value.trim();
  try {
    await call("GET", "server", {}, { token, signal: AbortSignal.timeout(PATIENCE_MS) });
    setToken(token);
  } catch (error) {
    setToken(null, error.status === 401 ? "That is neither the admin token nor the read-only one." : error.message);
  }
}

export function signIn() {
  return h("main", { class: "sign-in" },
    brand(),
    h("form", { class: "card", method: "post", onsubmit },
      h("h1", null, "Sign in"),
      h("label", { for: "token" }, "Admin token, or the read-only one"),
      h("input", { id: "token", type: "password", required: true, autocomplete: "current-password" }),
      session.notice && notice("problem", session.notice),
      h("button", { class: "button primary" }, "Sign in")),
    h("p", { class: "muted" }, code("hotseat dashboard"), " prints a link that signs you in."));
}
