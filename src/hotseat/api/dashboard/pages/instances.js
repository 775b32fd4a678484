import { live } from "../core/live.js";
import { badge } from "../parts/badges.js";
import { ago, code, heading } from "../parts/basics.js";
import { functionLink, poolLink, seatLink } from "../parts/links.js";
import { list, listQuery } from "../parts/list.js";
import { counts } from "../parts/table.js";

const COLUMNS = [
  ["Instance", (each) => code(each.name)],
  ["Phase", (each) => badge(each.phase)],
  ["Function", (each) => each.function && functionLink(each.namespace, each.function)],
  ["Tenant", (each) => each.tenant && seatLink(each)],
  ["Pool", (each) => poolLink(each.namespace, each.pool)],
  ["Address", (each) => code(each.address)],
  counts("In flight", (each) => each.inFlight),
  ["Age", (each) => ago(each.createdAt, ""), "number"],
];

export const instances = (query) => [
  heading("Instances", "Every running server. Once claimed, it belongs to one seat for life."),
  list(live("instances", listQuery(query)), query, {
    noun: "instance",
    hint: "Search by name, function or tenant",
    columns: COLUMNS,
    identify: (each) => [each.namespace, each.name],
    none: "No instance is running.",
  }),
];
