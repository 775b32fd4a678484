import { h } from "../core/dom.js";
import { NONE, count, sentence, size } from "../core/format.js";
import { live } from "../core/live.js";
import { badge } from "../parts/badges.js";
import { ago, card, code, empty, figures, heading, loaded, muted, notice } from "../parts/basics.js";
import { eventsFeed, timeline } from "../parts/events.js";
import { functionLink, link } from "../parts/links.js";
import { logs } from "../parts/logs.js";
import { outcome, seatActions } from "../parts/seat-actions.js";
import { table } from "../parts/table.js";

const MOST_SNAPSHOTS = 50;
const MOST_EVENTS = 12;
const ENDS = new Set(["Deleted", "Held", "Hibernating", "Reaped", "Evicted", "Replaced", "InstanceLost", "Fenced"]);

export function seat({ namespace, function: name, tenant }) {
  const own = { namespace, function: name, tenant };
  const feed = live("seats", own);
  const report = feed.data?.items[0];
  const spec = live("functions", { namespace, function: name }, { everyMs: 10_000 }).data?.items[0]?.spec;
  return [
    heading(tenant, null, {
      above: [link("Seats", "seats"), " / ", functionLink(namespace, name)],
      beside: report && badge(report.phase),
      actions: seatActions(own, report, spec),
    }),
    outcome(own),
    loaded(feed, ({ partial }) => (report ? summary(report) : notice("warning", partial ? sentence(partial) : "This tenant has no instance and no snapshot now."))),
    h("div", { class: "split wide-end" },
      timeline("Timeline", own, MOST_EVENTS),
      h("div", null, scaling(own, report), logs(own), spec?.state !== "none" && snapshots(own))),
  ];
}

function summary(report) {
  return [
    report.message && notice(report.phase === "Failed" ? "problem" : "warning", sentence(report.message)),
    figures(
      ["Instances", count(report.instances.length)],
      ["Requests in flight", count(report.inFlight)],
      ["Requests queued", count(report.queued)],
      ["Last request", ago(report.lastRequestAt)],
      ["Workspace", report.snapshotBytes == null ? muted(NONE) : size(report.snapshotBytes)]),
  ];
}

/** The server keeps a decision only while the seat has an instance. */
function scaling(own, report) {
  const ended = eventsFeed({ ...own, limit: MOST_EVENTS }).data?.items.find((event) => ENDS.has(event.reason));
  const last = report?.scaling ? { message: report.scaling, time: report.scaledAt } : ended;
  const body = last ? h("p", { class: "prose" }, sentence(last.message.split("\n")[0])) : empty("None is remembered.");
  return card("Last scaling decision", body, last && muted(ago(last.time)));
}

function origin(snapshot) {
  if (snapshot.problem) return [badge("Unreadable", "problem"), h("p", { class: "message" }, snapshot.problem)];
  if (snapshot.origin !== "saved") return snapshot.origin;
  return snapshot.final ? "at rest" : "while awake";
}

function snapshots(own) {
  const columns = [
    ["Tag", (each) => h("span", { title: each.reference }, code(each.tag))],
    ["Saved", origin],
    ["Age", (each) => ago(each.savedAt, ""), "number"],
    ["Size", (each) => size(each.workspaceBytes), "number"],
    ["Stored", (each) => size(each.storedBytes), "number"],
  ];
  const feed = live("snapshots", own, { everyMs: 5000 });
  const view = ({ items }) => (items.length ? table("snapshots", columns, items.slice(0, MOST_SNAPSHOTS), (each) => each.tag) : empty("Nothing has been saved yet."));
  const total = feed.data?.items.length;
  return card("Snapshots", loaded(feed, view), total > MOST_SNAPSHOTS && muted(`the newest ${MOST_SNAPSHOTS} of ${count(total)}`));
}
