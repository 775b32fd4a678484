// Events, as a table or as a timeline.
import { h } from "../core/dom.js";
import { live } from "../core/live.js";
import { ago, card, empty, loaded } from "./basics.js";
import { functionLink, groupLink, link, poolLink, seatLink } from "./links.js";

// On Kubernetes, any question but for one seat's events lists them all from the API server.
const UNSELECTED = { everyMs: 10_000, longestRestMs: 60_000 };

export function eventsFeed(query) {
  const ofSeat = query.namespace && query.function && query.tenant;
  return live("events", { ...query, order: "newest" }, ofSeat ? {} : UNSELECTED);
}

export const eventKey = (event) => [event.time, event.reason, event.instance, event.tenant, event.message];

export function subject(event) {
  const { namespace, function: name, tenant, group, pool } = event;
  if (name) return [functionLink(namespace, name), tenant && [h("span", { class: "muted" }, " / "), seatLink(event)]];
  if (group) return ["group ", groupLink(namespace, group)];
  return pool && ["pool ", poolLink(namespace, pool)];
}

/** The newest events that `query` matches and `keep` keeps. */
export function timeline(title, query, limit, keep = () => true) {
  const feed = eventsFeed({ ...query, limit });
  const entry = (event) =>
    h("li", { key: JSON.stringify(eventKey(event)), class: event.type === "Warning" ? "warning" : null },
      h("div", null,
        h("b", null, event.reason),
        h("span", null, !query.tenant && subject(event)),
        ago(event.time)),
      h("p", { class: "message" }, event.message));
  const view = ({ items }) => {
    const kept = items.filter(keep);
    return kept.length ? h("ol", { class: "timeline" }, kept.map(entry)) : empty("Nothing has happened lately.");
  };
  return card(title, loaded(feed, view), link("All events", "events", query));
}
