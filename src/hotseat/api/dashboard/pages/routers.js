import { live } from "../core/live.js";
import { heading } from "../parts/basics.js";
import { link } from "../parts/links.js";
import { list, listQuery } from "../parts/list.js";
import { counts } from "../parts/table.js";

const COLUMNS = [
  ["Router", (each) => each.name, "name"],
  ["Controller", (each) => link(each.controller, "controllers")],
  counts("Requests since its start", (each) => each.requests),
  counts("In flight", (each) => each.inFlight),
  counts("Queued", (each) => each.queued, "warning"),
];

export const routers = (query) => [
  heading("Routers", "They take the callers' requests. Each is linked to one controller."),
  list(live("routers", listQuery(query)), query, {
    noun: "router",
    hint: "Search by name",
    columns: COLUMNS,
    identify: (each) => [each.name, each.controller],
    none: "No router is linked, so no request is served.",
  }),
];
