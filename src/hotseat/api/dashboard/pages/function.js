import { h } from "../core/dom.js";
import { count, duration, percent } from "../core/format.js";
import { live } from "../core/live.js";
import { href } from "../core/route.js";
import { badge, health } from "../parts/badges.js";
import { card, empty, facts, figures, heading, loaded } from "../parts/basics.js";
import { timeline } from "../parts/events.js";
import { findings } from "../parts/findings.js";
import { link, poolLink, qualified } from "../parts/links.js";
import { meter } from "../parts/meters.js";
import { traffic } from "../parts/traffic.js";

const RECENT_SECONDS = 600;

export function oneFunction({ namespace, name }) {
  const own = { namespace, function: name };
  const feed = live("functions", own);
  const found = feed.data?.items[0];
  const troubles = live("findings", own).data?.items ?? [];
  const actions = found && h("div", { class: "actions" }, h("div", null,
    h("a", { class: "button", href: href("seats", own) }, "Seats"),
    h("a", { class: "button", href: href("instances", own) }, "Instances")));
  return [
    heading(qualified(namespace, name), null, { above: link("Functions", "functions"), beside: found && health(found, troubles), actions }),
    loaded(feed, () => (found ? details(found, own, troubles) : h("div", { class: "card" }, empty("There is no such function.")))),
  ];
}

function details({ spec, status }, own, troubles) {
  const activity = live("activity", own).data?.items[0];
  const recent = activity?.recent;
  return [
    findings({ items: troubles }, { linked: false }),
    figures(
      ["Reuse", percent(activity?.reuse), "in 10 min"],
      ["Requests", count(recent?.requests), "in 10 min"],
      ["p99 latency", duration(recent?.p99), "in 10 min"],
      ["Seats awake", count(activity?.seats)],
      ["Instances", count(activity?.instances)]),
    traffic(own, RECENT_SECONDS),
    h("div", { class: "split" },
      timeline("Latest events", own, 10),
      h("div", null,
        card("Why instances ended", ends(activity?.ends ?? {})),
        card("Conditions", conditions(status.conditions)),
        card("Settings", settings(spec, own.namespace)))),
  ];
}

function ends(byReason) {
  const all = Object.entries(byReason).sort((a, b) => b[1] - a[1]);
  if (!all.length) return empty("None has ended in the last ten minutes.");
  return facts(...all.map(([reason, amount]) =>
    [reason, h("span", { class: "gauge" }, meter(all[0][1], [amount, "slate"]), h("span", null, count(amount)))]));
}

function conditions(all) {
  if (!all.length) return empty("The controller has not looked at it yet.");
  return facts(...all.map(({ type, status, reason, message }) =>
    [type, [badge(status, "plain"), " ", reason !== type && reason, message && h("p", { class: "message" }, message)]]));
}

function settings(spec, namespace) {
  return facts(
    ["Pool", poolLink(namespace, spec.pool)],
    ["Idle timeout", String(spec.idleTimeout)],
    ["State", spec.state],
    ["Concurrency", spec.oneshot ? "a fresh instance for each request" : String(spec.concurrency || "no limit")],
    ["Instances per seat", spec.state === "none" ? `${spec.scale.min} to ${spec.scale.max}` : "1"],
    ["Callers", spec.auth === "token" ? "need a token" : "need no token"]);
}
