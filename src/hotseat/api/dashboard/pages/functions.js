import { duration } from "../core/format.js";
import { live } from "../core/live.js";
import { health } from "../parts/badges.js";
import { code, heading } from "../parts/basics.js";
import { findingsFeed } from "../parts/findings.js";
import { functionLink, poolLink } from "../parts/links.js";
import { list, listQuery } from "../parts/list.js";
import { share } from "../parts/meters.js";
import { counts, resourceKey } from "../parts/table.js";

export function functions(query) {
  const feed = live("functions", listQuery(query));
  const about = (items, { metadata }) => (items ?? []).filter((item) => item.namespace === metadata.namespace && item.function === metadata.name);
  const [activities, found] = [live("activity", listQuery(query)).data?.items, findingsFeed().data?.items];
  const activity = (each) => about(activities, each)[0];
  const isBroken = (each) => about(found, each).some((finding) => finding.code === "ReuseBroken");
  const columns = [
    ["Function", (each) => functionLink(...resourceKey(each)), "name"],
    ["Status", (each) => health(each, about(found, each))],
    ["Reuse", (each) => share(activity(each)?.reuse, isBroken(each) ? "red" : "blue")],
    counts("Requests", (each) => activity(each)?.recent.requests),
    counts("Errors", (each) => activity(each)?.recent.errors, "problem"),
    ["p50", (each) => duration(activity(each)?.recent.p50), "number"],
    ["p99", (each) => duration(activity(each)?.recent.p99), "number"],
    counts("Seats", (each) => activity(each)?.seats),
    counts("Instances", (each) => activity(each)?.instances),
    ["Pool", ({ metadata, spec }) => poolLink(metadata.namespace, spec.pool)],
  ];
  const none = ["There is no function yet. Add one with ", code("hotseat apply"), "."];
  return [
    heading("Functions", "The last ten minutes. Reuse is the part of the answers that needed no new instance."),
    list(feed, query, { noun: "function", hint: "Search by name", columns, identify: resourceKey, none }),
  ];
}
