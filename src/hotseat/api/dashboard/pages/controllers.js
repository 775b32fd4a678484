import { h } from "../core/dom.js";
import { counted } from "../core/format.js";
import { live } from "../core/live.js";
import { badge } from "../parts/badges.js";
import { card, heading, loaded, muted } from "../parts/basics.js";
import { ring, share } from "../parts/meters.js";
import { counts, table } from "../parts/table.js";

const COLOURS = ["blue", "amber", "green", "violet", "slate"];

export const controllers = () => [
  heading("Controllers", "Each looks after its share of the ring: of all pools, seats and groups."),
  card("Ring", loaded(live("controllers"), view)),
];

function view({ items }) {
  const colour = (each) => COLOURS[items.indexOf(each) % COLOURS.length];
  const columns = [
    ["Controller", (each) => [each.name, each.answering && muted(" · serves this page")], "name"],
    ["Link", (each) => badge(each.linked ? "Linked" : "Unlinked")],
    ["Share", (each) => share(each.share, colour(each))],
    counts("Routers", (each) => each.routers),
  ];
  return h("div", { class: "ringed" },
    ring(items.map((each) => [each.share, colour(each)]), counted(items.length, "member")),
    table("controllers", columns, items, (each) => each.name));
}
