import { h } from "../core/dom.js";
import { badge } from "../parts/badges.js";
import { ago, heading } from "../parts/basics.js";
import { eventKey, eventsFeed, subject } from "../parts/events.js";
import { list, listQuery } from "../parts/list.js";

const COLUMNS = [
  ["When", (event) => ago(event.time), "muted"],
  ["Reason", (event) => badge(event.reason, event.type === "Warning" ? "warning" : "plain")],
  ["About", subject],
  ["Message", (event) => h("p", { class: "message" }, event.message), "wide"],
];

export const events = (query) => [
  heading("Events", "What Hotseat did, and why. The newest come first."),
  list(eventsFeed(listQuery(query)), query, {
    noun: "event",
    hint: "Search by reason, message or name",
    columns: COLUMNS,
    identify: eventKey,
    none: "Nothing has happened yet.",
  }),
];
