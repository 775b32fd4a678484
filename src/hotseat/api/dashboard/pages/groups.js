import { h } from "../core/dom.js";
import { live } from "../core/live.js";
import { badge } from "../parts/badges.js";
import { ago, code, heading } from "../parts/basics.js";
import { functionLink, groupLink } from "../parts/links.js";
import { list, listQuery } from "../parts/list.js";
import { meter } from "../parts/meters.js";
import { counts, resourceKey } from "../parts/table.js";

const ready = ({ status: { ready: serving, members } }) =>
  h("span", { class: "gauge" }, meter(members.length, [serving, "green"]), h("span", null, `${serving} of ${members.length}`));

const COLUMNS = [
  ["Group", (each) => groupLink(...resourceKey(each)), "name"],
  ["Phase", (each) => badge(each.status.phase)],
  ["Members ready", ready],
  ["Agent", ({ metadata, spec }) => functionLink(metadata.namespace, spec.agent.function)],
  counts("Sub-agents", (each) => each.spec.agent.replicas),
  counts("Toolboxes", (each) => each.spec.toolboxes.length),
  ["Age", (each) => ago(each.metadata.creationTimestamp, ""), "number"],
];

export const groups = (query) => [
  heading("Groups", "A main agent, its sub-agents and its toolboxes, kept and suspended together."),
  list(live("groups", listQuery(query)), query, {
    noun: "group",
    hint: "Search by name or function",
    columns: COLUMNS,
    identify: resourceKey,
    none: ["There is no group. Add one with ", code("hotseat apply"), "."],
  }),
];
