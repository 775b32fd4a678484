// Hibernating and waking a seat.
import { call } from "../core/api.js";
import { h } from "../core/dom.js";
import { sentence } from "../core/format.js";
import { refresh } from "../core/live.js";
import { redraw } from "../core/redraw.js";
import { button, notice } from "./basics.js";
import { serverFeed } from "./frame.js";
import { icon } from "./icons.js";

const PATIENCE_MS = 600_000;

// The latest action: {seat, verb, running, tone, text}.
let latest = {};

addEventListener("hashchange", () => {
  if (!latest.running) latest = {};
});

const actionOn = (seat) => (latest.seat === JSON.stringify(seat) ? latest : {});

async function act(seat, verb, told) {
  const action = (latest = { seat: JSON.stringify(seat), verb, running: true });
  redraw();
  try {
    const response = await call("POST", `seats/${verb}`, seat, { signal: AbortSignal.timeout(PATIENCE_MS) });
    Object.assign(action, { tone: "good", text: told(await response.json()) });
  } catch (error) {
    Object.assign(action, { tone: "problem", text: sentence(error.message) });
  }
  action.running = false;
  refresh();
  redraw();
}

export function outcome(seat) {
  const { tone, text } = actionOn(seat);
  return tone && notice(tone, text);
}

/** `report` and `spec` are undefined while they are not known. */
export function seatActions(seat, report, spec) {
  const [server, { running, verb }] = [serverFeed().data, actionOn(seat)];
  let reason = "";
  if (server?.readOnly) reason = "The read-only token cannot hibernate or wake.";
  else if (spec?.state === "none") reason = "This function keeps no state, so its seats do not sleep.";
  const off = Boolean(reason || running || !server || !report || !spec);
  const action = (name, symbol, [label, busy], needless, told) =>
    button([icon(symbol), running && verb === name ? busy : label], () => act(seat, name, told), {
      off: off || needless,
      "aria-describedby": reason && "why-not",
    });
  return h("div", { class: "actions" },
    h("div", null,
      action("hibernate", "moon", ["Hibernate", "Hibernating…"], report?.phase === "Hibernated", ({ tag }) => `Hibernated as snapshot ${tag}.`),
      action("wake", "sun", ["Wake", "Waking…"], report?.phase === "Active", () => "Woken.")),
    reason && h("p", { id: "why-not", class: "muted" }, reason));
}
