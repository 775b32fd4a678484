// The token. It is kept per tab, and a new tab gets it from one that is open.
import { redraw } from "./redraw.js";
import { read, write } from "./storage.js";

const tabs = new BroadcastChannel("hotseat");

export const session = { token: read("sessionStorage", "token"), notice: "" };

export function setToken(token, notice = "") {
  Object.assign(session, { token, notice });
  write("sessionStorage", "token", token);
  redraw();
}

export function signOut() {
  setToken(null);
  tabs.postMessage({ signedOut: true });
}

export function takeTokenFromLink() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!location.hash.startsWith("#token=")) return;
  history.replaceState(null, "", "#/");
  setToken(token);
}

tabs.onmessage = ({ data }) => {
  if (data.signedOut) setToken(null);
  else if (data.asking && session.token) tabs.postMessage({ token: session.token });
  else if (data.token && !session.token) setToken(data.token);
};
if (!session.token) tabs.postMessage({ asking: true });
