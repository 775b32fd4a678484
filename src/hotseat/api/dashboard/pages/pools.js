import { h } from "../core/dom.js";
import { count } from "../core/format.js";
import { live } from "../core/live.js";
import { readiness, readyCondition } from "../parts/badges.js";
import { code, heading } from "../parts/basics.js";
import { findings, findingsFeed } from "../parts/findings.js";
import { link, qualified } from "../parts/links.js";
import { list, listQuery } from "../parts/list.js";
import { meter } from "../parts/meters.js";
import { counts, resourceKey } from "../parts/table.js";

export function pools(query) {
  const feed = live("pools", listQuery(query));
  const loads = live("pool-loads", listQuery(query)).data?.items ?? [];
  const load = ({ metadata }) => loads.find((each) => each.namespace === metadata.namespace && each.name === metadata.name);
  const columns = [
    ["Pool", ({ metadata: { namespace, name } }) => link(qualified(namespace, name), "instances", { namespace, search: `${name}-` }), "name"],
    ["Status", status],
    ["Runtime", (pool) => pool.spec.runtime],
    counts("Warm", (pool) => load(pool)?.warm),
    counts("Warm target", (pool) => pool.status.warmTarget),
    counts("Starting", (pool) => load(pool)?.starting),
    counts("Claimed", (pool) => load(pool)?.claimed),
    counts("Waiting", (pool) => load(pool)?.waiting, "warning"),
    ["Capacity used", (pool) => load(pool) && capacity(load(pool))],
  ];
  const items = (findingsFeed().data?.items ?? []).filter((finding) => finding.pool && !finding.function);
  const none = ["There is no pool yet. Add one with ", code("hotseat apply"), "."];
  return [
    heading("Pools", "Warm instances belong to nobody yet. Waiting counts the claims that have found none."),
    findings({ items }, { linked: false }),
    list(feed, query, { noun: "pool", hint: "Search by name", columns, identify: resourceKey, none }),
  ];
}

function status(pool) {
  const ready = readyCondition(pool);
  return [readiness(pool), ready && ready.status !== "True" && h("p", { class: "message brief" }, ready.message)];
}

function capacity({ claimed, warm, starting, maxInstances }) {
  return h("span", { class: "gauge", title: `${claimed} claimed, ${warm} warm, ${starting} starting` },
    meter(maxInstances, [claimed, "blue"], [warm, "amber"], [starting, "slate"]),
    h("span", null, `${count(claimed + warm + starting)} of ${count(maxInstances)}`));
}
