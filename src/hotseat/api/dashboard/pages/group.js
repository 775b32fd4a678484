import { h } from "../core/dom.js";
import { sentence } from "../core/format.js";
import { live } from "../core/live.js";
import { badge, readyCondition } from "../parts/badges.js";
import { card, code, empty, heading, loaded } from "../parts/basics.js";
import { timeline } from "../parts/events.js";
import { functionLink, link, qualified, seatLink } from "../parts/links.js";
import { counts, table } from "../parts/table.js";

export function group({ namespace, name }) {
  const feed = live(`groups/${encodeURIComponent(namespace)}/${encodeURIComponent(name)}`);
  const status = feed.data?.status;
  const lede = status && sentence(readyCondition(feed.data)?.message ?? "");
  const columns = [
    ["Member", (each) => seatLink({ namespace, ...each }, each.name), "name"],
    ["Role", (each) => each.role],
    ["Phase", (each) => [badge(each.phase), each.message && h("p", { class: "message brief" }, each.message)]],
    ["Function", (each) => functionLink(namespace, each.function)],
    ["Instance", (each) => each.instance && code(each.instance)],
    ["Snapshot", (each) => each.snapshot && code(each.snapshot)],
    counts("Failures", (each) => each.failures, "problem"),
  ];
  const members = (all) => (all?.length ? table("members", columns, all, (each) => [each.function, each.name]) : empty("It has no member yet."));
  const isOwn = (event) => event.group === name || event.tenant?.startsWith(`${name}/`);
  return [
    heading(qualified(namespace, name), lede, { above: link("Groups", "groups"), beside: status && badge(status.phase) }),
    card("Members", loaded(feed, () => members(status.members))),
    timeline("Latest events", { namespace, search: name }, 20, isOwn),
  ];
}
