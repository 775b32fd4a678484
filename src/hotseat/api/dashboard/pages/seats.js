import { h } from "../core/dom.js";
import { size } from "../core/format.js";
import { live } from "../core/live.js";
import { fillPage } from "../core/page-reader.js";
import { amend } from "../core/route.js";
import { badge } from "../parts/badges.js";
import { ago, heading } from "../parts/basics.js";
import { functionLink, seatLink } from "../parts/links.js";
import { choices, list, listQuery } from "../parts/list.js";
import { counts } from "../parts/table.js";

// Reading through all sleeping seats is the dearest thing that a page asks for.
const LONGEST_REST_MS = 120_000;
const PHASES = [["", "All"], ...["Active", "Waking", "Hibernating", "Hibernated", "Failed"].map((phase) => [phase, phase])];

const COLUMNS = [
  ["Tenant", (seat) => seatLink(seat), "name"],
  ["Function", (seat) => functionLink(seat.namespace, seat.function)],
  ["Phase", (seat) => [badge(seat.phase), seat.message && h("p", { class: "message brief" }, seat.message)]],
  counts("Instances", (seat) => seat.instances.length),
  counts("In flight", (seat) => seat.inFlight),
  counts("Queued", (seat) => seat.queued, "warning"),
  ["Last request", (seat) => ago(seat.lastRequestAt), "number"],
  ["Last snapshot", (seat) => ago(seat.lastSnapshotAt), "number"],
  ["Size", (seat) => seat.snapshotBytes != null && size(seat.snapshotBytes), "number"],
];

const identify = (seat) => [seat.namespace, seat.function, seat.tenant];

export function seats(query) {
  const asked = { ...listQuery(query), phase: query.phase };
  const feed = withExact(live("seats", asked, { read: fillPage, longestRestMs: LONGEST_REST_MS }), asked);
  const controls = choices("Phase", PHASES, query.phase ?? "", (phase) => amend({ phase }));
  const none = "There is no seat yet. A tenant gets one with its first request.";
  return [
    heading("Seats", "One for each tenant of a function, awake or asleep."),
    list(feed, query, { noun: "seat", hint: "Search by tenant or function", columns: COLUMNS, identify, none, controls }),
  ];
}

/** A search reads through the sleeping seats, but a whole tenant's name is found at once. */
function withExact(feed, asked) {
  if (!asked.search || asked.tenant) return feed;
  const exact = live("seats", { ...asked, tenant: asked.search, search: null, cursor: null }, { slot: "exact" });
  const first = exact.stale || asked.cursor ? [] : (exact.data?.items ?? []);
  if (!exact.data || exact.stale || exact.data.cursor) return feed;
  if (feed.stale || !feed.data) return first.length ? { ...feed, stale: true, data: { items: first } } : feed;
  const others = feed.data.items.filter((seat) => seat.tenant !== asked.search);
  return { ...feed, data: { ...feed.data, items: [...first, ...others] } };
}
